"""Settings and fixtures for every test. x64 stays off, as most users have it."""

from pathlib import Path
from unittest import mock

import jax
import polars as pl
import pytest
from hypothesis import settings

from bench.gpu import as_on_a_gpu
from jaxmix._cli import main
from jaxmix._core import compiling

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

jax.config.update("jax_numpy_rank_promotion", "raise")
# Optimising hundreds of programs that each run once would take most of the suite's time. Commands
# that run as processes, and `make wheel`, are compiled as users get them.
jax.config.update("jax_disable_most_optimizations", True)
AS_SHIPPED = compiling._ONE_CORE
compiling._ONE_CORE = AS_SHIPPED | compiling._OLDER_GENERATOR
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture
def x64():
    """What a user's own `jit` or `vmap` needs."""
    with jax.enable_x64(True):
        yield


@pytest.fixture(scope="module")
def optimized():
    """Compile as for users: where programs run long, or must match another process to the bit."""
    jax.config.update("jax_disable_most_optimizations", False)
    with mock.patch.object(compiling, "_ONE_CORE", AS_SHIPPED):
        yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session")
def real_path():
    """The path of a reference data set, such as "coins/saxony12"."""

    def find(name):
        if not (path := DATA / f"{name}.csv").exists():
            pytest.skip(f"the reference data set {name}.csv is not in ../shared/data")
        return path

    return find


@pytest.fixture(scope="session")
def real_data(real_path):
    return lambda name: pl.read_csv(real_path(name), infer_schema_length=None)


@pytest.fixture
def compilations():
    """A list that grows by one for each program that XLA compiles."""
    seen = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            seen.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listen)
    yield seen
    jax.monitoring.unregister_event_duration_listener(listen)


@pytest.fixture
def lowers_for_cuda(x64):
    """Check `vmap(function)` on a batch: no host callback and no unbatched routine."""

    def check(function, *batch):
        def leaves(*arrays):
            return jax.tree.leaves(jax.vmap(function)(*tree.unflatten(arrays)))

        arrays, tree = jax.tree.flatten(batch)
        with as_on_a_gpu():
            module = jax.export.export(jax.jit(leaves), platforms=["cuda"])(*arrays).mlir_module()
        for banned in ("callback", "geev", "gees", "lapack"):
            assert banned not in module

    return check


@pytest.fixture
def cli(capsys):
    """Run the command line in this process, for its exit status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(list(map(str, arguments)))
        return ended.value.code, *capsys.readouterr()

    return run
