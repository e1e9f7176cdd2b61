"""Every result prints as a short table, and prints whatever its fields hold."""

from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import jaxmix as jm
from jaxmix import coins, dice, gaussians
from jaxmix._core.text import number
from jaxmix._inference.crossing import Curve, Range
from jaxmix._inference.intervals import Interval
from jaxmix._inference.study import design, summaries, table

TWO = coins.Mixture([0.25, 0.75], [0.2, 0.6])
EVEN = coins.Mixture(np.full(1001, 1 / 1001), np.linspace(0, 1, 1001))
MANY = TWO.replace(biases=np.linspace([0, 0.5], [0.5, 1], 5001))
STATUS = np.r_[np.zeros(5000, int), 2]
FACES = np.full((2, 10**6), 0.5 / 10**6)
FACES[[0, 1], [123_456, 7]] += 0.5
YEARS = gaussians.Mixture([0.5, 0.5], [1990.125, 1990.375], [1e-4, 1e-4])
CURVE = Curve(*np.array([[10, 1000], [9, 9], [0, 1], [0.3, 0.03], [0, 0]]))

RESULTS = {
    "coins": (TWO, "coins.Mixture, k = 2 weights biases 0 0.2500 0.2000 1 0.7500 0.6000"),
    "atoms": (EVEN, "bias 0.01000 0.05000 0.2500 0.5000 0.7500 0.9500 0.9900 Mean bias 0.5000"),
    "batch": (MANY, "9 0.2500 0.7500 0.0009000 0.5009 … and 4,991 more rows"),
    "die": (dice.Mixture([1], [[0.25, 0.75]]), "probabilities[1] 0 1 0.2500 0.7500"),
    "faces": (dice.Mixture([0.5, 0.5], FACES), "1,000,000 faces (chance) 0 0.5000 123456 (0.5)"),
    "segment": (dice.Segment(FACES, TWO), "1 0.5000 7 (0.5) Positions between them: weights"),
    "years": (YEARS, "0 0.5000 1990.1 0.0001000 1 0.5000 1990.4"),
    "cloud": (gaussians.Mixture([1], np.ones((1, 100)), np.eye(100)[None]), "10,091 more rows"),
    "histogram": (coins.from_counts([1, 2000]), "2,001 units in 2 rows heads tosses counts 0 1 1"),
    "groups": (coins.histogram([0, 1, 1], 3, by=["a", "b", "b"]), "m max_k a 1 2 b 2 2"),
    "rolls": (dice.from_pairs(["x", "x", "y"], [4, 5, 4]), "3 rolls of 2 faces rolls counts x 2 1"),
    "points": (gaussians.points([1.5, 2.5], [3, 4]), "7 units in 2 rows counts x[0] 0 3 1.500"),
    "fit": (jm.Fit(TWO, -1234.5, 2, {}), "-1,234.50 Status: NOT_CONVERGED. The solver stopped"),
    "failed": (jm.Fit(jax.tree.map(lambda x: x * np.nan, EVEN), np.nan, 5, {}), "0 nan nan"),
    "fits": (jm.Fit(MANY, -STATUS * 1.0, STATUS, {}), "Status: 5,000 OK, 1 NOT_CONVERGED"),
    "bounds": (coins.Bounds(np.array(0.125), np.array(1.0), np.array(0)), "low high 0.1250 1"),
    "each": (coins.CoinEstimates(*np.ones((4, 1)), 0.5), "mean low high stratum 0 1 1 1 1"),
    "bootstrap": (
        jm.Bootstrap({"a": 0.5}, Interval({"a": 0.25}, {"a": 1.0}), {"a": 0.125}, None, STATUS),
        "5,001 resamples estimate low high standard_error a 0.5000 0.2500 1 0.1250",
    ),
    "simulation": (
        jm.Simulation(np.where(STATUS, np.nan, 2.0), MANY.biases, STATUS, STATUS, None),
        "errors 2 0 2 2 2 value[0] 0.2500 0.1444 0.02500 0.2500 0.4750",
    ),
    "selection": (
        jm.Selection(np.array(1), *np.array([[-5, -4], [12, 14], [0.25, np.nan]])),
        "k = 1 k log_likelihood bic p_value against k+1 1 -5.00 12.00 0.2500 2 -4.00 14.00",
    ),
    "complexity": (
        jm.SampleComplexity(90, Range(80, 99), True, CURVE, "m = 90", 0.1, 0.9),
        "m = 90 For an error of at most 0.1 with probability 0.9",
    ),
}


def words(html):
    return " ".join(" ".join(ElementTree.fromstring(f"<a>{html}</a>").itertext()).split())


@pytest.mark.parametrize(("result", "wanted"), RESULTS.values(), ids=RESULTS)
def test_a_terminal_and_a_notebook_show_the_same_short_table(result, wanted, compilations):
    lines = repr(result).splitlines()
    assert len(lines) <= 20
    assert max(map(len, lines)) <= 100
    assert wanted in " ".join(repr(result).split()) == words(result._repr_html_())
    assert not compilations


def test_labels_stay_text_and_columns_stay_straight():
    items = np.array(["<b>$1&\x1b[0m", "x" * 5000], object)
    fit = jm.Fit(dice.Mixture([0.5, 0.5], np.eye(2)), 0.0, 0, {}, items=items)
    assert r"<b>$1&\x1b[0m (1) 1 0.5000 xxxxxxxxxx…xxxxx (1)" in words(fit._repr_html_())
    assert "\x1b" not in repr(fit)
    lines = repr(coins.histogram([0, 1], 1, by=["abcd", "東京"])).splitlines()
    assert lines[2:] == ["  abcd  1      1", "  東京  1      1"]


def test_fields_that_are_not_numbers_print_on_one_line(x64):
    seen = []
    jax.eval_shape(lambda x: seen.append((repr(x), x._repr_html_())), jm.Fit(TWO, 0.0, 0, {}))
    assert seen[0][0].startswith("Fit(mixture=Mixture(weights=")
    assert seen[0][1] is None
    assert repr(jax.tree.map(np.shape, TWO)) == "Mixture(weights=(2,), biases=(2,))"
    assert repr(jax.tree.map(np.max, TWO)) == "Mixture(weights=0.75, biases=0.6)"


def test_a_study_shows_its_means_and_any_failures():
    total = summaries.Total()
    total.add(summaries.Summary.of(np.array([1.0, 2.0])))
    row = {"n_replicates": 3} | {f"x_{name}": x for name, x in total.statistics(3).items()}
    found = table.by_condition([{"a": 1, "b": 2, "c": 3}], [row])
    headings = repr(found).splitlines()[2].split()[1::2]
    assert headings == ["a", "b", "c", "n_replicates", "x_mean", "x_mcse", "x_failures"]
    assert "x_q95 " in repr(found["x_mcse", "x_q95"])
    assert design.describe(TWO) == "Mixture(weights=[0.25 0.75], biases=[0.2 0.6])"


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.0, "0"), (999.96, "1,000"), (-1e-7, "-1.000e-07"), (1e300, "1.000e+300"), (np.inf, "inf")],
)
def test_numbers(value, text):
    assert number(value) == text
