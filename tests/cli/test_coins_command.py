"""`jaxmix coins`. The data are Saxony's throughout, so that the tests share compilations."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from jaxmix import coins

SAXONY = Path(__file__).parents[2] / "examples" / "saxony.csv"


def test_saxony_as_a_table_a_figure_and_json(cli, tmp_path):
    status, table, _ = cli("coins", SAXONY, "--k", 2, "--plot", tmp_path / "fit.PNG")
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
    assert (tmp_path / "fit.PNG").read_bytes().startswith(b"\x89PNG")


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


def test_auto_finds_more_than_one_coin_in_saxony(cli, monkeypatch):
    monkeypatch.setattr("jaxmix._cli.report.MOST_TRIED", 2)  # each k takes seconds to compile
    result = json.loads(cli("coins", SAXONY, "--k", "auto", "--json", "--resamples", 0)[1])
    assert result["selection"]["k"] == len(result["mixture"]["weights"]) == 2
    assert result["selection"]["p_value"][0] == 1 / 200
    assert result["fit_p_value"] > 0.05


def test_too_few_tosses_exit_2(cli):
    status, out, error = cli("coins", SAXONY, "--k", 7)
    assert (status, out) == (2, "")
    assert "k=7 needs a coin" in error


@pytest.fixture
def towns(tmp_path):
    """Town 10 is Saxony, town 2 its mirror image, and town 7 has too few tosses for two coins."""
    saxony = pl.read_csv(SAXONY)
    parts = {
        "10": saxony,
        "2": saxony.with_columns(heads=12 - pl.col("heads")),
        "7": pl.DataFrame({"heads": [0, 1], "tosses": 1, "count": [5, 15]}),
    }
    rows = [part.with_columns(town=pl.lit(name)) for name, part in parts.items()]
    pl.concat(rows, how="vertical_relaxed").write_csv(tmp_path / "towns.csv")
    return "coins", tmp_path / "towns.csv", "--by", "town"


def test_each_group_gets_its_own_fit_or_a_status(cli, towns, tmp_path):
    files = "--out", tmp_path / "fits.csv", "--plot", tmp_path / "fits.svg"
    status, table, _ = cli(*towns, "--k", 2, "--resamples", 0, *files)
    rows = pl.read_csv(tmp_path / "fits.csv")
    assert status == 0
    assert "NOT_IDENTIFIED, 1 group" in table
    assert rows["town", "status"].rows() == [(2, "OK"), (7, "NOT_IDENTIFIED"), (10, "OK")]
    np.testing.assert_allclose(rows["bias_1"], [1 - 0.61640, np.nan, 0.48143], atol=1e-4)
    assert "1 group with no fit" in (tmp_path / "fits.svg").read_text()


def test_each_group_gets_its_own_interval(cli, towns):
    result = json.loads(cli(*towns, "--k", 1, "--json")[1])
    low, high = (np.ravel(result["intervals"][end]["biases"]) for end in ("low", "high"))
    binomial = 2 * 1.96 * np.sqrt([0.25 / (12 * 6115), 0.75 * 0.25 / 20, 0.25 / (12 * 6115)])
    assert result["groups"] == ["2", "7", "10"]
    np.testing.assert_allclose(high - low, binomial, rtol=0.15)


def test_groups_choose_their_own_k(cli, towns, monkeypatch):
    monkeypatch.setattr("jaxmix._cli.report.MOST_TRIED", 2)
    result = json.loads(cli(*towns, "--k", "auto", "--resamples", 0, "--json")[1])
    assert result["k"] == [2, 1, 2]
    assert result["mixture"]["biases"][1] == [pytest.approx(0.75), None]


def test_groups_without_k_get_a_mean_and_a_deviation(cli, towns):
    pl.read_csv(towns[1]).filter(tosses=12).write_csv(towns[1])
    result = json.loads(cli(*towns, "--json")[1])
    alone = coins.fit_distribution(coins.histogram(*pl.read_csv(SAXONY))).mixture
    mean, square = (alone.weights @ alone.biases**order for order in (1, 2))
    np.testing.assert_allclose(result["mean"], [1 - mean, mean], atol=1e-4)
    np.testing.assert_allclose(result["deviation"], np.sqrt(square - mean**2), rtol=1e-2)


def test_one_coin_or_one_toss_shows_no_deviation(cli, tmp_path):
    (path := tmp_path / "few.csv").write_text("g,heads,tosses\na,1,1\na,0,1\nb,1,3\nc,0,3\nc,3,3")
    lacking = [
        x is None for x in json.loads(cli("coins", path, "--by", "g", "--json")[1])["deviation"]
    ]
    assert lacking == [True, True, False]


def test_the_manual(manual, towns):
    assert manual("coins") >= {"fit.png", "each.csv", "towns-fitted.csv"}


@pytest.mark.parametrize(
    ("counts", "advice"),
    [([0, 0, 1, 17, 73, 118, 73, 17, 1, 0, 0], "vary less"), ([30] * 11, "need more types")],
)
def test_advice_follows_the_direction_of_the_misfit(counts, advice, cli, tmp_path):
    rows = "".join(f"{heads},10,{count}\n" for heads, count in enumerate(counts))
    (path := tmp_path / "draws.csv").write_text("heads,tosses,count\n" + rows)
    assert advice in " ".join(cli("coins", path, "--k", 1, "--resamples", 0)[1].split())
