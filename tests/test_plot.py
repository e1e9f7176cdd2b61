"""Figures hold the numbers that they claim to, and users' labels stay text in them."""

import io
import subprocess
import sys
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from scipy import stats

import jaxmix as jm
from jaxmix import coins, dice, gaussians, plot
from jaxmix._inference.crossing import Curve, Range
from jaxmix._inference.intervals import Interval

TWO = coins.Mixture([0.25, 0.75], [0.2, 0.6])
LOW, HIGH = (TWO.replace(weights=TWO.weights + x, biases=TWO.biases + x) for x in (-0.05, 0.1))
SPREAD = coins.Mixture(np.full(200, 1 / 200), np.linspace(0.2, 0.4, 200))
DICE = dice.Mixture([0.6, 0.4], [[0.5, 0.3, 0.1, 0.1], [0.5, 0.0, 0.2, 0.3]])
RNG = np.random.default_rng(0)
REPLICATES = TWO.replace(weights=RNG.dirichlet([5, 15], 99), biases=RNG.uniform(size=(99, 2)))
BOOTSTRAP = jm.Bootstrap(TWO, Interval(LOW, HIGH), TWO, REPLICATES, np.zeros(99, int))
TABLE = pl.DataFrame(
    [
        {"method": name, "m": m, "n_replicates": 9, "error_mean": c / m, "error_mcse": 0.1 / m}
        for name, c in [("_a", 1), ("$b$", 2)]
        for m in (1000, 10, 100)
    ]
)


@pytest.fixture(autouse=True)
def _figures():
    plt.close("all")
    plt.switch_backend("agg")
    yield
    plt.close("all")


def words(ax):
    """The text of a figure as it is drawn. Mathematics would come out in pieces."""
    svg = io.BytesIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg, format="svg")
    found = ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")
    return [(text.text or "").lstrip("\N{ZERO WIDTH SPACE}") for text in found]


def heights(ax):
    return np.array([bar.get_height() for bar in ax.patches])


def test_matplotlib_waits_until_a_figure_is_drawn():
    code = "import sys, jaxmix.plot; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_spikes_stand_in_their_intervals_on_the_given_axis():
    given = plt.subplots()[1]
    assert plot.biases(TWO, BOOTSTRAP, ax=given) is given
    np.testing.assert_allclose(given.lines[0].get_xydata(), [[0.2, 0.25], [0.6, 0.75]])
    np.testing.assert_allclose(given.patches[1].get_bbox().extents, [0.55, 0.7, 0.7, 0.85])


def test_a_band_claims_nothing_between_its_points():
    band = coins.Bounds(np.array([0.1, 0.6]), np.array([0.3, 0.9]), jm.Status.OK)
    ax = plot.biases(SPREAD, band=([0.25, 0.35], band))
    assert np.interp(0.3, *ax.lines[0].get_data()) == pytest.approx(0.5, abs=0.01)
    inside = ax.collections[0].get_paths()[0].contains_points
    assert inside([(0.3, 0.11), (0.3, 0.89), (0.2, 0.01), (0.4, 0.99)]).all()
    assert not inside([(0.3, 0.09), (0.3, 0.91), (0.2, 0.31), (0.4, 0.59)]).any()
    rejected = [0.25, 0.35], band.replace(status=jm.Status.MODEL_REJECTED)
    assert "No band: no mixture of coins fits these data" in words(plot.biases(TWO, band=rejected))


def test_fitted_counts_are_binomial():
    ax = plot.counts(coins.from_counts([5, 0, 10, 25]), TWO)
    chances = stats.binom.pmf(np.arange(4)[:, None], 3, TWO.biases) @ TWO.weights
    np.testing.assert_allclose(heights(ax), [5, 0, 10, 25])
    np.testing.assert_allclose(ax.lines[0].get_data(), [range(4), 40 * chances], atol=1e-5)


@pytest.mark.parametrize("apertures", [[0, 1, 2, 7], [400], range(1, 120)])
def test_noise_free_counts_meet_their_fit(apertures):
    heads, tosses = np.array([(h, n) for n in apertures for h in range(n + 1)]).T
    chances = stats.binom.pmf(heads[:, None], tosses[:, None], SPREAD.biases) @ SPREAD.weights
    ax = plot.counts(coins.histogram(heads, tosses, 1000 * chances), SPREAD)
    assert heights(ax).sum() == pytest.approx(1000 * np.count_nonzero(apertures))
    np.testing.assert_allclose(ax.lines[0].get_ydata(), heights(ax), atol=heights(ax).max() / 500)


def test_items_are_those_that_set_a_type_apart():
    ax = plot.items(DICE)
    assert [x.get_text() for x in ax.get_yticklabels()] == ["Face 1", "Face 3", "Face 2"]
    assert [bar.get_width() for bar in ax.patches] == pytest.approx([0.3, 0.3, 0.2])
    assert "Position 1" in words(plot.items(dice.Segment(DICE.probabilities, TWO)))


@pytest.mark.filterwarnings("ignore:Glyph .* missing from font")
@pytest.mark.parametrize(
    ("label", "shown"),
    [
        (r"$\frac$ or \$5", r"$\frac$ or \$5"),
        ("_private", "_private"),
        ("東京 <b> עברית", "東京 <b> עברית"),
        ("a\x1b\nb", r"a\x1b\nb"),
        ("x" * 5000 + "end", "x" * 26 + "…" + "x" * 10 + "end"),
    ],
    ids=["dollars", "underscore", "scripts", "controls", "long"],
)
def test_labels_stay_text(label, shown):
    fit = jm.Fit(DICE, 0.0, 0, {}, items=np.array(["a", label, "c", "d"], object))
    assert shown in words(plot.items(fit))
    assert shown in words(plot.biases(TWO, label=label))


def test_a_histogram_weighs_counts_and_sets_far_points_aside():
    line = gaussians.Mixture([0.5, 0.5], [1, 2], [1, 1])
    ax = plot.components(gaussians.points([0, 1, 2, 3, 1e9], [10, 40, 30, 18, 2]), line)
    np.testing.assert_allclose(heights(ax), [0.1, 0.4, 0.3, 0.18])
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, stats.norm.pdf(x, 1) / 2)
    assert "2 far points not shown" in words(ax)


def test_a_scatter_picks_the_telling_columns_and_samples_many_points():
    cloud = gaussians.Mixture([0.5, 0.5], [[0, 0, 0], [4, 0, 2]], [np.diag([1, 1, 4])] * 2)
    data = gaussians.points(RNG.normal(size=(20_000, 3)))
    ax = plot.components(data, cloud, names=["$a$", "b", "c"])
    assert {"$a$", "c", "A sample of 5,000 from 20,000 points"} <= {*words(ax)}
    x, y = ax.lines[1].get_data()
    np.testing.assert_allclose(x**2 + y**2 / 4, stats.chi2.ppf(0.95, 2))
    assert plot.components(data, cloud, "b", names=["a", "b", "c"]).get_xlabel() == "b"


def test_bootstrap_names_each_quantity():
    assert {"weights[1]", "biases[0]", "0.1500", "0.3000"} <= {*words(plot.bootstrap(BOOTSTRAP))}
    assert "Interval: 0.5500 to 0.7000" in words(plot.bootstrap(BOOTSTRAP, "biases[1]"))
    failed = jm.Bootstrap(0.5, Interval(-np.inf, np.nan), np.nan, np.full(9, np.nan), np.zeros(9))
    assert "9 resamples, 9 failed" in words(plot.bootstrap(failed))


def test_sample_complexity_marks_the_crossing():
    curve = Curve(*np.array([[10, 1000], [9, 9], [0, 1], [0.3, 0.03], [0, 0]]))
    found = jm.SampleComplexity(90, Range(80, np.inf), True, curve, "", 0.1, 0.9)
    ax = plot.sample_complexity({"a": found, "b": found._replace(reached=False)})
    assert {"a: m = 90", "b: not reached", "Accuracy 0.1"} <= {*words(ax)}
    assert ax.get_xscale() == ax.get_yscale() == "log"


def test_a_study_gets_a_curve_for_each_level():
    ax = plot.study(TABLE, "m", "error")
    assert {"_a", "$b$", "method", "1,000"} <= {*words(ax)}
    np.testing.assert_allclose(ax.lines[1].get_data(), [[10, 100, 1000], [0.2, 0.02, 0.002]])
    assert ax.get_xscale() == ax.get_yscale() == "log"
    ax = plot.study(TABLE.with_columns(-pl.col("error_mean")), "method", "error_mean")
    assert ax.get_xscale() == ax.get_yscale() == "linear"
    assert "$b$" in words(ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.biases(DICE), "must be coins.Mixture for this figure, not dice.Mixture"),
        (lambda: plot.biases(REPLICATES), "is a batch of shape"),
        (lambda: plot.biases(TWO.replace(weights=np.full(2, np.nan))), "no estimate"),
        (lambda: plot.biases(SPREAD, BOOTSTRAP), "bootstrap of this fit"),
        (lambda: plot.biases(TWO, band=[0, 1]), "band must be the data"),
        (lambda: plot.bootstrap(BOOTSTRAP, "mean"), "no quantity 'mean'"),
        (lambda: plot.study(TABLE, "n", "error"), "no column 'n'"),
        (lambda: plot.study(TABLE, "m", "error", by=[]), "several rows"),
    ],
)
def test_bad_input_names_the_cause_and_leaves_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not plt.get_fignums()
