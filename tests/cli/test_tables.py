"""The reader and the writer that every command shares."""

import csv
import io
import sys
from pathlib import Path

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxmix._cli import coins, dice, gaussians
from jaxmix._cli.options import Source
from jaxmix._cli.tables.reading import read_table
from jaxmix._cli.tables.writing import write_table
from jaxmix._core.labels import positions

CLEAN = "heads,tosses,count\n1,3,1200\n2,4,7\n"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Save a file under a name that looks like a pattern, and return it as a source."""
    path = tmp_path_factory.mktemp("tables") / "[odd] #name%20.dat"

    def save(contents, **form):
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return Source(path, **form)

    return save


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(file)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


SAVED = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252": "café;heads;tosses;count\r\né;1,0;3;1.200\r\nü;2;4,00;7\r\n".encode("cp1252"),
    "old line ends": CLEAN.replace("\n", "\r"),
    "title and gaps": 'Births,,\n\n Successes , TRIALS,Count\n\n1.0,3,"1,200"\n,,\n2, 4 ,7,\n\n',
    "stray quotes": 'size,heads,tosses,count\n5" nail,1,3,1200\n6" nail,2,4,7',
    "xlsx": workbook(a=[["Title"], [], ["heads", "tosses", "count"], [1, 3, 1200], [2.0, 4, "7"]]),
    "Parquet": parquet(pl.read_csv(CLEAN.encode())),
}


@pytest.mark.parametrize("form", SAVED)
@pytest.mark.parametrize("piped", [False, True])
def test_files_as_people_save_them(form, piped, saved, monkeypatch):
    source = saved(SAVED[form])
    if piped:
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(source.path.read_bytes())))
    found = coins.read(Source(Path("-")) if piped else source)
    assert np.array([found.heads, found.tosses, found.counts]).T.tolist() == [
        [1, 3, 1200],
        [2, 4, 7],
    ]


@st.composite
def dressed(draw, header, rows):
    """A table as some program might save it, with the line on which each row begins."""
    separator, end = draw(st.sampled_from(",;\t|")), draw(st.sampled_from(["\n", "\r\n", "\r"]))
    quoting = draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    case = draw(st.sampled_from([str, str.upper, " {} ".format]))
    above = draw(st.sampled_from([[], [["A title, of sorts"], []], [["Version", 2]]]))
    text, lines = "", []
    for row in [*above, list(map(case, header)), *rows]:
        lines.append(len(text.splitlines()) + 1)
        csv.writer(line := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        gap = draw(st.sampled_from(["", "", end, " " + end, separator + end]))
        text += line.getvalue().removesuffix("\r\n") + end + gap
    text = text.rstrip(end) if draw(st.booleans()) else text
    encoding = draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return text.encode(encoding), lines[-len(rows) :]


LABELS = (
    st.lists(st.sampled_from([*'07,;|"\n =', "és"]), max_size=5).map("".join).map("x{}x".format)
)
ROWS = st.lists(st.tuples(LABELS, st.integers(0, 10**12)), min_size=1, max_size=8)


@given(ROWS, st.data())
def test_whatever_a_program_saves_comes_back(saved, rows, data):
    contents, lines = data.draw(dressed(["unit", "count"], rows))
    table = read_table(saved(contents), ["unit"], ["count"])
    [counts] = table.numbers([table.find("count")], whole=True)
    assert list(zip(table.labels(table.find("unit")), counts, strict=True)) == rows
    assert [table.locate(i) for i in range(len(rows))] == [f"line {n}" for n in lines]


@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=3),
    st.sampled_from([",.", ".,", "\u00a0,", "'."]),
    st.sampled_from(["{:,.0f}", "{:,.3f}", "{:.3f}", "{:,.2f}"]),
    st.sampled_from(",;\t"),
)
def test_numbers_come_back_once_the_mark_is_known(saved, values, marks, form, separator):
    written = [form.format(x) for x in values]
    cells = [text.translate(str.maketrans(",.", marks)) for text in written]
    text = "".join(f'"{cell}"{separator}a\n' for cell in ["x", *cells])
    [found] = read_table(saved(text, decimal=marks[1]), ["x", "a"]).numbers(["x"])
    assert found.tolist() == [float(text.replace(",", "")) for text in written]


@given(st.lists(st.sampled_from([*b',;"\n\r\t 01.x\xff\0']), max_size=30).map(bytes))
def test_any_bytes_are_read_or_refused_by_name(saved, body):
    source = saved(b"heads,tosses\n1,3\n" + body)
    try:
        outcome = coins.read(source).heads[0] == 1
    except ValueError as error:
        outcome = source.name in str(error)
    assert outcome


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n1,5\n2,25\n", [[1.5], [2.25]]),
        ("len, cm;mass, kg\n1,500;3,5\n2,250;4\n", [[1.5, 3.5], [2.25, 4]]),
        ("x\ty\n1.500\t2\n2.250\t4\n", [[1.5, 2], [2.25, 4]]),
        ("Survey\nby,Ann\n\nday,x,y\n1.2.2020,1,2\n2.2.2020,3,5\n", [[1, 2], [3, 5]]),
        ('"","x"\n' + "".join(f'"{i}",{i * i}\n' for i in range(5)), [[0], [1], [4], [9], [16]]),
        (workbook(a=[["x"], [1.25e-12], [0.123456789123456]]), [[1.25e-12], [0.123456789123456]]),
    ],
    ids=["one column", "commas in names", "tabs", "title and dates", "row numbers", "xlsx digits"],
)
def test_measurements_are_found_without_their_names(text, expected, saved):
    assert gaussians.read(saved(text)).data.x.tolist() == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("heads,tosses\n1,3\n\n4,3\n", "line 4, column 'heads': heads must not exceed tosses"),
        ('note,heads,tosses\n"a\nb",1,3\nc,x,3\n', "line 4, column 'heads': 'x' is not a number"),
        ("heads,tosses\n1,3\n1.5,3\n", "line 3, column 'heads': heads must be whole"),
        ("heads,tosses\n1,\n", "line 2, column 'tosses': the cell is empty"),
        ("heads,tosses\n1,3\n1,3,9\n", "line 3: 3 fields under a header of 2"),
        ('heads,tosses,note\n1,3,"open\n2,3,b\n', "line 2: a quote is opened"),
        ('heads,tosses,note\n1,3,"open\n2,3,"b\n', "line 2: a quote is opened"),
        ("heads;tosses;count\n1;3;1.000\n", "could be 1 or 1000"),
        ("heads\ttosses\tcount\n1\t3\t1.200\n", "could be 1.2 or 1200"),
        ("heads,successes,tosses\n1,1,3\n", "has both 'heads' and 'successes'"),
        ("wins,tosses\n1,3\n", "Its columns are 'wins', 'tosses'; name the right one with --heads"),
        ("name,heads,tosses\na,1,3\nb,2,3\nTotal,3,6\n", "line 4, column 'heads': this row is a"),
        ("heads,tosses\n" + "1,3\n" * 5 + "5,15\n", "line 7, column 'heads': this row is a"),
        ("heads,tosses\n−1,3\n", "at least 0, but is -1"),
        ("heads,tosses\n", "no rows"),
        ("1,3\n2,3\n", "no header"),
        ("", "is empty"),
        (b"\x1f\x8b\x08\0\0", "is not plain text"),
        (SAVED["xlsx"][:500], "not a readable xlsx"),
        (SAVED["Parquet"][:500], "damaged Parquet"),
        (workbook(a=[["a\nb"], ["heads", "tosses"], [1, "#N/A"]]), "row 3, column 'tosses': '#N/A"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_files_exit_2_with_the_cause(text, message, cli, saved):
    status, out, error = cli("coins", saved(text).path, "--k", 2)
    assert (status, out) == (2, "")
    assert message in error


def test_bytes_in_doubt_never_become_other_labels(saved):
    russian = "unit,item\na,tea\nb,кофе\n".encode("cp1251")
    for contents in [russian, "unit,item\na,café\nb,".encode() + "café".encode("cp1252")]:
        with pytest.raises(ValueError, match=r"line 3: the byte .* --encoding"):
            dice.read(saved(contents))
    assert dice.read(saved(russian, encoding="cp1251")).data.items.tolist() == ["tea", "кофе"]


def test_a_sheet_is_chosen_by_name(saved):
    book = workbook(notes=[["Read me"]], data=[["unit", "item"], [7, "007"], [7.5, 7]])
    data = dice.read(saved(book, sheet="data")).data
    assert (data.units.tolist(), data.items.tolist()) == (["7", "7.5"], ["007", "7"])
    with pytest.raises(ValueError, match="its sheets are 'notes', 'data'"):
        dice.read(saved(book, sheet="other"))


def test_a_column_called_count_has_only_the_role_it_is_given(saved):
    assert coins.read(saved("heads,count\n1,3\n"), tosses="count").data.m == 1
    assert dice.read(saved("unit,count\na,007\n"), item="count").data.items.tolist() == ["007"]


@given(st.lists(st.text("aB0é字", max_size=3), min_size=1))
def test_labels_get_the_same_positions_in_any_container(labels):
    for column in (labels, np.array(labels, object), pl.Series(labels)):
        distinct, found = positions(column, "by")
        assert (distinct.tolist(), distinct[found].tolist()) == (sorted(set(labels)), labels)


def test_long_integers_stay_apart():
    assert positions([2**63 + 1, -1, 2**63], "by")[1].tolist() == [2, 0, 1]


@pytest.mark.parametrize("labels", [["a", np.nan], ["1", 1], pl.Series(["a", None])])
def test_missing_and_mixed_labels_are_refused(labels):
    with pytest.raises(ValueError, match="by must"):
        positions(labels, "by")


@pytest.mark.parametrize(
    ("option", "name", "message"),
    [
        ("--out", "link.csv", "is the input file"),
        ("--plot", "link.png", "is the input file"),
        ("--out", "rows.xlsx", "name a .csv"),
        ("--out", "rows.feather", "name a .csv"),
        ("--plot", "figure.txt", "name a .png"),
        ("--plot", "absent/figure.png", "a folder that exists"),
    ],
)
def test_outputs_are_refused_before_the_input_is_read(option, name, message, cli, tmp_path):
    (path := tmp_path / "in.csv").write_text("no table")
    for link in ("link.csv", "link.png"):
        (tmp_path / link).symlink_to(path)
    status, _, error = cli("coins", path, option, tmp_path / name)
    assert (status, path.read_text()) == (2, "no table")
    assert message in error


def test_labels_stay_text_in_a_spreadsheet(tmp_path):
    write_table(tmp_path / "out.csv", pl.DataFrame({"=name": ["=1+1", "@x", "-3", "a"]}))
    assert (tmp_path / "out.csv").read_text().split() == ["'=name", "'=1+1", "'@x", "-3", "a"]


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 1)), min_size=16, max_size=40))
def test_plain_digits_take_a_short_cut_to_the_same_histogram(saved, rows):
    plain, decimal = (
        coins.read(saved("heads,tosses\n" + "".join(f"{h}{end},{h + t}\n" for h, t in rows))).data
        for end in ("", ".0")
    )
    for field in ("heads", "tosses", "counts", "room"):
        np.testing.assert_array_equal(getattr(plain, field), getattr(decimal, field))
