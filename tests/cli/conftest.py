import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def manual(cli, tmp_path, monkeypatch):
    """Run the manual's examples of a command, in a folder where the test has put their files."""

    def run(name):
        page = (ROOT / "docs" / "command-line.md").read_text(encoding="utf-8")
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
        monkeypatch.chdir(tmp_path)
        for line in re.findall(rf"^jaxmix ({name} .*)", page, re.MULTILINE):
            status, _, errors = cli(*shlex.split(line))
            assert status == 0, errors
        return {path.name for path in tmp_path.iterdir()}

    return run
