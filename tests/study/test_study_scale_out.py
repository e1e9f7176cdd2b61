"""The same table from a killed process, several devices, and a cluster that loses a worker."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import Executor, Future
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from distributed import Client, LocalCluster
from polars.testing import assert_frame_equal

import jaxmix as jm
from jaxmix._inference.study import dispatch

pytestmark = pytest.mark.usefixtures("optimized")

ROOT = Path(__file__).parents[2]
STUDY = """
import sys
import jax
import jaxmix as jm

def run(key, scale):
    return {"x": scale * jax.random.normal(key)}

def study(out=None, **options):
    design = {"scale": [1.0, 2.0]}
    return jm.study(0, design, run, n_replicates=10_000, batch=50, chunk=400, out=out, **options)
"""


@pytest.fixture(scope="module")
def study():
    names = {}
    exec(STUDY, names)
    return names["study"]


def launch(code, out, **environment):
    command = [sys.executable, "-c", STUDY + code, out]
    return subprocess.Popen(command, cwd=ROOT, env=os.environ | environment)


def test_a_study_killed_on_three_devices_resumes_on_one(study, tmp_path):
    # The process stalls in its tenth write, so that it dies with half a file and the lock held.
    code = """
import itertools, os, time
assert jax.local_device_count() == 3
writes = itertools.count(1)
def fsync(file):
    if next(writes) == 10:
        os.ftruncate(file, 100)
        open(sys.argv[1] + ".stalled", "w").close()
        time.sleep(600)
os.fsync = fsync
study(sys.argv[1])
"""
    out = tmp_path / "out"
    with launch(code, out, JAX_NUM_CPU_DEVICES="3", JAX_PLATFORMS="cpu") as process:
        try:
            while not out.with_suffix(".stalled").exists():
                assert process.poll() is None
                time.sleep(0.05)
            with pytest.raises(ValueError, match="another study is writing"):
                study(out)
        finally:
            process.kill()
    assert jm.load(out)["n_replicates"].to_list() == [8 * 400, 0]
    assert_frame_equal(study(out), study(), check_exact=True)


class Lossy(Executor):
    """Loses the second chunk of each condition, so many times."""

    def __init__(self, losses):
        self.losses, self.sent = losses, Counter()

    def submit(self, function, task):
        future, chunk = Future(), (task.values["scale"].item(), task.start)
        self.sent[chunk] += 1
        try:
            if task.start == 400 and self.sent[chunk] <= self.losses:
                raise ConnectionError("lost on the way")
            future.set_result(function(task))
        except Exception as error:
            future.set_exception(error)
        return future


def test_lost_chunks_are_sent_again(study, tmp_path):
    executor = Lossy(2)
    assert_frame_equal(study(tmp_path, executor=executor), study(), check_exact=True)
    assert {x: n for x, n in executor.sent.items() if n > 1} == {(1, 400): 3, (2, 400): 3}


def test_a_chunk_that_is_always_lost_stops_the_study(study, tmp_path):
    with pytest.raises(ConnectionError, match="lost on the way"):
        study(tmp_path, executor=Lossy(3))
    assert jm.load(tmp_path)["n_replicates"][0] >= 400
    assert_frame_equal(study(tmp_path), study(), check_exact=True)


def test_a_fault_in_run_is_not_sent_again():
    def run(key, scale):
        return {"x": scale * jax.random.normal(key) + len(executor.sent)}

    executor = Lossy(0)
    with pytest.raises(ValueError, match="same code"):
        jm.study(0, {"scale": [1.0]}, run, n_replicates=5, executor=executor)
    assert executor.sent.total() == 1


def test_an_executor_that_falls_silent_gets_a_message(study, monkeypatch, caplog):
    class Deserted(Executor):
        def submit(self, *_):
            threading.Timer(1, (future := Future()).cancel).start()
            return future

    monkeypatch.setattr(dispatch, "_LEAST_WAIT", 0.05)
    with pytest.raises(ConnectionError, match="executor has closed"):
        study(executor=Deserted())
    assert "workers have died" in caplog.text


def test_a_fork_works_before_the_first_call_and_is_refused_after_it(tmp_path):
    code = """
import multiprocessing, pytest
from concurrent.futures import ProcessPoolExecutor
from jaxmix import coins
fork = multiprocessing.get_context("fork")
def moment(order):
    return coins.Mixture([1], [0.5]).moment(order)
with fork.Pool(1) as pool:
    assert pool.apply(moment, [2]) == 0.25
moment(1)
with fork.Pool(1) as pool, pytest.raises(RuntimeError, match="spawn"):
    pool.apply(moment, [2])
with ProcessPoolExecutor(2, fork) as pool, pytest.raises(RuntimeError, match="spawn"):
    study(executor=pool)
"""
    with launch(code, tmp_path) as process:
        try:
            assert process.wait(120) == 0
        finally:
            process.kill()


def test_ctrl_c_ends_the_wait_for_an_executor(tmp_path):
    code = """
import signal, threading
from concurrent.futures import Executor, Future
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
class Stalled(Executor):
    def submit(self, *_):
        if not timer.is_alive():
            timer.start()
        return Future()
timer = threading.Timer(1, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
study(executor=Stalled())
"""
    with launch(code, tmp_path) as process:
        try:
            assert process.wait(120) == -signal.SIGINT
        finally:
            process.kill()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, scheduler_kwargs=http, **options
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_a_cluster_that_loses_a_worker(client, study, tmp_path):
    workers = client.run(os.getpid)
    executor = client.get_executor(pure=False)
    submit, finished, killed = executor.submit, [], threading.Event()

    def kill_after_ten(future):
        finished.append(future)
        if len(finished) == 10:
            os.kill(min(workers.values()), 9)
            killed.set()

    def watched(*arguments):
        future = submit(*arguments)
        future.add_done_callback(kill_after_ten)
        return future

    executor.submit = watched
    table = study(tmp_path, executor=executor)
    assert len(workers) == 2
    assert killed.is_set()
    assert_frame_equal(table, study(), check_exact=True)


def test_float64_arrays_reach_a_worker_whole(client):
    with jax.enable_x64(True):
        offset = jnp.array([123456789.012])

    def run(key):
        return {"x": offset[0]}

    table = jm.study(0, {}, run, n_replicates=2, executor=client.get_executor(pure=False))
    assert table["x_mean"].item() == 123456789.012


def test_a_worker_with_other_code_is_refused(client):
    def run(key):
        return {"x": jax.random.normal(key) + os.getpid()}

    with pytest.raises(ValueError, match=r"(?s)same code.*A worker raised"):
        jm.study(0, {}, run, n_replicates=5, executor=client.get_executor(pure=False))


def test_the_command_on_a_cluster(client, cli, tmp_path):
    file = tmp_path / "study.toml"
    file.write_text(
        'family = "gaussians"\nn_replicates = 40\ndesign.m = 50\nestimators.one.k = 1\n'
        "truths.one = {weights = [1], means = [0], covariances = [1]}"
    )
    address = client.scheduler.address
    status, out, _ = cli("study", file, "--out", tmp_path / "a", "--scheduler", address, "--json")
    assert status == 0
    assert 0.03 < json.loads(out)["conditions"][0]["error_mean"] < 0.15
    assert cli("study", file, "--out", tmp_path / "b", "--json")[1] == out
