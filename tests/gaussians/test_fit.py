"""Maximum likelihood and the default, in few dimensions, since each one compiles."""

import jax
import numpy as np
import pytest
from scipy import stats
from sklearn.mixture import GaussianMixture

import jaxmix as jm
from jaxmix import gaussians
from jaxmix.gaussians import Mixture, cloud, fit

pytestmark = pytest.mark.usefixtures("optimized")

METHODS = ["regularized", "mle"]
ROWS = 512
APART = Mixture([0.4, 0.6], [[0, 0], [4, 2]], [[[1, 0.5], [0.5, 1]], [[2, -1], [-1, 2]]])


def draw(truth, m, seed=0):
    """A sample that is sorted by component."""
    rng = np.random.default_rng(seed)
    parts = truth.means, truth.covariances, rng.multinomial(m, truth.weights)
    return np.vstack(list(map(rng.multivariate_normal, *parts)))


def em_from(truth, x):
    return GaussianMixture(
        2,
        init_params="random_from_data",
        weights_init=truth.weights,
        means_init=truth.means,
        precisions_init=np.linalg.inv(truth.covariances),
        tol=1e-5 / len(x),
        max_iter=5000,
        reg_covar=0,
        random_state=0,
    ).fit(x)


def hard_truth(kind, d):
    first, eye = np.eye(d)[0], np.eye(d)
    weight, gap, covariances = {
        "overlapping": (0.4, 2.5, [eye, eye]),
        "equal means": (0.5, 0, [eye, eye + 8 * np.diag(first)]),
        "scale only": (0.6, 0, [eye, 4 * eye]),
        "pancakes": (0.5, 5, [100 * eye - 99 * np.diag(first)] * 2),
        "rare": (0.1, 3.5, [eye, eye]),
    }[kind]
    return Mixture([weight, 1 - weight], [0 * first, gap * first], covariances)


@pytest.mark.parametrize(
    ("name", "columns", "covariance", "reference", "digits"),
    [
        ("faithful", ["waiting"], "tied", -1034.002, 3),
        ("faithful", ["eruptions", "waiting"], "full", -1130.264, 3),
        ("hemophilia", ["ahf_activity", "ahf_antigen"], "full", 77.0305, 4),
        ("banknote", ["length", "left", "right", "bottom", "top", "diagonal"], "full", -718.396, 3),
    ],
)
def test_reference_likelihoods(real_data, name, columns, covariance, reference, digits):
    data = gaussians.points(real_data(f"gaussians/{name}").select(columns).to_numpy())
    found = fit(data, method="mle", covariance=covariance)
    assert found.status == jm.Status.OK
    assert found.log_likelihood == pytest.approx(reference, abs=10.0**-digits)


@pytest.mark.parametrize("kind", ["overlapping", "equal means", "scale only", "pancakes", "rare"])
@pytest.mark.parametrize(("d", "m"), [(1, ROWS), (2, ROWS), (3, 12_288)])
def test_mle_is_as_high_as_em_from_the_truth(kind, d, m):
    truth = hard_truth(kind, d)
    x = draw(truth, m)
    found, data = fit(gaussians.points(x), method="mle"), gaussians.points(x)
    assert found.status == jm.Status.OK
    assert found.log_likelihood > em_from(truth, x).score(x) * m - 0.02
    assert found.log_likelihood == pytest.approx(found.mixture.log_likelihood(data), rel=1e-10)
    assert fit(data).mixture.distance(truth) < 6 / np.sqrt(m)


def test_shrinkage_follows_the_data():
    def errors(truth):
        samples = [gaussians.points(draw(truth, ROWS, seed)) for seed in range(30)]
        fits = [[fit(data, method=method) for data in samples] for method in METHODS]
        share = np.median([found.diagnostics["shrinkage"] for found in fits[0]])
        return share, *(np.median([found.mixture.distance(truth) for found in row]) for row in fits)

    share, default, mle = errors(hard_truth("overlapping", 2))
    assert share == 1
    assert default < 0.8 * mle
    share, default, mle = errors(Mixture([0.5, 0.5], [0, 10], [1e-6, 1]))
    assert share < 0.01
    assert default < 1.1 * mle


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("matrix", "offset"),
    [
        (1e-8 * np.eye(2), 0),
        (1e8 * np.eye(2), 0),
        (np.diag([1e-8, -1e8]), 0),
        (np.eye(2), 1e8),
        (np.array([[3, 1], [-200, 5]]), 7),
    ],
)
def test_fits_follow_a_change_of_units(method, matrix, offset):
    x = draw(APART, ROWS)
    plain = fit(gaussians.points(x), method=method, tolerance=1e-9)
    moved = fit(gaussians.points(x @ matrix.T + offset), method=method, tolerance=1e-9)
    weights, means, covariances = jax.tree.leaves(plain.mixture)
    expected = Mixture(weights, means @ matrix.T + offset, matrix @ covariances @ matrix.T)
    assert moved.mixture.distance(expected) < 1e-4
    volume = ROWS * np.linalg.slogdet(matrix)[1]
    assert moved.log_likelihood + volume == pytest.approx(plain.log_likelihood, abs=1e-2)


def test_float32_input_is_fitted_in_float64():
    x = (draw(APART, ROWS) + 1000).astype(np.float32)
    found = fit(gaussians.points(x)).mixture
    assert found.means.dtype == np.float64
    np.testing.assert_array_equal(found.means, fit(gaussians.points(x.tolist())).mixture.means)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("d", [1, 2])
def test_counts_equal_repeated_rows(method, d):
    x, counts = draw(APART, 200)[:, :d], np.random.default_rng(0).integers(0, 5, 200)
    weighted = fit(gaussians.points(x, counts), method=method)
    repeated = fit(gaussians.points(np.repeat(x, counts, axis=0)), method=method)
    assert weighted.mixture.distance(repeated.mixture) < 1e-8
    assert weighted.log_likelihood == pytest.approx(repeated.log_likelihood)


@pytest.mark.parametrize("method", METHODS)
def test_ties_and_tiny_clusters_keep_the_likelihood_finite(method):
    rng = np.random.default_rng(0)
    line, plane = rng.normal(size=300), rng.normal(size=(300, 2))
    for x in [
        line.round(),
        line > 0,
        line.clip(0),
        np.append(line, [5, 5]),
        np.vstack([plane, [[5, 5], [5, 5.1]]]),
        np.column_stack([line > 0, plane[:, 0]]),
    ]:
        data = gaussians.points(x)
        found = fit(data, method=method, floor=1e-8)
        assert found.status == jm.Status.OK
        assert found.log_likelihood == pytest.approx(found.mixture.log_likelihood(data), rel=1e-6)
        relative = np.linalg.solve(np.atleast_2d(np.cov(x.T)), found.mixture.covariances)
        assert np.linalg.eigvals(relative).real.min() >= 0.99e-8


@pytest.mark.parametrize("wild", [[50], [-50], [50, 1e6], [50, 50, 60]])
@pytest.mark.parametrize(("d", "gap"), [(1, 3), (1, 20), (2, 4)])
def test_wild_points_do_not_cost_the_default_its_components(wild, d, gap):
    x = draw(Mixture([0.4, 0.6], [np.zeros(d), gap * np.eye(d)[0]], [np.eye(d)] * 2), 500)
    found = fit(gaussians.points(np.vstack([x, np.outer(wild, np.ones(d))])))
    assert found.diagnostics["outliers"] == len(wild)
    assert found.mixture.distance(fit(gaussians.points(x)).mixture) < 0.01


def test_a_wild_first_row_in_few_points_is_set_aside():
    x = draw(Mixture([0.4, 0.6], [0, 6], [1, 1]), 30)
    for wild in (60, 1e12):
        found = fit(gaussians.points(np.append(wild, x)))
        assert found.mixture.distance(fit(gaussians.points(x)).mixture) < 1e-3


def test_a_very_narrow_component_keeps_its_width():
    truth = Mixture([0.4, 0.6], [0, 0], [1e-8, 1])
    assert fit(gaussians.points(draw(truth, ROWS))).mixture.distance(truth) < 0.1


def test_the_floor_is_reported_where_it_binds():
    samples = gaussians.points([0, 1], [1e9, 3e9]), gaussians.points(draw(APART, ROWS))
    assert [fit(data).diagnostics["on_floor"] for data in samples] == [True, False]
    assert fit(samples[0]).status == jm.Status.OK


def test_a_small_far_cluster_is_a_component():
    truth = Mixture([0.98, 0.02], [0, 50], [1, 1])
    found = fit(gaussians.points(draw(truth, ROWS)))
    assert found.diagnostics["outliers"] == 0
    assert found.mixture.weights[1] == pytest.approx(np.mean(draw(truth, ROWS) > 25))
    np.testing.assert_allclose(found.mixture.means, truth.means, atol=1)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda x: 0 * x + 0.1, "column 1 of x is constant"),
        (lambda x: 3 * x + 1, "column 1 of x is a linear"),
    ],
)
def test_a_dependent_column_is_named(second, message):
    x = draw(APART, ROWS)[:, 0]
    with pytest.raises(ValueError, match=message):
        fit(gaussians.points(np.column_stack([x, second(x)])))


def test_too_few_points_are_refused():
    with pytest.raises(ValueError, match="needs at least 4 points, but the data have 3"):
        fit(gaussians.points(np.eye(3, 2)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 3}, "past the limit of 2"),
        ({"method": "em"}, "method must be one of"),
        ({"covariance": "diag"}, "covariance must be one of"),
        ({"tolerance": 0}, "tolerance must be positive"),
        ({"floor": 0}, "floor must lie"),
        ({"max_steps": 0}, "max_steps must be an integer"),
        ({"init": [0, 1]}, "init must be a gaussians.Mixture"),
        ({"init": APART}, "dimension 2, but data has 1"),
        ({"init": APART, "method": "moments"}, "takes no init"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(gaussians.points([1, 2, 4, 8]), **options)


@pytest.mark.parametrize("stored", [True, False])
def test_one_gaussian_is_the_mean_and_covariance(monkeypatch, stored):
    if not stored:  # as for data too large to copy
        monkeypatch.setattr(cloud, "_STORE_UP_TO", 0)
    x = draw(APART, 3000 if stored else 20_000)
    found = fit(gaussians.points(x), k=1)
    law = stats.multivariate_normal(x.mean(0), np.cov(x.T, bias=True))
    np.testing.assert_allclose(found.mixture.covariances[0], law.cov)
    assert found.log_likelihood == pytest.approx(law.logpdf(x).sum())


def test_init_picks_the_peak():
    x = np.random.default_rng(0).normal(size=450) + np.repeat([-8, 0, 8], 150)
    for middle in (-4, 4):
        init = Mixture([2 / 3, 1 / 3], [middle, -2 * middle], [17, 1])
        found = fit(gaussians.points(x), method="mle", init=init)
        assert found.log_likelihood == pytest.approx(
            em_from(init, x[:, None]).score(x[:, None]) * 450, abs=1e-3
        )


def test_too_few_steps_are_reported():
    data = gaussians.points(draw(hard_truth("overlapping", 2), ROWS))
    assert fit(data, max_steps=2, tolerance=1e-12).status == jm.Status.NOT_CONVERGED


def test_options_and_other_sizes_compile_nothing_new(compilations):
    samples = [draw(APART, m) for m in (1000, 17, 300)]
    samples += [draw(hard_truth("rare", 3), m) for m in (16_000, 1100, 5000)]
    for x in samples[::3]:
        fit(gaussians.points(x))
    compilations.clear()
    for x in samples:
        found = fit(gaussians.points(x), method="mle", covariance="tied", tolerance=1e-6)
        assert found.status == jm.Status.OK
    assert not compilations


@pytest.mark.parametrize("at_once", [1, 3, 8])
def test_blocks_hold_every_row_once_however_many_are_read_at_once(x64, monkeypatch, at_once):
    monkeypatch.setattr(cloud, "block_size", lambda _: at_once)
    x = np.arange(4500.0)

    @jax.jit
    def read(data):
        blocks = cloud.Cloud.of(data)
        return blocks.map(lambda z, _: z[0]), blocks.counts, blocks._replace(used=2).totals()

    z, counts, sample = jax.device_get(read(gaussians.points(x).padded_to(8192)))
    np.testing.assert_array_equal(np.sort(z[counts > 0]), x)
    assert not counts[5:].any()
    assert sample[0].tolist() == [counts[:2].sum(), z[:2].sum()]
    assert sample[0, 1] / sample[0, 0] == pytest.approx(x.mean(), rel=0.01)


def test_a_batch_under_vmap_isolates_its_bad_members(x64):
    x = np.stack([draw(APART, ROWS, seed) for seed in range(40)])
    x[1, 5, 0], x[2, :, 1] = np.nan, 3.0
    x[3, :20] *= 100
    counts = np.ones(x.shape[:2])
    counts[4] /= ROWS
    found = jax.device_get(jax.jit(jax.vmap(lambda *xs: fit(gaussians.points(*xs))))(x, counts))
    invalid, unanswered = jm.Status.INVALID_DATA, jm.Status.NOT_IDENTIFIED
    assert found.status.tolist() == [0, invalid, unanswered, 0, invalid, *[0] * 35]
    assert np.isnan(found.mixture.means[1:3]).all()
    for i in (0, 3, 39):
        np.testing.assert_allclose(
            found.mixture.means[i], fit(gaussians.points(x[i])).mixture.means, atol=1e-6
        )


def test_bootstrap_errors_match_theory_for_separate_components():
    x = draw(Mixture([0.3, 0.7], [0, 20], [1, 4]), ROWS)
    result = jm.bootstrap(0, gaussians.points(x), fit, n_resamples=1000)
    groups, weight = [x[x < 8], x[x > 8]], np.mean(x < 8)
    assert np.all(result.status == jm.Status.OK)
    errors = result.standard_error
    np.testing.assert_allclose(errors.means.ravel(), list(map(stats.sem, groups)), rtol=0.1)
    np.testing.assert_allclose(errors.weights, np.sqrt(weight * (1 - weight) / ROWS), rtol=0.1)


@pytest.mark.parametrize("shape", [(40, 64, 1), (2, 5000, 3)])
def test_fit_lowers_for_cuda(lowers_for_cuda, shape):
    lowers_for_cuda(lambda x: fit(gaussians.points(x)), np.ones(shape))


@pytest.mark.parametrize("method", ["regularized", "mle"])
def test_many_exact_zeros_are_a_component(method):
    rest = np.random.default_rng(0).normal(5, 1, 100)
    found = fit(gaussians.points(np.append(np.zeros(100), rest)), method=method).mixture
    np.testing.assert_allclose(found.covariances.ravel(), [0, rest.var()], atol=1e-4)
