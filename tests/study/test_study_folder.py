"""Resuming, extending, refusing and loading."""

import errno
import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from polars.testing import assert_frame_equal

import jaxmix as jm
from jaxmix._inference.study import manifest

FORMAT_1 = Path(__file__).parent / "format_1"
FORMAT_2 = FORMAT_1.with_name("format_2")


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


@pytest.mark.parametrize("name", [".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep"])
def test_what_file_managers_leave_is_ignored(name, tmp_path):
    (tmp_path / name).write_text("theirs")
    assert_frame_equal(study(tmp_path), jm.load(tmp_path))
    assert (tmp_path / name).read_text() == "theirs"


def test_a_file_system_without_locks_is_named(tmp_path, monkeypatch):
    def acquire(*_, **__):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(filelock.FileLock, "acquire", acquire)
    with pytest.raises(OSError, match=r"cannot lock.*No locks available.*local disk"):
        study(tmp_path)


@pytest.mark.parametrize("kind", ["summaries", "replicates"])
@pytest.mark.parametrize("source", [None, "./1/0-100", "./0/100-200", "other/1/100-200"])
def test_a_damaged_or_misplaced_chunk_is_named_and_computed_again(kind, source, tmp_path, caplog):
    table = study(out := tmp_path / "out", keep_replicates=True)
    chunk = out / kind / "1/100-200.parquet"
    whole = chunk.read_bytes()
    if source:
        study(tmp_path / "other", key=1, keep_replicates=True)
        folder, name = source.replace(".", "out").split("/", 1)
        shutil.copy(tmp_path / folder / kind / f"{name}.parquet", chunk)
    else:
        chunk.write_bytes(b"")
    with pytest.raises(ValueError, match=r"100-200\.parquet is damaged"):
        jm.load(out, replicates=kind == "replicates")
    with Recorder() as executor:
        resumed = study(out, keep_replicates=True, executor=executor)
    assert_frame_equal(resumed, table, check_exact=True)
    assert executor.spans == [(2, 100, 200)]
    assert chunk.read_bytes() == whole
    assert "damaged" in caplog.text


@pytest.mark.parametrize("name", ["summaries/0/0-4.parquet", "manifest.json"])
def test_a_flipped_bit_is_found_wherever_it_is(name, tmp_path):
    file = Path(shutil.copytree(FORMAT_2, tmp_path / "copy"), name)
    whole = file.read_bytes()
    for place in range(len(whole)):
        file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        with pytest.raises(ValueError, match=r"is damaged|format 3"):
            jm.load(tmp_path / "copy")


def test_chunks_are_plain_parquet_with_the_documented_checksum():
    stored = json.loads((FORMAT_2 / "manifest.json").read_text())
    file = FORMAT_2 / "replicates/1/4-6.parquet"
    assert pd.read_parquet(file)["replicate"].tolist() == [4, 5]
    content = file.read_bytes()
    footer = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    held = [stored["seed"], stored["version"], stored["conditions"][1], "replicates", 4, 6]
    covered = json.dumps(held, sort_keys=True).encode() + content[: footer - 32] + content[footer:]
    assert content[footer - 32 : footer] == hashlib.sha256(covered).digest()


def test_format_1_is_extended_without_loss_and_gains_checksums(tmp_path, monkeypatch):
    folder = Path(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    stored = [x["fingerprint"] for x in manifest.read(folder)["conditions"]]
    # Fingerprints change with JAX's version.
    monkeypatch.setattr(manifest, "_digest", lambda task: stored[int(task.values["scale"]) - 1])
    (folder / "summaries/1/4-6.parquet").write_bytes(b"damaged")
    design, run = {"name": ["é"], "scale": [1.0, 2.0]}, lambda key, name, scale: noise(key, scale)
    with Recorder() as executor:
        study(folder, 0, design, run, n_replicates=9, keep_replicates=True, executor=executor)
    assert executor.spans == [(1, 6, 9), (2, 4, 9)]
    old, new = (jm.load(x, replicates=True).filter(scale=1.0) for x in (FORMAT_1, folder))
    assert_frame_equal(new.head(6).select(old.columns), old, check_exact=True)
    assert jm.load(folder)["n_replicates"].to_list() == [9, 9]
    shutil.copy(folder / "summaries/1/0-4.parquet", folder / "summaries/0")
    with pytest.raises(ValueError, match="is damaged"):
        jm.load(folder)


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2])
def test_every_format_opens_whole(folder):
    table, rows = jm.load(folder), jm.load(folder, replicates=True)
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
