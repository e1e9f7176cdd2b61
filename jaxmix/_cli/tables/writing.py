"""The file that `--out` writes."""

from pathlib import Path

import polars as pl

from jaxmix._cli.tables.table import is_plain
from jaxmix._core.files import replacing

# A spreadsheet runs a cell that starts like a formula. Signed numbers are left as they are.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_SIGNED_NUMBER = r"^\s*[-+][\d.,]*\d([eE][-+]?\d+)?\s*$"


def _as_text(cells: pl.Series) -> pl.Series:
    risky = cells.str.contains(_FORMULA) & ~cells.str.contains(_SIGNED_NUMBER)
    return ("'" + cells).zip_with(risky.fill_null(False), cells).rename(cells.name)


def check_columns(path: Path | None, frame: pl.DataFrame) -> None:
    """Refuse, before any work is done, columns that the file could not hold."""
    for cells in frame if path and path.suffix.lower() != ".parquet" else ():
        if not is_plain(cells):
            raise ValueError(
                f"cannot write {path}: column {cells.name!r} has cells of type {cells.dtype}; "
                "name a .parquet file"
            )


def write_table(path: Path, *frames: pl.DataFrame) -> None:
    """Write the frames side by side, as Parquet, TSV or CSV by the suffix."""
    columns: dict[str, pl.Series] = {}
    for column in (column for frame in frames for column in frame):
        name = column.name
        while name in columns:
            name += "_new"
        columns[name] = column
    frame, suffix = pl.DataFrame(columns), path.suffix.lower()
    try:
        with replacing(path) as file:
            if suffix == ".parquet":
                frame.write_parquet(file)
                return
            frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
            frame = frame.with_columns(_as_text(x) for x in frame if x.dtype == pl.String)
            frame.columns = _as_text(pl.Series(frame.columns)).to_list()
            frame.write_csv(file, separator="\t" if suffix == ".tsv" else ",")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"cannot write {path}: {error}") from None
