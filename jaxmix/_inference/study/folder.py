"""A study's folder, as docs/studies.md describes it. Every later release must read its formats."""

import bisect
import io
import itertools
import logging
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import polars as pl

from jaxmix._core.files import replacing
from jaxmix._inference.study import checksums, manifest, table
from jaxmix._inference.study.chunks import Chunk
from jaxmix._inference.study.summaries import Bins, Summary

Span = tuple[int, int]

_LOCK, _DRAFT = ".lock", ".draft"
_KINDS = ("summaries", "replicates")
# Hidden files, ours among them, and what else file managers and file systems leave unasked.
_LITTER = re.compile(r"\..*|(eh)?thumbs\.db|desktop\.ini|icon\r|lost\+found|@eadir", re.IGNORECASE)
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


class DamagedError(ValueError):
    """A chunk is not as it was written."""


class Folder:
    """Conditions are known by their position in the manifest, which only ever grows."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self.manifest: manifest.Manifest = {}

    @contextmanager
    def writing(self, wanted: manifest.Manifest) -> Iterator[list[int]]:
        """Hold the folder for a study, and yield the position of each of its conditions."""
        self._joined(wanted)  # before the lock, which is a file, so that a refusal leaves no trace
        self.path.mkdir(parents=True, exist_ok=True)
        with self._locked():
            self.manifest = self._joined(wanted)
            if self.manifest["format"] == 1:
                self._upgrade()
            self._write(self.path / manifest.NAME, manifest.encoded(self.manifest))
            places = {name: i for i, name in enumerate(manifest.by_name(self.manifest))}
            yield [places[name] for name in manifest.by_name(wanted)]

    def _locked(self) -> AbstractContextManager[Any]:
        try:
            return filelock.FileLock(self.path / _LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise ValueError(f"another study is writing to {self.path}") from None
        except (OSError, NotImplementedError) as error:
            raise OSError(
                f"cannot lock {self.path} against other studies ({error}). Choose a folder that "
                "you can write to, on a file system with locks, such as a local disk."
            ) from None

    def _joined(self, wanted: manifest.Manifest) -> manifest.Manifest:
        empty = self.path.is_dir() and all(_LITTER.fullmatch(x.name) for x in self.path.iterdir())
        return wanted if empty or not self.path.exists() else manifest.joined(self.path, wanted)

    def _upgrade(self) -> None:
        """Seal the chunks of format 1. They remain valid in it, so an interruption does no harm."""
        for condition, kind in itertools.product(range(len(self.manifest["conditions"])), _KINDS):
            for span in self._listed(kind, condition):
                with suppress(DamagedError):  # left unsealed, and so computed again
                    self.read(kind, condition, span)
                    self._store(kind, condition, span, self._content(kind, condition, span))
        self.manifest["format"] = manifest.FORMAT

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

    def _description(self, kind: str, condition: int, span: Span) -> list[Any]:
        """What a chunk holds. Its checksum covers this, so that it passes under no other name."""
        seed, version, conditions = (self.manifest[x] for x in ("seed", "version", "conditions"))
        return [seed, version, conditions[condition], kind, *span]

    def _store(self, kind: str, condition: int, span: Span, content: bytes) -> None:
        sealed = checksums.sealed(content, self._description(kind, condition, span))
        self._write(self._file(kind, condition, span), sealed)

    def _damaged(self, kind: str, condition: int, span: Span) -> DamagedError:
        return DamagedError(
            f"{self._file(kind, condition, span)} is damaged. Run the study again, with the "
            f"condition {self.manifest['conditions'][condition]['labels']}, to compute it anew."
        )

    def _content(self, kind: str, condition: int, span: Span) -> bytes:
        """A chunk's bytes, checked before any parser sees them."""
        content = self._file(kind, condition, span).read_bytes()
        description = self._description(kind, condition, span)
        if self.manifest["format"] > 1 and not checksums.is_intact(content, description):
            raise self._damaged(kind, condition, span)
        return content

    def _listed(self, kind: str, condition: int) -> list[Span]:
        files = (self.path / kind / str(condition)).glob("*.parquet")
        names = (re.fullmatch(r"(0|[1-9][0-9]*)-([1-9][0-9]*)", file.stem) for file in files)
        return [(int(name[1]), int(name[2])) for name in names if name]

    def discard_damaged(self, condition: int, with_rows: bool) -> None:
        for kind in _KINDS[: 1 + with_rows]:
            for span in self._listed(kind, condition):
                try:
                    self._content(kind, condition, span)
                except DamagedError:
                    (path := self._file(kind, condition, span)).unlink()
                    logging.getLogger("jaxmix").warning("Discarded %s, which was damaged.", path)

    def save(self, condition: int, chunk: Chunk) -> None:
        """The summary goes last, since it marks the chunk as done."""
        rows = [(name, x.mean, x.spread, *x.bins) for name, x in chunk.summaries.items()]
        columns = {name: [row[i] for row in rows] for i, name in enumerate(_SUMMARY)}
        frames = {} if chunk.rows is None else {"replicates": table.rows_of(chunk)}
        frames["summaries"] = pl.DataFrame(columns, schema=_SUMMARY)
        for kind, frame in frames.items():
            frame.write_parquet(content := io.BytesIO(), compression="lz4")
            self._store(kind, condition, chunk[:2], content.getvalue())

    def spans(self, condition: int, stop: float = np.inf, with_rows: bool = False) -> list[Span]:
        """Finished chunks that end by `stop`, in order and without overlap."""
        found = [span for span in self._listed("summaries", condition) if span[1] <= stop]
        if with_rows:
            found = [x for x in found if self._file("replicates", condition, x).exists()]
        return _fullest(found)

    def read(self, kind: str, condition: int, span: Span) -> pl.DataFrame:
        try:
            return pl.read_parquet(self._content(kind, condition, span))
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException):  # in format 1
            raise self._damaged(kind, condition, span) from None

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
        self.manifest = manifest.read(self.path)
        labels = [condition["labels"] for condition in self.manifest["conditions"]]
        places = range(len(labels))
        if not replicates:
            return table.by_condition(labels, [self.tally(i, self.spans(i)).row() for i in places])
        spans = [(i, span) for i in places for span in self.spans(i, with_rows=True)]
        if not spans:
            raise ValueError(f"{self.path} holds no rows: run its study with keep_replicates=True")
        return table.by_replicate(labels, [(i, self.read("replicates", i, x)) for i, x in spans])
