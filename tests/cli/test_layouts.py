"""The header, the separator, quotes and row numbers: read rightly, or refused by line."""

import pytest

from jaxmix._cli import coins, dice, gaussians
from jaxmix._cli.options import Source

HEIGHTS = [170, 152, 181, 166, 175, 190]
PEOPLE = "".join(f"p{i},{x}\n" for i, x in enumerate(HEIGHTS))


@pytest.fixture
def saved(tmp_path):
    def save(text, **form):
        (tmp_path / "in.txt").write_bytes(text.encode())
        return Source(tmp_path / "in.txt", **form)

    return save


@pytest.mark.parametrize("cell", ["", "-", "?", ".", "missing", "None", "<150", "170 cm", "absent"])
@pytest.mark.parametrize("title", ["", "Survey\n", "Batch,17\n"])
def test_a_first_row_with_no_number_is_not_the_header(cell, title, saved):
    line = 3 if title else 2
    with pytest.raises(ValueError, match=f"line {line}, column 'height'"):
        gaussians.read(saved(f"{title}name,height\nann,{cell}\n{PEOPLE}"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("waiting,sex\n,f\n,m\n79,m\n54,f\n", "line 2, column 'waiting': the cell is empty"),
        (f"name,height\n\nann,-\n{PEOPLE}", "line 3, column 'height'"),
        (f"name,height\nann,absent\n{PEOPLE}".replace("\n", "\n\n"), "line 3, column 'height'"),
        (f"Survey,Spring\nname,height\n{PEOPLE}", "line 2, .* put an empty line above it"),
        (PEOPLE, "no header: line 1"),
        (f"ann,-\n{PEOPLE}", "no header: line 1"),
        (f"ann,171\nbo,absent\n{PEOPLE}", "no header: line 1"),
        ("height weight\n179 169\n154 144\n", "line 2, column 'height weight': .* several"),
        ("height weight\n179.5  69\n154.0 144\n", "line 2, column 'height weight': .* several"),
        ("height, cm\n170\n168,9\n171,2\n", "line 3, column 'height, cm': .* one number or two"),
    ],
)
def test_layouts_in_doubt_are_refused(text, message, saved):
    with pytest.raises(ValueError, match=message):
        gaussians.read(saved(text))


@pytest.mark.parametrize(
    "title", ["Batch,17\n", "Heights, 2024\n", "Survey,Spring\n\n", "Batch,17\nBy,Ann\n,\n"]
)
def test_titles_as_wide_as_the_table_are_passed_over(title, saved):
    found = gaussians.read(saved(f"{title}name,height\n{PEOPLE}"))
    assert (found.columns, found.data.x[:, 0].tolist()) == (["height"], HEIGHTS)


@pytest.mark.parametrize("title", ["Survey\n\n", "# Source: lab\n# By: Ann\n", "sep=,\n"])
def test_titles_above_one_column_are_passed_over(title, saved):
    assert gaussians.read(saved(f"{title}height\n170\n152\n")).data.x.tolist() == [[170], [152]]


def test_a_cell_that_spells_a_name_is_not_the_header(saved):
    for word in ("count", "item"):
        with pytest.raises(ValueError, match="Its columns are 'customer', 'product'"):
            dice.read(saved(f"customer,product\n1,the\n1,{word}\n2,tea\n"))
    assert gaussians.read(saved("word,x\nthe,3\ncount,5\ntea,9\n")).table.n_rows == 3


def test_one_number_is_told_from_two(saved):
    text = "height, cm\n168,9\n171,2\n"
    assert gaussians.read(saved(text, decimal=",")).data.x.tolist() == [[168.9], [171.2]]
    assert gaussians.read(saved(text, decimal=".")).data.x.tolist() == [[168, 9], [171, 2]]
    assert gaussians.read(saved("x, y\n1, 9\n2, 4\n")).columns == ["x", "y"]
    assert gaussians.read(saved("x, y\n1,9\n2,4\n"), ["x,y"]).columns == ["x", "y"]
    assert coins.read(saved("heads, tosses\n1,3\n2,4\n")).heads.tolist() == [1, 2]
    assert gaussians.read(saved("net pay\n1 250\n2 050\n")).data.x.tolist() == [[1250], [2050]]


@pytest.mark.parametrize("items", [['"', "foo", '"', "bar"], ['"a', "b", 'c"'], ['"', "a"]])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_unpaired_quotes_between_tabs_are_text(items, end, saved):
    text = f"Log{end}unit\titem{end}{end}" + "".join(f"u\t{item}{end}" for item in items)
    log = dice.read(saved(text))
    assert (log.n_rows, log.data.items.tolist()) == (len(items), sorted({*items}))
    with pytest.raises(ValueError, match=f"line {len(items) + 4}, column 'item'"):
        dice.read(saved(text + "u\t"))


@pytest.mark.parametrize(
    "text", ['unit,item\na,"\na,foo\na,"\nd,bar\n', 'unit\titem\tnote\na\t"b\na\tc"\nd\te\tf\n']
)
def test_quotes_never_swallow_rows(text, saved):
    with pytest.raises(ValueError, match="line 2, column 'item': a quote opens"):
        dice.read(saved(text))


@pytest.mark.parametrize(
    ("header", "row", "outcome"),
    [
        ("id,len,count", "{i},{x},2", ["len"]),
        ("id,len", "{i:4},{x}", ["len"]),
        ("len,count", "15{i},{x}", ["len"]),
        ("id,len,count", "{i},15{i},{x}", ["len"]),
        ("no,len,count", "{i},15{i},{x}", "no"),
        ("len,share,count", "15{i},0.{x},{x}", "len"),
        ("id,len", "{i},{x} cm", "id"),
    ],
)
def test_row_numbers_are_not_fitted(header, row, outcome, saved):
    source = saved("\n".join([header, *(row.format(i=i, x=x) for i, x in enumerate(HEIGHTS, 1))]))
    if isinstance(outcome, list):
        assert gaussians.read(source).columns == outcome
    else:
        with pytest.raises(ValueError, match=f"column '{outcome}': it counts up by 1"):
            gaussians.read(source)
