"""`jaxmix gaussians`, mostly by moments, which compile quickest."""

import json

import numpy as np
import polars as pl
import pytest

from jaxmix import gaussians


@pytest.fixture
def heights(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(500, 2)) + np.repeat([[0, 0], [6, 2]], [200, 300], axis=0)
    table = pl.DataFrame({"name": ["a"] * 500, "[b]x": x[:, 0], "y": x[:, 1]})
    table.write_csv(tmp_path / "points.csv")
    return tmp_path / "points.csv", table


def test_every_column_of_numbers_is_fitted_by_default(cli, heights):
    path, table = heights
    code, out, _ = cli("gaussians", path, "--resamples", 0, "--json")
    result, expected = json.loads(out), gaussians.fit(gaussians.points(table.drop("name")))
    assert (code, result["status"], result["columns"]) == (0, "OK", ["[b]x", "y"])
    np.testing.assert_allclose(result["mixture"]["covariances"], expected.mixture.covariances)
    assert result["log_likelihood"] == pytest.approx(expected.log_likelihood)


def test_the_report_says_what_was_read_and_set_aside(cli, heights):
    path, _ = heights
    path.write_text(path.read_text() + "b,500,500\n")
    code, out, _ = cli("gaussians", path, "--columns", "y,[b]x", "--resamples", 0)
    assert code == 0
    assert "Read 501 rows: 501 points in 'y', '[b]x'." in out
    assert "Covariance of y and [b]x" in out
    assert "left out of their estimates: 1." in out


def test_each_row_gets_its_component(cli, heights):
    path, table = heights
    out, figure = path.with_name("rows.parquet"), path.with_name("fit.svg")
    assert cli("gaussians", path, "--resamples", 0, "--out", out, "--plot", figure)[0] == 0
    rows = pl.read_parquet(out)
    assert rows["y"].cast(float).equals(table["y"])
    assert np.mean(rows["component"].to_numpy() == np.repeat([1, 2], [200, 300])) > 0.99
    assert "[b]x" in figure.read_text()


def test_bins_with_a_count_get_intervals(cli, real_path):
    options = "--columns", "midpoint", "--method", "moments", "--resamples", 99
    code, out, _ = cli("gaussians", real_path("gaussians/pearson_crabs"), *options)
    assert code == 0
    assert "Read 29 rows: 1,000 points" in out
    mean, _, _, _, low, _, high = out.split("Mean of midpoint")[1].split()[:7]
    assert mean == "0.63109"
    assert float(low) < float(mean) < float(high)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (pl.col("y"), ["--columns", "z"], "has no column 'z'"),
        (pl.lit(1).alias("y"), [], "column 'y' is constant"),
        (pl.col("y").shift(), [], "line 2, column 'y'"),
        (pl.lit(-1).alias("count"), [], "line 2, column 'count'"),
        (pl.col("y"), ["--method", "em"], "'em' is not one of"),
    ],
)
def test_bad_input_exits_2(cli, heights, change, options, message):
    path, table = heights
    table.with_columns(change).write_csv(path)
    code, out, err = cli("gaussians", path, *options)
    assert (code, out) == (2, "")
    assert message in err


def test_the_manual(manual, heights):
    path, table = heights
    table.rename({"[b]x": "height", "y": "weight"}).write_csv(path.with_name("people.csv"))
    assert "people-fitted.csv" in manual("gaussians")
