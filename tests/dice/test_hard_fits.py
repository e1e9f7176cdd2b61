"""Designs on which a fit can go wrong without a sign. Most share one compiled shape."""

import jax
import numpy as np
import pytest
import scipy.sparse

import jaxmix as jm
from bench.worlds.dice import em
from jaxmix import dice

pytestmark = pytest.mark.usefixtures("optimized")


def table_of(rng, truth, rolls):
    types = rng.choice(truth.k, len(rolls), p=truth.weights)
    return rng.multinomial(rolls, truth.probabilities[types]), types


@pytest.mark.parametrize("method", ["regularized", "mle"])
def test_small_types_are_found(method):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = dice.Mixture([0.7, 0.2, 0.07, 0.03], rng.dirichlet(np.full(12, 3), 4))
        data = dice.from_counts(table_of(rng, truth, np.full(1000, 100))[0])
        fit = dice.fit(data, 4, method)
        assert fit.status == jm.Status.OK
        assert fit.log_likelihood > truth.log_likelihood(data)


def test_close_dice_with_very_unequal_rolls():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        truth = dice.Mixture([0.6, 0.4], [np.full(12, 1 / 12), np.resize([1.04, 0.96], 12) / 12])
        table, _ = table_of(rng, truth, (10 ** rng.uniform(0, 6, 300)).astype(int))
        fit = dice.fit(dice.from_counts(table), 2)
        weights, _, most = em(table, np.ones(300), truth.weights, truth.probabilities)
        assert fit.log_likelihood > most - 1
        np.testing.assert_allclose(fit.mixture.weights, np.sort(weights)[::-1], atol=0.01)


def test_one_long_record_can_have_a_spare_die():
    truth = dice.Mixture([0.95, 0.05], np.random.default_rng(0).dirichlet(np.full(12, 30), 2))
    table = np.random.default_rng(1).multinomial(5000, truth.probabilities[[0] * 19 + [1]])
    assert dice.fit(dice.from_counts(table), 2).mixture.distance(truth) < 0.01


def test_a_row_with_no_units_is_no_evidence():
    for seed in range(10):
        table = np.random.default_rng(seed).multinomial(300, np.full(12, 1 / 12), 100 + seed)
        table[-5:] = 300 * np.eye(12)[:5]
        counts = np.arange(len(table)) < len(table) - 5
        assert dice.fit(dice.from_counts(table, counts=counts), 2).diagnostics["rank"] == 0


def sets_of(seed, k):
    rng = np.random.default_rng(seed)
    truth = dice.Mixture(np.full(k, 1 / k), rng.dirichlet(np.full(12, 3), k))
    return truth, np.minimum(table_of(rng, truth, np.full(2000, 5))[0], 1)


def test_sets_show_their_types_and_no_more():
    ratios = []
    for seed in range(8):
        truth, table = sets_of(seed, 2)
        fit = dice.fit(dice.from_counts(table), 2)
        assert (fit.status, fit.diagnostics["sets"]) == (jm.Status.OK, True)
        one = dice.Mixture([1], [truth.weights @ truth.probabilities])
        ratios.append(fit.mixture.distance(truth) / one.distance(truth))
        alone = dice.fit(dice.from_counts(sets_of(seed, 1)[1]), 2)
        assert alone.status == jm.Status.FEWER_COMPONENTS
    assert np.median(ratios) < 0.5


def test_methods_that_need_repeats_reject_sets():
    data = dice.from_counts(sets_of(0, 2)[1])
    assert dice.fit(data, 2, "moments").status == jm.Status.MODEL_REJECTED
    assert dice.fit_segment(data, 2).status == jm.Status.MODEL_REJECTED


def test_a_segment_tests_that_the_dice_lie_on_a_line():
    for seed in range(10):
        rng = np.random.default_rng(seed)
        three = rng.dirichlet(np.ones(12), 3)
        line = [three[0], three[:2].mean(0), three[1]]
        for own, status in [(three, jm.Status.MODEL_REJECTED), (line, jm.Status.OK)]:
            table, _ = table_of(rng, dice.Mixture([0.4, 0.3, 0.3], own), np.full(3000, 12))
            assert dice.fit_segment(dice.from_counts(table), 2).status == status


def test_a_segment_is_not_shifted_by_a_type_that_rolls_more():
    rng = np.random.default_rng(0)
    truth = dice.Mixture([0.6, 0.4], rng.dirichlet(np.ones(12), 2))
    types = rng.choice(2, 3000, p=truth.weights)
    table = rng.multinomial(np.array([4, 16])[types], truth.probabilities[types])
    best = dice.Mixture(*em(table, np.ones(3000), truth.weights, truth.probabilities)[:2])
    assert dice.fit_segment(dice.from_counts(table), 2).mixture.distance(best) < 0.03


def test_millions_of_units_show_faint_types(exact):
    truth = dice.Mixture([0.5, 0.5], [[0.26, 0.24, 0.5], [0.24, 0.26, 0.5]])
    data = exact(truth, 5)
    fit = dice.fit(data.replace(counts=np.round(data.counts / 1e5)), 2, "moments")
    assert fit.mixture.distance(truth) < 0.002


def test_shares_are_refused_where_the_answer_depends_on_m(exact, x64):
    truth = dice.Mixture([0.7, 0.3], [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]])
    data = exact(truth, 3)
    shares = data.replace(counts=data.counts / data.m)
    for call in [dice.fit, dice.fit_segment, lambda *x: dice.fit(*x, "moments")]:
        with pytest.raises(ValueError, match="numbers of units"):
            call(shares, 2)
    assert jax.jit(lambda x: dice.fit(x, 1))(shares).status == jm.Status.INVALID_DATA
    assert dice.fit(shares, 2, "mle").mixture.distance(truth) < 1e-4
    np.testing.assert_allclose(truth.posterior(shares), truth.posterior(data))


def test_masked_cells_are_no_rolls():
    table = np.array([[0, 1, 2], [2, 1, 1]])
    for kind in (int, float, np.uint8):
        masked = np.ma.masked_equal(table.astype(kind), 2)
        for given in (masked, list(masked)):
            assert dice.rolls(given).to_sparse().toarray().tolist() == [[1, 1], [0, 2]]
            assert dice.from_counts(given).apertures.tolist() == [1, 2]
    with pytest.raises(ValueError, match="repeats"):
        dice.from_pairs([0, 1, 2], [0, 1, 2], masked[0])


@pytest.mark.parametrize("build", [dice.rolls, dice.from_counts])
def test_a_numpy_matrix_is_a_table(build):
    table = np.array([[0, 1, 2], [2, 1, 1]])
    dense = scipy.sparse.csr_matrix(table).todense()
    assert (build(dense).to_sparse() != build(table).to_sparse()).nnz == 0


def test_k_times_the_faces_is_refused_just_past_its_limit():
    with pytest.raises(ValueError, match="k times the faces is 100,000,100"):
        dice.fit(dice.rolls([[0, 1, 2]], 10**6 + 1), 100)
