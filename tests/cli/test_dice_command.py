"""`jaxmix dice`."""

import json

import numpy as np
import polars as pl
import pytest

from jaxmix._cli.options import Request
from jaxmix._cli.report import n_resamples

MENUS = [["tea", "jam", "[red]scone", "007"], ["beer", "=1+1", "nuts", "7"]]


@pytest.fixture
def log(tmp_path):
    """Units 000 to 139 order from the first menu, and the other 60 from the second."""
    rng = np.random.default_rng(0)
    lines = [
        (f"{unit:03}", item, count)
        for unit in range(200)
        for item, count in zip(rng.choice(MENUS[unit >= 140], 2), [1, 2], strict=True)
    ]
    pl.DataFrame(lines, ["unit", "item", "count"], orient="row").write_csv(tmp_path / "log.csv")
    return tmp_path / "log.csv"


def test_report_and_each_units_type(cli, log):
    out = log.with_name("types.csv")
    figure = log.with_name("types.svg")
    code, printed, _ = cli("dice", log, "--k", 2, "--resamples", 0, "--out", out, "--plot", figure)
    assert code == 0
    assert "[red]scone" in figure.read_text()
    assert "400 rows: 200 units showed 8 items 600 times" in printed
    rows = [line for line in printed.splitlines() if line.strip().startswith(("1 ", "2 "))]
    for row, menu in zip(rows, MENUS, strict=True):
        assert set(row.split(maxsplit=2)[2].strip().split(", ")) == set(menu)
    written = pl.read_csv(out, infer_schema=False)
    assert written["unit"].to_list() == [f"{unit:03}" for unit in range(200)]
    assert written["type"].to_list() == ["1"] * 140 + ["2"] * 60


def test_json_has_binomial_intervals_for_types_that_never_overlap(cli, log):
    code, printed, _ = cli("dice", log, "--json")
    result = json.loads(printed)
    assert (code, result["status"], result["resamples"]) == (0, "OK", {"OK": 999})
    assert result["items"] == sorted(MENUS[0] + MENUS[1])
    assert result["mixture"]["weights"] == pytest.approx([0.7, 0.3], abs=1e-3)
    half = 1.96 * (0.7 * 0.3 / 200) ** 0.5
    assert result["intervals"]["low"]["weights"][0] == pytest.approx(0.7 - half, abs=0.012)
    assert np.shape(result["intervals"]["high"]["probabilities"]) == (2, 8)


def test_bad_input_exits_2_and_names_the_place(cli, log):
    assert cli("dice", log, "--out", log)[0] == 2
    log.write_text("who,item,count\na,x,1\na,y,-2\n")
    code, _, errors = cli("dice", log, "--unit", "who")
    assert code == 2
    assert "line 3, column 'count'" in errors
    log.write_text("who,what\n" + "a,x\n" * 20 + "b,7\n")
    assert "no column 'unit'. Its columns are 'who', 'what'" in cli("dice", log)[2]
    log.write_text("unit,item\na,x\n" * 2)
    assert "line 3, column 'unit': the header comes again" in cli("dice", log)[2]


def test_default_resamples_fall_as_refits_get_slower(capsys):
    request = Request("2", None, 0, None, None, False)
    assert [n_resamples(request, seconds) for seconds in (1e-3, 0.1, 10)] == [999, 199, 0]
    assert "ask with --resamples" in capsys.readouterr().err


def test_the_manual(manual, log):
    log.rename(log.with_name("orders.csv"))
    assert manual("dice") >= {"types.csv", "types.svg"}
