"""Files that a command writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from jaxmix._cli.table import ROW, Table

# A spreadsheet runs a cell that starts like a formula. Signed numbers are left as they are.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[-+][\d.,]*\d([eE][-+]?\d+)?\s*$"


def check_destination(out: Path | None, source: Path) -> None:
    """Refuse, before any work is done, a file that cannot or must not be written."""
    if out is None:
        return
    if out.is_dir() or not out.parent.is_dir():
        raise ValueError(f"cannot write {out}: it must be a file in a folder that exists")
    if out.suffix.lower() in (".xlsx", ".xls"):
        raise ValueError(f"cannot write {out}: the formats are .csv, .tsv and .parquet")
    if out.exists() and os.path.samestat(
        out.stat(), os.fstat(0) if str(source) == "-" else source.stat()
    ):
        raise ValueError(f"{out} is the input file; choose another name for the output")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which becomes `path` only once it is complete."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".jaxmix-", dir=path.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).rename(cells.name)


def write_table(path: Path, columns: dict[str, Any], beside: Table | None = None) -> None:
    """Write Parquet, TSV or CSV, by the suffix. `beside` puts an input's own columns first."""
    frame = pl.DataFrame() if beside is None else beside.frame.drop(ROW)
    for name, values in columns.items():
        while name in frame.columns:
            name += "_new"
        frame = pl.DataFrame(
            [*frame, pl.Series(name, values.tolist() if values.dtype == object else values)]
        )
    suffix = path.suffix.lower()
    with replacing(path) as draft, draft.open("wb") as file:
        if suffix == ".parquet":
            frame.write_parquet(file)
            return
        frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
        frame = frame.with_columns(
            _as_text(column) for column in frame if column.dtype == pl.String
        )
        frame.columns = _as_text(pl.Series(frame.columns)).to_list()
        frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",")
