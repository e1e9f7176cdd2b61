"""Files as pandas, Polars and the spreadsheet libraries write them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from jaxmix._cli import coins, gaussians
from jaxmix._cli.options import Source

PEOPLE = pd.DataFrame({"height": [171, 158, 183, 166, 190, 175]}, index=[40, 3, 17, 8, 91, 52])
HEIGHTS = PEOPLE.to_numpy().tolist()


@pytest.mark.parametrize("write", ["to_csv", "to_excel", "to_parquet"])
@pytest.mark.parametrize("index", [None, "index", "Person ID"])
def test_a_saved_index_is_no_measurement(write, index, tmp_path):
    getattr(PEOPLE.rename_axis(index), write)(path := tmp_path / "people.xlsx")
    assert gaussians.read(Source(path)).data.x.tolist() == HEIGHTS


@pytest.mark.parametrize(
    ("name", "cells", "fitted"),
    [
        ("zip", ["00501", "10001"] * 3, False),
        ("Unnamed: 0", [9, 2, 5, 7, 1, 3], False),
        ("Column 1", [9, 2, 5, 7, 1, 3], True),
        ("lipid", [9, 2, 5, 7, 1, 3], True),
        ("index", [0.9, 2, 5, 7, 1, 3], True),
    ],
)
def test_identifiers_are_told_from_measurements(name, cells, fitted, tmp_path):
    PEOPLE.assign(**{name: cells}).to_csv(path := tmp_path / "people.csv", index=False)
    assert gaussians.read(Source(path)).columns == ["height", *[name] * fitted]


@pytest.mark.parametrize("engine", ["openpyxl", "xlsxwriter"])
def test_formulas_with_no_value_are_refused_where_they_are_used(engine, tmp_path):
    frame = pd.DataFrame({"heads": [1, 2, "=1+2"], "tosses": 5, "other": "=A2*2", "lost": 1})
    frame.to_excel(path := tmp_path / "coins.xlsx", index=False, engine=engine)
    with pytest.raises(ValueError, match="row 4, column 'heads': its formula has no value"):
        coins.read(Source(path))
    assert coins.read(Source(path), "lost").heads.tolist() == [1, 1, 1]


def test_a_total_with_no_value_is_no_point(tmp_path):
    pl.from_pandas(PEOPLE).write_excel(path := tmp_path / "people.xlsx", column_totals=True)
    with pytest.raises(ValueError, match="row 8, column 'height'"):
        gaussians.read(Source(path))


def test_formulas_with_values_are_read(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "coins.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["heads", "tosses"])
        for row, heads in enumerate([0, 2], 1):
            sheet.write_formula(row, 0, f"={heads}*1", value=heads)
            sheet.write(row, 1, 3)
    assert coins.read(Source(path)).heads.tolist() == [0, 2]


@pytest.mark.parametrize(
    "cells", [pd.to_timedelta([1, 2], unit="s"), [[1], [2]], [b"\xff", b"b"]], ids=str
)
def test_columns_that_are_not_text_are_refused_before_the_fit(cells, cli, tmp_path):
    frame = pd.DataFrame({"heads": [1, 2], "tosses": 3, "odd": cells})
    frame.to_parquet(path := tmp_path / "coins.parquet")
    for option in [("--by", "odd"), ("--out", tmp_path / "out.csv")]:
        status, out, error = cli("coins", path, *option)
        assert (status, out) == (2, "")
        assert "column 'odd'" in error


def test_nan_is_no_label(tmp_path):
    frame = pl.DataFrame({"heads": [1, 2], "tosses": 3, "town": [1.0, np.nan]})
    frame.write_parquet(path := tmp_path / "coins.parquet")
    with pytest.raises(ValueError, match="row 2, column 'town': the cell is empty"):
        coins.read(Source(path), by="town")
