"""Every notebook runs at reduced size, and is committed with its figures."""

import json
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

NOTEBOOKS = sorted(Path(__file__).parents[1].glob("notebooks/*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_notebook_runs(path, tmp_path, monkeypatch):
    cells = [x for x in json.loads(path.read_bytes())["cells"] if x["cell_type"] == "code"]
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert not [x for x in outputs if x["output_type"] == "error" or x.get("name") == "stderr"]

    monkeypatch.setenv("JAXMIX_QUICK", "1")
    monkeypatch.chdir(tmp_path)
    plt.close("all")
    plt.switch_backend("agg")
    names = {}
    try:
        for cell in cells:
            exec(compile("".join(cell["source"]), path.name, "exec"), names)
        figures = list(map(plt.figure, plt.get_fignums()))
        for figure in figures:
            figure.draw_without_rendering()
        assert len(figures) == sum("image/png" in x.get("data", {}) for x in outputs) > 0
    finally:
        plt.close("all")
