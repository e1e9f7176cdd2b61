"""The command as a process: what it imports, its cache, Ctrl-C and a closed pipe."""

import os
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest

from jaxmix._cli.cache import use_cache

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="signals and XDG folders")

ROOT = Path(__file__).parents[2]


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """An environment, here and in children, whose cache folder is the test's own."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("JAX")}
    own = {"XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(ROOT)}
    monkeypatch.setattr(os, "environ", kept | own | {"JAX_PLATFORMS": "cpu"})
    monkeypatch.setattr(warnings, "showwarning", warnings.showwarning)
    return os.environ


@pytest.fixture
def start(environment, tmp_path):
    """Start Python on a program, or the real process around a program in place of `main`."""

    def started(program, *, as_command=True):
        if as_command:
            program = (
                "from jaxmix._cli import process\n"
                f"process.main = lambda: exec({program!r}, {{}})\n"
                "process.run()"
            )
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, "-c", program],
            cwd=tmp_path,
            env=environment,
            **pipes,
        )

    return started


IMPORTS = """
import contextlib, io, sys
def loaded(names):
    print([name for name in names.split() if name in sys.modules])
with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
    import jaxmix._cli
    jaxmix._cli.main(["coins", "--help"])
loaded("jax numpy polars")
jaxmix.coins.fit
loaded("jaxmix.dice jaxmix.gaussians matplotlib optax polars pyarrow scipy.stats")
from jaxmix import *
import jax
print(jax.config.jax_compilation_cache_dir, jax.config.jax_enable_x64, jax.live_arrays())
"""


def test_imports_wait_until_they_are_needed_and_change_nothing(start):
    # An array made by an import would become a tracer, if the name were first used under jit.
    assert start(IMPORTS, as_command=False).communicate() == ("[]\n[]\nNone False []\n", "")


COMPILE = """
import jax
hits = []
jax.monitoring.register_event_listener(lambda event, **_: hits.append(event.endswith("_hits")))
for _ in range(REPEATS):
    hits.clear()
    jax.clear_caches()
    print(jax.jit(lambda x: 2 * x)(21), any(hits))
"""


def test_the_cache_is_private_and_mends_itself(start, tmp_path):
    assert start(COMPILE.replace("REPEATS", "1")).communicate() == ("42 False\n", "")
    folder = tmp_path / "cache" / "jaxmix"
    assert folder.stat().st_mode & 0o777 == 0o700
    [entry] = folder.glob("*-cache")
    entry.write_bytes(entry.read_bytes()[:100])
    printed = start(COMPILE.replace("REPEATS", "2")).communicate()
    assert printed == ("42 False\n42 True\n", "")


@pytest.mark.parametrize("obstacle", [None, "off", "open", "open parent", "foreign", "no folder"])
def test_the_cache_is_used_only_where_it_is_safe(obstacle, environment, tmp_path, monkeypatch):
    folder = tmp_path / "cache" / "jaxmix"
    if obstacle == "no folder":
        folder.parent.touch()
    else:
        folder.mkdir(0o700, parents=True)
    if obstacle == "off":
        environment["JAXMIX_NO_CACHE"] = "1"
    elif obstacle in ("open", "open parent"):
        (folder if obstacle == "open" else folder.parent).chmod(0o777)
    elif obstacle == "foreign":
        monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    use_cache()
    assert environment.get("JAX_COMPILATION_CACHE_DIR") == (None if obstacle else str(folder))


ENDLESS = """
import jax
from jaxmix._core.files import replacing
endless = jax.jit(lambda x: jax.lax.while_loop(lambda x: x < 2, jax.numpy.cos, x))
endless(3.0)
with replacing("out.csv") as file:
    file.write(b"half")
    print("started", flush=True)
    endless(1.0).block_until_ready()
"""


def test_ctrl_c_ends_a_computation_that_never_returns(start, tmp_path):
    (tmp_path / "out.csv").write_text("earlier")
    ignored = signal.signal(signal.SIGINT, signal.default_int_handler)  # as in a background job
    with start(ENDLESS) as process:
        signal.signal(signal.SIGINT, ignored)
        try:
            assert process.stdout.readline() == "started\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(0.3)
            process.send_signal(signal.SIGINT)
            assert (process.wait(20), process.stderr.read()) == (130, "")
        finally:
            process.kill()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cache", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "earlier"


def test_a_closed_pipe_is_quiet_and_the_work_goes_on(start, tmp_path):
    program = "from jaxmix._cli.terminal import say; say('a'); say('b'); open('done', 'w').close()"
    with start(program) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 0)
    assert (tmp_path / "done").exists()
