import jax
import numpy as np
import ot
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

from jaxmix import coins, dice

SMALL = dice.Mixture([0.3, 0.7], [[0.7, 0.3, 0, 0], [0.1, 0.2, 0.7, 0]])


def random_mixture(rng, k, n):
    return dice.Mixture(rng.dirichlet(np.ones(k)), rng.dirichlet(np.full(n, 0.5), k))


def joint(mixture, table):
    chances = [stats.multinomial.pmf(table, table.sum(1), die) for die in mixture.probabilities]
    return np.transpose(chances) * mixture.weights[None]


@pytest.mark.parametrize("longest", [3, 300])
def test_likelihood_and_posterior_match_scipy(longest):
    rng = np.random.default_rng(0)
    mixture = random_mixture(rng, 3, 6)
    table = rng.multinomial([0, 1, 2, 3, 3, longest], mixture.probabilities[0])
    data, exact = dice.from_counts(table, counts=np.arange(6)), joint(mixture, table)
    assert mixture.log_likelihood(data) == pytest.approx(np.arange(6) @ np.log(exact.sum(1)))
    np.testing.assert_allclose(mixture.posterior(data), exact / exact.sum(1)[:, None], atol=1e-12)


def test_an_impossible_unit_keeps_the_weights():
    data = dice.rolls([[3, 0], [2, 0]])
    np.testing.assert_allclose(SMALL.posterior(data), [[0.3, 0.7], [0, 1]])
    assert SMALL.log_likelihood(data) == -np.inf


def test_distance_matches_pot_and_align_undoes_a_shuffle():
    rng = np.random.default_rng(1)
    a, b = random_mixture(rng, 6, 40), random_mixture(rng, 9, 40)
    cost = cdist(a.probabilities, b.probabilities, "cityblock") / 2
    assert a.distance(b) == pytest.approx(ot.emd2(a.weights, b.weights, cost), abs=1e-12)
    order = rng.permutation(6)
    shuffled = dice.Mixture(a.weights[order], a.probabilities[order])
    np.testing.assert_allclose(shuffled.align(a).probabilities, a.probabilities)


def assert_drawn_from(mixture, table):
    outcomes, seen = np.unique(table, axis=0, return_counts=True)
    expected = len(table) * joint(mixture, outcomes).sum(1)
    assert expected.sum() == pytest.approx(len(table))
    assert stats.chisquare(seen, expected, sum_check=False).pvalue > 1e-3


@pytest.mark.parametrize("aperture", [3, {0: 0.1, 3: 0.899, 500: 0.001}])
def test_samples_have_the_exact_distribution(aperture):
    data = SMALL.sample(0, 20_000, aperture)
    assert data.n_rows == data.m == 20_000
    assert data.faces.size < 2 * data.apertures.sum()
    again = SMALL.sample_like(1, data)
    np.testing.assert_array_equal(again.apertures, data.apertures)
    for drawn in (data, again):
        table = drawn.to_sparse().toarray()
        assert np.count_nonzero(drawn.repeats) == np.count_nonzero(table)
        assert_drawn_from(SMALL, table[drawn.apertures == 3])
    if aperture != 3:
        assert np.unique(data.apertures, return_counts=True)[1].tolist() == [2000, 17_980, 20]


def test_sample_like_draws_a_unit_for_each_count():
    drawn = SMALL.sample_like(0, dice.rolls([[0, 1, 1], [2, -1, -1]], 4, counts=[30, 5]))
    np.testing.assert_array_equal(drawn.apertures, [3] * 30 + [1] * 5)


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_predict_matches_the_full_table(exclude_seen):
    rng = np.random.default_rng(2)
    mixture = random_mixture(rng, 4, 300)
    table = rng.multinomial([*[0, 1, 2, 5] * 150, 50, 5000], mixture.probabilities[1])
    table[-1, 2:] += 1  # leaves at most two faces unseen
    data = dice.from_counts(table)
    full = mixture.posterior(data) @ mixture.probabilities * ~(exclude_seen & (table > 0))
    faces, chances = mixture.predict(data, 7, exclude_seen)
    np.testing.assert_allclose(chances, -np.sort(-full)[:, :7])
    np.testing.assert_array_equal(faces, np.where(chances > 0, np.argsort(-full)[:, :7], -1))


def test_a_segment_behaves_as_the_mixture_of_its_dice():
    positions = coins.Mixture([0.2, 0.5, 0.3], [0, 0.4, 1])
    segment = dice.Segment([[0.6, 0.3, 0.1], [0.1, 0.4, 0.5]], positions)
    mixture = dice.Mixture(positions.weights, [[0.6, 0.3, 0.1], [0.4, 0.34, 0.26], [0.1, 0.4, 0.5]])
    data = segment.sample(0, 20_000, 3)
    table = data.to_sparse().toarray()
    assert_drawn_from(mixture, table)
    assert segment.distance(mixture) == pytest.approx(0, abs=1e-12)
    assert segment.log_likelihood(data) == pytest.approx(np.log(joint(mixture, table).sum(1)).sum())
    np.testing.assert_allclose(segment.predict(data, 1)[1], mixture.predict(data, 1)[1])
    heads = np.bincount(table[:, 1:].sum(1).astype(int))
    np.testing.assert_array_equal(segment.to_coins(data).counts, heads)
    backwards = dice.Segment(segment.ends[::-1], coins.Mixture([0.3, 0.5, 0.2], [0, 0.6, 1]))
    np.testing.assert_allclose(backwards.align(segment).probabilities, mixture.probabilities)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dice.Mixture([0.5, 0.5], [[1, 0]]), "a row for each component"),
        (lambda: dice.Mixture([0.5, 0.5], [[1, 0], [1, 1]]), "must sum to 1, but row 1"),
        (lambda: dice.Segment([[1, 0]], coins.Mixture([1], [0])), "two dice"),
        (lambda: SMALL.posterior(dice.rolls([[0, 1]])), "4 faces but the data have 2"),
        (lambda: SMALL.predict(dice.rolls([[3]]), 5), "top is 5"),
        (lambda: SMALL.sample(0, 10), "aperture must be given"),
        (lambda: SMALL.sample(0, 10**6, 10**6), "number of rolls .* past the limit"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_methods_lower_for_cuda(lowers_for_cuda):
    def methods(seed):
        data = SMALL.sample(seed, 20, {2: 0.9, 90: 0.1})
        again = SMALL.sample_like(seed, data.resample(seed))
        return SMALL.predict(again, 2), SMALL.log_likelihood(data), SMALL.distance(SMALL)

    lowers_for_cuda(methods, jax.numpy.arange(2))
