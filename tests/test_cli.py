"""`jaxmix coins`, and the reader and writer that every command shares."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmix._cli.coins_report import read_coins
from jaxmix._cli.reading import read_table
from jaxmix._cli.writing import write_table

SAXONY = Path(__file__).parents[1] / "examples" / "saxony.csv"
CLEAN = "heads,tosses,count\n1,3,1200\n2,4,7\n"


def test_saxony_as_a_table_and_as_json(cli):
    status, table, _ = cli("coins", SAXONY, "--k", 2)
    result = json.loads(cli("coins", SAXONY, "--k", 2, "--json")[1])
    assert status == 0
    assert all(
        text in table for text in ["13 rows", "6,115 coins", "0.4814", "-12,492.4062", "9,999"]
    )
    np.testing.assert_allclose(result["mixture"]["biases"], [0.48143, 0.61640], atol=1e-4)
    assert (
        result["intervals"]["low"]["biases"][1] < 0.6164 < result["intervals"]["high"]["biases"][1]
    )
    assert result["status"] == "OK"


def test_without_k_a_band_and_each_rows_posterior(cli, tmp_path):
    status, table, _ = cli("coins", SAXONY, "--out", tmp_path / "rows.csv")
    band = json.loads(cli("coins", SAXONY, "--json")[1])["intervals"]
    rows = pl.read_csv(tmp_path / "rows.csv")
    assert status == 0
    assert "95% band" in table
    assert np.all(np.diff([band["low"], band["cdf"], band["high"]], axis=0) >= 0)
    assert rows[:, :3].equals(pl.read_csv(SAXONY))
    assert np.all(np.diff(rows["posterior_low", "posterior_mean", "posterior_high"].to_numpy()) > 0)
    assert np.average(rows["posterior_mean"], weights=rows["count"]) == pytest.approx(
        0.5192, abs=1e-3
    )


def workbook():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [["A title"], [], ["heads", "tosses", "count"], [1, 3, 1200], [2.0, 4, 7]]:
        book.active.append(row)
    book.save(file)
    return file.getvalue()


def parquet():
    pl.read_csv(CLEAN.encode()).write_parquet(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": "café;heads;tosses;count\r\né;1,0;3;1.200\r\nü;2;4,00;7\r\n".encode("cp1252"),
    "old line ends": CLEAN.replace("\n", "\r").encode(),
    "title and gaps": b'Births,,\n\n Successes , TRIALS,Count\n\n1.0,3,"1,200"\n,,\n2, 4 ,7,\n\n',
    "xlsx": workbook(),
    "Parquet": parquet(),
}


@pytest.mark.parametrize("form", SAVED)
def test_files_as_people_save_them(form, tmp_path):
    (path := tmp_path / "[odd] *name?.dat").write_bytes(SAVED[form])
    records = read_coins(path, None, None, None)
    assert np.array([records.heads, records.tosses, records.counts]).T.tolist() == [
        [1, 3, 1200],
        [2, 4, 7],
    ]


@given(
    st.lists(st.tuples(st.text('ab,;"\n é').map("x{}x".format), st.integers(0, 10**9)), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, rows, separator):
    path = tmp_path_factory.mktemp("csv") / "rows.csv"
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator).writerows([("unit", "count"), *rows])
    table = read_table(path, ["unit", "count"])
    assert list(zip(table.labels("unit"), table.numbers("count"), strict=True)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("heads,tosses\n1,3\n\n4,3\n", "line 4, column 'heads': heads must not exceed tosses"),
        ('note,heads,tosses\n"a\nb",1,3\nc,x,3\n', "line 4, column 'heads': 'x' is not a number"),
        ("heads,tosses\n1,3\n1.5,3\n", "line 3, column 'heads': heads must be whole"),
        ("heads,tosses\n1,\n", "line 2, column 'tosses': the cell is empty"),
        ("heads,tosses\n1,3\n1,3,9\n", "line 3: 3 fields under a header of 2"),
        ('heads,tosses,note\n1,3,"open\n2,3,b\n', "line 2: a quote is opened"),
        ("heads;tosses;count\n1;3;1.000\n", "could be 1 or 1000"),
        ("heads,successes,tosses\n1,1,3\n", "has both 'heads' and 'successes'"),
        ("wins,tosses\n1,3\n", "no column 'heads' or 'successes'"),
        (
            "name,heads,tosses\na,1,3\nb,2,3\nTotal,3,6\n",
            "line 4, column 'heads': this row is a total",
        ),
        ("heads,tosses\n−1,3\n", "at least 0, but is -1"),
        ("heads,tosses\n", "no rows"),
        ("", "is empty"),
        ("heads,tosses\n1,2\n", "k=2 needs a coin"),
    ],
)
def test_bad_files_exit_2_with_the_cause(text, message, cli, tmp_path):
    (path := tmp_path / "bad.csv").write_text(text, encoding="utf-8")
    status, out, error = cli("coins", path, "--k", 2)
    assert (status, out) == (2, "")
    assert message in error


def test_the_input_is_never_overwritten(cli, tmp_path):
    (path := tmp_path / "in.csv").write_text(CLEAN)
    (tmp_path / "link.csv").symlink_to(path)
    assert cli("coins", path, "--out", tmp_path / "link.csv")[0] == 2
    assert path.read_text() == CLEAN


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "out.csv", {"=name": np.array(["=1+1", "@x", "-3", "a"], object)})
    assert (tmp_path / "out.csv").read_text().split() == ["'=name", "'=1+1", "'@x", "-3", "a"]


def test_auto_finds_more_than_one_coin_in_saxony(cli):
    result = json.loads(cli("coins", SAXONY, "--k", "auto", "--json", "--resamples", 0)[1])
    assert result["selection"]["k"] == len(result["mixture"]["weights"]) >= 2
    assert result["selection"]["p_value"][0] == 1 / 200
    assert result["fit_p_value"] > 0.05
