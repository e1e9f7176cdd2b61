"""Rows of totals and means are refused, and data that only bear such labels are not."""

import numpy as np
import pytest

from jaxmix._cli import coins, dice, gaussians
from jaxmix._cli.options import Source
from jaxmix._cli.tables import summaries

NORTH, SOUTH = "a,7,10\nb,8,10\nc,2,10\n", "d,3,10\ne,6,10\n"
WAITS = "name,waiting\n" + "".join(f"p{i},{50 + 7 * i % 40}\n" for i in range(40))


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "in.csv").write_text(text)
        return Source(tmp_path / "in.csv")

    return save


@pytest.mark.parametrize(
    ("rows", "line"),
    [
        (f"{NORTH}North Total,17,30\n{SOUTH}South Total,9,20\nGrand Total,26,50\n", 5),
        (f"{NORTH}Subtotal,17,30\n{SOUTH}Subtotal,9,20\n", 5),
        (f"Total North,17,30\n{NORTH}Total South,9,20\n{SOUTH}", 2),
        (f"{NORTH}{SOUTH}Subtotal,9,20\n{NORTH}", 7),
        (f"{SOUTH}Total North,17,30\n{NORTH}{SOUTH}{SOUTH}", 4),
        (f"Total,26,50\n{NORTH}{SOUTH}", 2),
        (f"Summe,26,50\n{NORTH}{SOUTH}", 2),
        (f"{NORTH}{SOUTH}Total,26,50\nMean,5.2,10\n", 7),
        (f"{NORTH}{SOUTH}Mean,5,10\nTotal,26,50\n", 7),
        (f"{NORTH}average,4,10\nTotal,21,40\n", 6),
        (f"{NORTH}Ergebnis,17,30\n" * 4 + "Gesamtergebnis,68,120\n", 18),
    ],
)
def test_totals_are_refused_wherever_they_stand(rows, line, saved):
    with pytest.raises(ValueError, match=f"line {line}, column 'heads': this row is a total"):
        coins.read(saved("shop,heads,tosses\n" + rows))


@pytest.mark.parametrize(
    "ending",
    ["Mean,69.5\nSD,11.7", "Avg,69.5", "Std. dev.,11.69", "Min,50\nMax,89", "Mean,70\nSkew,0"],
)
def test_statistics_below_measurements_are_refused(ending, saved):
    with pytest.raises(ValueError, match="line 42, column 'waiting': this row is a"):
        gaussians.read(saved(WAITS + ending))


def test_means_of_groups_are_refused_and_the_others_named(saved):
    text = "name,x\na,1\nb,2\nc,4\nNorth Average,2.33\nd,7\ne,8\nSouth Average,7.5\n"
    with pytest.raises(ValueError, match=r"line 5, column 'x'.* marked 'South Average'"):
        gaussians.read(saved(text))


def test_long_files_are_searched_at_their_ends(saved, monkeypatch):
    monkeypatch.setattr(summaries, "_SHEET", 30)
    with pytest.raises(ValueError, match="line 42"):
        gaussians.read(saved(WAITS + "Mean,69.5\n"))


@pytest.mark.parametrize(
    "rows",
    [
        "good,9,10\npoor,1,10\ngood,8,10\naverage,4,10\n",
        "good,9,10\naverage,5,10\npoor,1,10\n",
        "good,9,10\naverage,5,10\npoor,1,10\naverage,5,10\n",
        "Shell,3,10\nTotal,3,10\nEsso,4,10\nTotal,5,10\n",
        "Ann,9,10\nBo,2,8\nMax,4,10\n",
    ],
)
def test_data_with_such_labels_are_read(rows, saved):
    assert coins.read(saved("name,heads,tosses\n" + rows)).table.n_rows == rows.count("\n")


def test_a_log_of_words_may_have_such_words(saved):
    rng = np.random.default_rng(0)
    words = ["total", "mean", "sum", "max", "count", *"abcdefghij"]
    for _ in range(10):
        rows = [f"{i // 9},{rng.choice(words)},{rng.integers(1, 4)}\n" for i in range(200)]
        assert dice.read(saved("unit,item,count\n" + "".join(rows))).n_rows == 200
