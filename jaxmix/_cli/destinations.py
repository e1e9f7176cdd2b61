"""Refuse, before any work is done, a file that cannot or must not be written."""

import os
import tempfile
from pathlib import Path

from jaxmix._cli.options import Source

_FIGURES = (".png", ".svg", ".pdf")
_TABLES = (".csv", ".tsv", ".parquet", ".txt", "")


def check_destinations(
    source: Source, table: Path | None, figure: Path | None, to_be_made: Path | None = None
) -> None:
    """`to_be_made` is a folder that will exist by the time that the files are written."""
    if table and (table.suffix.lower() not in _TABLES or str(table) == "-"):
        raise ValueError(f"cannot write {table}: name a .csv, .tsv or .parquet file")
    if figure and figure.suffix.lower() not in _FIGURES:
        raise ValueError(f"cannot write {figure}: name a .png, .svg or .pdf file")
    given = os.fstat(0) if source.is_piped else source.path.stat()
    for path in filter(None, [table, figure]):
        if path.exists() and os.path.samestat(path.stat(), given):
            raise ValueError(f"{path} is the input file; choose another name for the output")
        if to_be_made is None or path.resolve().parent != to_be_made.resolve():
            _check_writable(path)


def _check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir() or not folder.is_dir():
        raise ValueError(f"cannot write {path}: it must be a file in a folder that exists")
    if path.exists() and not os.access(path, os.W_OK):
        raise ValueError(f"cannot write {path}: it is read-only")
    if path.is_file() or not path.exists():
        try:
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise ValueError(f"cannot write {path}: {error.strerror}") from None
