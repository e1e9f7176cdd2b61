"""Resuming, extending, refusing and loading."""

import errno
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from polars.testing import assert_frame_equal

import jaxmix as jm

FORMAT_1 = Path(__file__).parent / "format_1"


def noise(key, scale):
    return {"x": scale * jax.random.normal(key)}


def study(out, key=0, design=None, run=noise, **options):
    options = {"n_replicates": 250, "chunk": 100} | options
    return jm.study(key, design or {"scale": [1.0, 2.0]}, run, out=out, **options)


def contents(folder):
    return {x: (x.read_bytes(), x.stat().st_mtime_ns) for x in folder.rglob("*") if x.is_file()}


class Recorder(ThreadPoolExecutor):
    def __init__(self):
        super().__init__(1)
        self.spans = []

    def submit(self, function, task):
        self.spans.append((task.values["scale"].item(), task.start, task.stop))
        return super().submit(function, task)


def test_overlapping_chunks_load_whole(tmp_path):
    study(tmp_path, n_replicates=100, chunk=500)
    study(tmp_path, n_replicates=10, chunk=500, keep_replicates=True)
    table = study(tmp_path, n_replicates=500, chunk=500, keep_replicates=True)
    assert_frame_equal(jm.load(tmp_path), table, check_exact=True)


def test_more_replicates_and_conditions_reuse_what_is_done(tmp_path):
    first = study(tmp_path)
    larger = {"design": {"scale": [3.0, 1.0, 2.0]}, "n_replicates": 300}
    with Recorder() as executor:
        table = study(tmp_path, executor=executor, **larger)
    new = [(3, 0, 100), (3, 100, 200), (3, 200, 300), (1, 250, 300), (2, 250, 300)]
    assert executor.spans == new
    assert_frame_equal(table, study(None, **larger), rel_tol=1e-12)
    assert_frame_equal(study(tmp_path), first, check_exact=True)
    assert_frame_equal(study(tmp_path, n_replicates=130), study(None, n_replicates=130))
    assert_frame_equal(jm.load(tmp_path), table.sort("scale"), check_exact=True)


@pytest.mark.parametrize("room", range(6))
def test_a_full_disk_loses_nothing(room, tmp_path, monkeypatch):
    writes = iter(range(room))

    def fsync(file):
        if next(writes, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        with pytest.raises(OSError, match=r"No space left.*resumes"):
            study(tmp_path, keep_replicates=True)
    if room:
        assert jm.load(tmp_path)["n_replicates"].sum() == (room - 1) // 2 * 100
    assert_frame_equal(study(tmp_path, keep_replicates=True), study(None), check_exact=True)
    assert len(jm.load(tmp_path, replicates=True)) == 500


def test_rows_are_filled_in_when_they_are_first_asked_for(tmp_path):
    table = study(tmp_path)
    with pytest.raises(ValueError, match="keep_replicates"):
        jm.load(tmp_path, replicates=True)
    study(tmp_path, keep_replicates=True)
    rows = jm.load(tmp_path, replicates=True)
    assert rows["replicate"].to_list() == [*range(250)] * 2
    assert rows.filter(scale=2.0)["x"].mean() == pytest.approx(table["x_mean"][1])


def with_constants(values):
    inner = jax.jit(lambda x: x + jnp.sum(values * x))
    return lambda key, scale: {"x": inner(scale * jax.random.normal(key))}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"key": 1}, "seed"),
        ({"version": "2"}, "version"),
        ({"design": {"size": [1.0]}, "run": lambda key, size: {"x": size}}, "factors"),
        ({"design": {"scale": [5.0]}}, "none of its conditions"),
        ({"run": noise}, "program"),
        ({"run": with_constants(np.where(np.arange(5000) == 2500, 1 + 1e-15, 1))}, "constants"),
    ],
)
def test_another_study_is_refused_untouched(change, cause, tmp_path):
    table = study(tmp_path, run=with_constants(np.ones(5000)))
    before = contents(tmp_path)
    with pytest.raises(ValueError, match=f"different study.*{cause}"):
        study(tmp_path, **{"run": with_constants(np.ones(5000))} | change)
    assert contents(tmp_path) == before
    assert_frame_equal(study(tmp_path, run=with_constants(np.ones(5000))), table)


@pytest.mark.parametrize("kind", [int, float])
@pytest.mark.parametrize("vectorized", [True, False])
def test_a_named_level_cannot_change_its_value(kind, vectorized, tmp_path):
    options = {"vectorized": vectorized, "version": 1, "n_replicates": 3}
    study(tmp_path, design={"scale": {"wide": kind(2)}}, **options)
    with pytest.raises(ValueError, match="different study"):
        study(tmp_path, design={"scale": {"wide": kind(3)}}, **options)


def test_callbacks_need_a_version_and_are_never_stale(tmp_path):
    def calling(function):
        return lambda key, scale: {"x": jax.pure_callback(function, np.float32(0))}

    with pytest.raises(ValueError, match="version="):
        study(tmp_path, run=calling(lambda: np.float32(1)))
    for value in np.float32([1, 2]):
        assert study(None, run=calling(lambda value=value: value))["x_mean"][0] == value


def test_other_folders_are_left_alone(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="not a study folder"):
        study(tmp_path)
    with pytest.raises(ValueError, match="not a study folder"):
        study(tmp_path / "notes.txt")
    assert [x.name for x in tmp_path.iterdir()] == ["notes.txt"]


def test_a_second_writer_is_refused(tmp_path):
    class Intruder(Recorder):
        def submit(self, function, task):
            before = contents(tmp_path)
            with pytest.raises(ValueError, match="another study is writing"):
                study(tmp_path)
            assert contents(tmp_path) == before
            return super().submit(function, task)

    with Intruder() as executor:
        assert_frame_equal(study(tmp_path, executor=executor), study(None))
    assert executor.spans


def test_a_damaged_chunk_is_named_and_can_be_redone(tmp_path):
    table = study(tmp_path)
    (chunk := tmp_path / "summaries/1/100-200.parquet").write_bytes(b"damaged")
    with pytest.raises(ValueError, match=r"100-200\.parquet is damaged"):
        jm.load(tmp_path)
    chunk.unlink()
    assert_frame_equal(study(tmp_path), table, check_exact=True)


def test_format_1_opens_whole():
    table, rows = jm.load(FORMAT_1), jm.load(FORMAT_1, replicates=True)
    assert table.select("name", "scale", "n_replicates").rows() == [("é", 1.0, 6), ("é", 2.0, 6)]
    assert rows["replicate"].to_list() == [*range(6)] * 2
    for row in table.to_dicts():
        x = rows.filter(scale=row["scale"])["x"].to_numpy()
        assert row["x_failures"] == np.isnan(x).sum() > 0
        assert row["x_mean"] == pytest.approx(np.nanmean(x))
        assert row["x_std"] == pytest.approx(np.nanstd(x, ddof=1))
        assert row["x_median"] == pytest.approx(np.nanmedian(x))


def test_a_later_format_and_a_damaged_manifest_are_refused(tmp_path):
    manifest = Path(shutil.copytree(FORMAT_1, tmp_path / "copy"), "manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))
    with pytest.raises(ValueError, match="later jaxmix"):
        jm.load(manifest.parent)
    manifest.write_text('{"format": 1, "jaxmix": "0.1.0"}')
    with pytest.raises(ValueError, match="is damaged"):
        jm.load(manifest.parent)
