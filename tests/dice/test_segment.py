from functools import partial

import numpy as np
import pytest

import jaxmix as jm
from jaxmix import coins, dice

pytestmark = pytest.mark.usefixtures("optimized")

METHODS = ["global", "buckets"]

# Faces in four buckets, with |v| > r on the last.
ENDS = np.array([[0.3, 0.3, 0.2, 0.1, 0.06, 0.04, 0], [0.1, 0.4, 0.05, 0.15, 0, 0.1, 0.2]])
TRUTH = dice.Segment(ENDS, coins.Mixture([0.8, 0.2], [0, 1]))


@pytest.mark.parametrize("method", METHODS)
def test_exact_pairs_give_r_v_and_the_segment_but_no_weights(exact, method):
    fit = dice.fit_segment(exact(TRUTH, 2), 2, method)
    assert fit.status == jm.Status.NOT_IDENTIFIED
    assert np.isnan(fit.mixture.weights).all()
    np.testing.assert_allclose(fit.diagnostics["mean"], [0.8, 0.2] @ ENDS, atol=1e-12)
    np.testing.assert_allclose(fit.diagnostics["direction"], 0.4 * (ENDS[1] - ENDS[0]), atol=1e-9)
    np.testing.assert_allclose(fit.mixture.ends, ENDS, atol=1e-5)
    assert fit.diagnostics["variance"] == pytest.approx(0.16, abs=1e-5)
    assert "0 (0.3)" in str(fit)


@pytest.mark.parametrize("method", METHODS)
def test_exact_triples_give_the_dice(exact, method):
    fit = dice.fit_segment(exact(TRUTH, 3), 2, method)
    assert (fit.status, fit.unidentified) == (jm.Status.OK, None)
    np.testing.assert_allclose(fit.mixture.weights, TRUTH.weights, atol=1e-6)
    np.testing.assert_allclose(fit.mixture.probabilities, ENDS, atol=1e-6)


@pytest.mark.parametrize(("method", "most"), [("global", 0.11), ("buckets", 0.22)])
def test_sparse_samples_of_two_dice_and_of_one(method, most):
    ends = np.random.default_rng(0).dirichlet(np.ones(200), 2)
    two = dice.Segment(ends, coins.Mixture([0.6, 0.4], [0, 1]))
    fits = [dice.fit_segment(two.sample(seed, 4000, 3), 2, method) for seed in range(12)]
    assert np.mean([fit.mixture.distance(two) for fit in fits]) < most
    weights = [fit.mixture.align(two).weights[0] for fit in fits]
    assert np.mean(weights) == pytest.approx(0.6, abs=0.03)
    assert np.isfinite([fit.log_likelihood for fit in fits]).all()

    one = dice.Segment(ends, coins.Mixture([0.6, 0.4], [0.5, 0.5]))
    fit = dice.fit_segment(one.sample(0, 4000, 3), 2, method)
    assert fit.status == jm.Status.FEWER_COMPONENTS
    np.testing.assert_array_equal(fit.mixture.weights, [1, 0])
    assert fit.mixture.distance(one) < 0.06


def test_one_very_long_record_claims_no_die():
    table = TRUTH.sample(0, 5000, 5).to_sparse().toarray()
    ordinary, odd = (
        dice.fit_segment(dice.from_counts(np.vstack([table, record])), 2).mixture
        for record in ([3000, 3000, 2000, 1000, 600, 400, 0], [0, 0, 10_000, 0, 0, 0, 0])
    )
    assert odd.distance(ordinary) < 0.005
    assert odd.distance(TRUTH) < 0.04


def test_a_continuum_is_learnt_better_than_two_dice_could():
    ends = np.random.default_rng(1).dirichlet(np.ones(50), 2)
    truth = dice.Segment(ends, coins.Mixture(np.full(40, 1 / 40), np.linspace(0, 1, 40)))
    fit = dice.fit_segment(truth.sample(0, 30_000, 5))
    assert fit.status == jm.Status.OK
    # Two spikes are at least 1/8 of the segment's length from a uniform distribution.
    assert fit.mixture.distance(truth) < 0.5 * abs(ends[0] - ends[1]).sum() / 2 / 8
    assert "bootstrap" in fit.unidentified


def test_simulation_aligns_the_ends():
    truth = dice.Segment(ENDS, coins.Mixture([0.5, 0.5], [0, 1]))
    result = jm.simulate(
        0, truth, partial(dice.fit_segment, k=2), m=8000, aperture=3, n_replicates=8
    )
    assert abs(result.values.ends - ENDS[None]).max() < 0.05
    assert result.errors.mean() < 0.04


def test_refusals():
    with pytest.raises(ValueError, match="two rolls"):
        dice.fit_segment(dice.rolls([[0], [1]]))
    with pytest.raises(ValueError, match="need some unit with 5 rolls"):
        dice.fit_segment(dice.rolls([[0, 1, 2]]), 3)


def test_lowers_for_cuda(lowers_for_cuda):
    batch = dice.rolls(np.arange(60).reshape(2, 10, 3) % 7)
    lowers_for_cuda(partial(dice.fit_segment, k=2, method="buckets"), batch)
    lowers_for_cuda(dice.fit_segment, batch)
