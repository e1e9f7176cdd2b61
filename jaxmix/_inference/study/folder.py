"""A study's folder, as docs/studies.md describes it. Every later release must read format 1."""

import bisect
import io
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import numpy as np
import polars as pl

from jaxmix._core.files import replacing
from jaxmix._inference.study import manifest, table
from jaxmix._inference.study.chunks import Chunk
from jaxmix._inference.study.summaries import Bins, Summary

Span = tuple[int, int]

_LOCK, _DRAFT = ".lock", ".draft"
_SUMMARY = pl.Schema(
    {
        "column": pl.String(),
        "mean": pl.Float64(),
        "spread": pl.Float64(),
        "shift": pl.Int64(),
        "lows": pl.List(pl.Float64),
        "highs": pl.List(pl.Float64),
        "counts": pl.List(pl.Int64),
    }
)


def _fullest(spans: list[Span]) -> list[Span]:
    """Those that hold the most replicates without overlap, in order."""
    best = [(0, 0, 0)]  # the last span of a choice and its total, by ascending end and total
    for start, end in sorted(spans, key=lambda span: span[::-1]):
        total = best[bisect.bisect(best, start, key=lambda x: x[1]) - 1][2] + end - start
        if total > best[-1][2]:
            best.append((start, end, total))
    chosen: list[Span] = []
    for start, end, _ in reversed(best[1:]):
        if not chosen or end <= chosen[-1][0]:
            chosen.append((start, end))
    return chosen[::-1]


class Folder:
    """Conditions are known by their position in the manifest, which only ever grows."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    @contextmanager
    def writing(self, wanted: manifest.Manifest) -> Iterator[list[int]]:
        """Hold the folder for a study, and yield the position of each of its conditions."""
        self._joined(wanted)  # before the lock, which is a file, so that a refusal leaves no trace
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"another study is writing to {self.path}") from None
        with lock:
            joined = self._joined(wanted)
            self._write(self.path / manifest.NAME, json.dumps(joined, indent=1).encode() + b"\n")
            places = {name: i for i, name in enumerate(manifest.by_name(joined))}
            yield [places[name] for name in manifest.by_name(wanted)]

    def _joined(self, wanted: manifest.Manifest) -> manifest.Manifest:
        empty = self.path.is_dir() and {x.name for x in self.path.iterdir()} <= {_LOCK, _DRAFT}
        return wanted if empty or not self.path.exists() else manifest.joined(self.path, wanted)

    def _write(self, path: Path, content: bytes) -> None:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path, self.path / _DRAFT) as file:
                file.write(content)
        except OSError as error:
            advice = "finished chunks are safe, and the same call resumes the study"
            raise OSError(error.errno, f"{error.strerror}; {advice}", str(path)) from None

    def _file(self, kind: str, condition: int, span: Span) -> Path:
        return self.path / kind / str(condition) / f"{span[0]}-{span[1]}.parquet"

    def save(self, condition: int, chunk: Chunk) -> None:
        """The summary goes last, since it marks the chunk as done."""
        rows = [(name, x.mean, x.spread, *x.bins) for name, x in chunk.summaries.items()]
        columns = {name: [row[i] for row in rows] for i, name in enumerate(_SUMMARY)}
        frames = {} if chunk.rows is None else {"replicates": table.rows_of(chunk)}
        frames["summaries"] = pl.DataFrame(columns, schema=_SUMMARY)
        for kind, frame in frames.items():
            frame.write_parquet(content := io.BytesIO(), compression="lz4")
            self._write(self._file(kind, condition, chunk[:2]), content.getvalue())

    def spans(self, condition: int, stop: float = np.inf, with_rows: bool = False) -> list[Span]:
        """Finished chunks that end by `stop`, in order and without overlap."""
        files = (self.path / "summaries" / str(condition)).glob("*.parquet")
        names = filter(None, (re.fullmatch(r"(\d+)-(\d+)", file.stem) for file in files))
        found = [(int(x[1]), int(x[2])) for x in names if int(x[2]) <= stop]
        if with_rows:
            found = [x for x in found if self._file("replicates", condition, x).exists()]
        return _fullest(found)

    def read(self, kind: str, condition: int, span: Span) -> pl.DataFrame:
        path = self._file(kind, condition, span)
        try:
            return pl.read_parquet(path.read_bytes())
        except pl.exceptions.PolarsError:
            raise ValueError(f"{path} is damaged; delete it and run the study again") from None

    def tally(self, condition: int, spans: list[Span]) -> table.Tally:
        tally = table.Tally()
        for span in spans:
            frame = self.read("summaries", condition, span)
            summaries = {}
            for i, name in enumerate(frame["column"]):
                lists = (frame[i, field].to_numpy() for field in Bins._fields[1:])
                bins = Bins(frame[i, "shift"], *lists)
                summaries[name] = Summary(frame[i, "mean"], frame[i, "spread"], bins)
            tally.add(Chunk(*span, summaries, None))
        return tally

    def table(self, replicates: bool) -> pl.DataFrame:
        labels = [condition["labels"] for condition in manifest.read(self.path)["conditions"]]
        places = range(len(labels))
        if not replicates:
            return table.by_condition(labels, [self.tally(i, self.spans(i)).row() for i in places])
        spans = [(i, span) for i in places for span in self.spans(i, with_rows=True)]
        if not spans:
            raise ValueError(f"{self.path} holds no rows: run its study with keep_replicates=True")
        return table.by_replicate(labels, [(i, self.read("replicates", i, x)) for i, x in spans])
