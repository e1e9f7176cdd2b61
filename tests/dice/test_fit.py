from functools import partial

import jax
import numpy as np
import ot
import pytest
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score

import jaxmix as jm
from jaxmix import dice

pytestmark = pytest.mark.usefixtures("optimized")

N, M = 200, 4000
two_dice = partial(dice.fit, k=2)


def random_truth(seed, k=2, n=N):
    rng = np.random.default_rng(seed)
    return dice.Mixture(
        np.arange(2 * k, k, -1) / sum(range(2 * k, k, -1)), rng.dirichlet(np.ones(n), k)
    )


def draw(seed, truth, m=M, aperture=3):
    """Faces, and the error of the frequencies within each true type."""
    rng = np.random.default_rng(seed)
    types = rng.choice(truth.k, m, p=truth.weights)
    faces, n = np.empty((m, aperture), int), truth.n_faces
    for j, die in enumerate(truth.probabilities):
        faces[types == j] = rng.choice(n, (np.sum(types == j), aperture), p=die)
    known = np.array([np.bincount(faces[types == j].ravel(), minlength=n) for j in range(truth.k)])
    errors = abs(known / known.sum(1, keepdims=True) - truth.probabilities).sum(1) / 2
    return faces, truth.weights @ errors


@pytest.mark.parametrize("method", ["regularized", "mle", "moments"])
def test_exact_data_give_back_independent_dice(exact, method):
    truth = random_truth(0, k=3, n=6)
    fit = dice.fit(exact(truth, 3), 3, method)
    assert fit.status == jm.Status.OK
    np.testing.assert_allclose(fit.mixture.weights, truth.weights, atol=1e-4)
    np.testing.assert_allclose(fit.mixture.probabilities, truth.probabilities, atol=1e-4)


@pytest.mark.parametrize("method", ["regularized", "moments"])
def test_exact_data_give_back_collinear_dice(exact, method):
    truth = dice.Mixture([0.5, 0.3, 0.2], [[0.8, 0.1, 0.1], [0.45, 0.3, 0.25], [0.1, 0.5, 0.4]])
    fit = dice.fit(exact(truth, 5), 3, method)
    np.testing.assert_allclose(fit.mixture.weights, truth.weights, atol=1e-4)
    np.testing.assert_allclose(fit.mixture.probabilities, truth.probabilities, atol=1e-4)


def test_two_dice_are_near_the_oracle():
    ratios = []
    for seed in range(8):
        truth = random_truth(seed, n=N - seed)
        faces, oracle = draw(seed, truth, M - seed)
        fit = dice.fit(dice.rolls(faces, N - seed), 2)
        assert fit.status == jm.Status.OK
        costs = cdist(fit.mixture.probabilities, truth.probabilities, "cityblock") / 2
        ratios.append(ot.emd2(fit.mixture.weights, truth.weights, costs) / oracle)
    assert stats.gmean(ratios) < 1.35


def test_other_numbers_of_units_faces_and_rolls_compile_nothing(compilations):
    for n, m, aperture in [(N, M, 3), (5, 100, 16), (3000, 2000, 7)]:
        compilations.clear()
        truth = random_truth(0, n=n)
        fit = dice.fit(dice.rolls(draw(0, truth, m, aperture)[0], n), 2)
        assert n == N or not compilations
        np.testing.assert_allclose(fit.mixture.probabilities.sum(1), 1)
        np.testing.assert_allclose(fit.mixture.weights, truth.weights, atol=0.1)


def test_order_of_rows_and_names_of_faces_do_not_matter():
    faces, _ = draw(0, random_truth(0))
    names = np.random.default_rng(0).permutation(N)
    first = dice.fit(dice.rolls(faces, N), 2).mixture
    second = dice.fit(dice.rolls(names[faces[::-1]], N), 2).mixture
    assert first.distance(dice.Mixture(second.weights, second.probabilities[:, names])) < 0.01


@pytest.mark.parametrize(("n_odd", "weight"), [(3, 0.03), (0, 0)])
def test_a_few_units_with_many_rolls_can_show_a_second_die(n_odd, weight):
    usual = np.repeat([0.16, 0.04], 5)
    dies = np.where(np.arange(100)[:, None] < n_odd, usual[None, ::-1], usual[None])
    fit = dice.fit(dice.from_counts(np.random.default_rng(1).multinomial(100, dies)), 2)
    assert fit.mixture.weights.min() == pytest.approx(weight, abs=0.005)


def test_one_die_gives_one_die_even_when_resampled():
    die = 1 / np.arange(1, N + 1)
    truth = dice.Mixture([1], [die / die.sum()])
    for seed in range(10):
        faces, oracle = draw(seed, truth)
        data = dice.rolls(faces, N)
        fit = dice.fit(data, 2)
        assert fit.status == jm.Status.FEWER_COMPONENTS
        np.testing.assert_array_equal(fit.mixture.weights, [1, 0])
        np.testing.assert_array_equal(*fit.mixture.probabilities)
        assert abs(fit.mixture.probabilities[0] - truth.probabilities[0]).sum() / 2 < 1.05 * oracle
    assert (jm.bootstrap(0, data, two_dice, n_resamples=20).status == fit.status).all()
    # Read as independent units, the same copies would be evidence of types.
    assert dice.fit(dice.rolls(np.tile(faces[:500], (8, 1)), N), 2).status == jm.Status.OK


def test_empty_units_single_rolls_and_unseen_faces():
    truth = random_truth(1, n=N - 5)
    faces, oracle = draw(1, truth)
    faces[:200], faces[200:400, 1:] = -1, -1
    data = dice.rolls(faces, N)
    mixture = dice.fit(data, 2).mixture
    padded = dice.Mixture(truth.weights, np.pad(truth.probabilities, [(0, 0), (0, 5)]))
    assert mixture.distance(padded) < 1.5 * oracle
    assert 0 < mixture.probabilities[:, -5:].min() < mixture.probabilities[:, -5:].max() < 1e-3
    np.testing.assert_allclose(mixture.posterior(data)[0], mixture.weights)


def test_one_very_long_record_does_no_harm():
    truth = random_truth(2)
    faces, _ = draw(2, truth)
    table = dice.rolls(faces, N).to_sparse().toarray()
    alone = dice.fit(dice.rolls(faces, N), 2).mixture.distance(truth)
    rng = np.random.default_rng(0)
    for die in [truth.probabilities[1], rng.dirichlet(np.full(N, 0.1)), np.eye(N)[0]]:
        data = dice.from_counts(np.vstack([table, rng.multinomial(10_000, die)]))
        assert dice.fit(data, 2).mixture.distance(truth) < 1.1 * alone


def test_a_small_clique_does_not_take_the_place_of_a_die():
    truth = random_truth(5)
    faces, _ = draw(5, truth)
    faces[:20] = N + np.arange(3)
    fit = dice.fit(dice.rolls(faces), 2)
    assert fit.diagnostics["signal"] > 0.9  # the clique has the top eigenvector
    np.testing.assert_allclose(fit.mixture.weights, truth.weights, atol=0.1)


def test_a_few_long_records_are_told_apart():
    truth = random_truth(3)
    types = np.arange(10) % 5 // 3
    table = np.random.default_rng(0).multinomial(5000, truth.probabilities[types])
    data = dice.from_counts(table)
    np.testing.assert_array_equal(dice.fit(data, 2).mixture.posterior(data).argmax(1), types)


def test_fifty_dice():
    rng = np.random.default_rng(0)
    truth = dice.Mixture(np.full(50, 0.02), rng.dirichlet(np.full(N, 0.05), 50))
    faces, oracle = draw(0, truth, m=8000, aperture=6)
    assert dice.fit(dice.rolls(faces, N), 50).mixture.distance(truth) < 1.6 * oracle


def test_a_batch_matches_single_fits_and_isolates_its_failures(x64, lowers_for_cuda):
    faces = np.stack([draw(seed, random_truth(seed))[0] for seed in range(3)])
    faces[1, :, 2] = -1
    single = dice.fit(dice.rolls(faces[0], N), 2)
    faces[2, 0, 0] = N
    fits = jax.jit(jax.vmap(lambda x: dice.fit(dice.rolls(x, N), 2)))(faces)
    assert fits.status.tolist() == [0, jm.Status.NOT_IDENTIFIED, jm.Status.INVALID_DATA]
    np.testing.assert_allclose(fits.mixture.probabilities[0], single.mixture.probabilities, 1e-6)
    assert np.isnan(fits.mixture.weights[1:]).all()
    for method in ["regularized", "mle", "moments"]:
        lowers_for_cuda(partial(dice.fit, k=3, method=method), dice.rolls(faces[:2, :20], N))


def test_bootstrap_and_simulation_agree_on_the_spread_of_aligned_weights():
    truth = dice.Mixture([0.5, 0.5], random_truth(4).probabilities)
    simulated = jm.simulate(0, truth, two_dice, m=M, aperture=3, n_replicates=40)
    errors = abs(simulated.values.probabilities - truth.probabilities[None]).sum(2) / 2
    assert errors.max() < 0.15
    data = dice.rolls(draw(4, truth)[0], N)
    result = jm.bootstrap(0, data, two_dice, n_resamples=40)
    moved = result.bootstrap_distribution.probabilities - result.estimate.probabilities[None]
    assert abs(moved).sum(2).max() / 2 < 0.15
    assert 0.6 < result.standard_error.weights[0] / simulated.values.weights[:, 0].std() < 1.6


def test_init_is_refined_and_a_cut_short_fit_says_so():
    truth = random_truth(0)
    data = dice.rolls(draw(0, truth)[0], N)
    fit = partial(dice.fit, data, 2, init=truth)
    assert fit(tolerance=1e-3, max_steps=1).status == jm.Status.NOT_CONVERGED
    assert fit(tolerance=1e-3, max_steps=200).mixture.distance(dice.fit(data, 2).mixture) < 0.01


@pytest.mark.parametrize(
    ("faces", "options", "message"),
    [
        ([[0, 1], [1, 2]], {"k": 2}, "more than 2 rolls.*fit_segment"),
        ([[0, 1, 1]], {"k": 3}, "more than the 2 dice"),
        ([[-1, -1]], {"k": 1}, "more than 0 rolls"),
        ([[0, 1, 2]], {"k": 101}, "past the limit of 100"),
        ([[0, 1, 2]], {"k": 2, "method": "em"}, "method must be one of"),
        ([[0, 1, 2]], {"k": 2, "tolerance": -1}, "tolerance must be"),
        ([[0, 1, 2]], {"k": 3, "init": random_truth(0, n=3)}, "init must be"),
        ([[0, 1, 2]], {"k": 2, "init": random_truth(0)}, "200 faces but the data have 3"),
    ],
)
def test_refusals(faces, options, message):
    with pytest.raises(ValueError, match=message):
        dice.fit(dice.rolls(faces), **options)


@pytest.mark.parametrize(
    ("name", "k", "score", "least"),
    [
        ("sms_spam", 2, adjusted_rand_score, 0.88),
        ("search_snippets", 8, normalized_mutual_info_score, 0.62),
    ],
)
def test_real_text(real_data, name, k, score, least):
    data = dice.from_pairs(*real_data(f"dice/{name}"))
    fit = dice.fit(data, k)
    labels = real_data(f"dice/{name}_labels")["label"].to_numpy()[data.units]
    assert fit.status == jm.Status.OK
    assert score(labels, fit.mixture.posterior(data).argmax(1)) >= least


def test_water_level_reaches_the_published_likelihood(real_data):
    data = dice.from_pairs(*real_data("dice/water_level_vignette"))
    fit, table = dice.fit(data, 4, "mle"), data.to_sparse().toarray()
    chances = [stats.multinomial.pmf(table, table.sum(1), p) for p in fit.mixture.probabilities]
    assert fit.log_likelihood == pytest.approx(np.log(fit.mixture.weights @ chances).sum())
    assert fit.log_likelihood >= -3094.588


def test_the_interval_of_an_unseen_face_reaches_zero():
    data = dice.rolls(np.random.default_rng(0).integers(4, size=(50, 3)), n_faces=5)
    found = jm.bootstrap(0, data, partial(dice.fit, k=1), n_resamples=19)
    assert found.confidence_interval.low.probabilities[0, 4] == 0
    assert found.estimate.probabilities[0, 4] > 0
