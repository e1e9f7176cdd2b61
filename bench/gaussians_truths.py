"""Random pairs of Gaussians of seven kinds, and scikit-learn's answers for their samples."""

import warnings

import numpy as np
from scipy.stats import ortho_group

from bench.harness import UnavailableError
from jaxmix import gaussians

_MOST_STEPS = 20_000

KINDS = (
    "separated",
    "overlapping",
    "equal-mean",
    "scale-only",
    "parallel-pancake",
    "10/90",
    "random-covariance",
)


def random_truth(rng, kind, d):
    """Coordinates are turned but never sheared, which would only hinder the peers' k-means."""
    weight, gap, variances = rng.uniform(0.3, 0.7), 0.0, np.ones((2, d))
    if kind == "separated":
        gap = rng.uniform(5, 8)
    elif kind == "overlapping":
        gap = rng.uniform(1.5, 2.5)
    elif kind == "equal-mean":
        variances[0, -1] = variances[1, 0] = rng.uniform(4, 9)
        variances[0, 0] = 1
    elif kind == "scale-only":
        variances[1] = 1 + rng.uniform(2, 5) / np.sqrt(d)
    elif kind == "parallel-pancake":
        gap, variances[:, 1:] = rng.uniform(3, 6), 100
    elif kind == "10/90":
        weight, gap = 0.1, rng.uniform(2.5, 3.5)
    covariances = variances[:, :, None] * np.eye(d)
    if kind == "random-covariance":
        factors = rng.normal(size=(2, d, 2 * d + 2))
        gap, covariances = rng.uniform(1, 3), factors @ factors.swapaxes(1, 2) / (2 * d + 2)
    turn = ortho_group.rvs(d, random_state=rng) if d > 1 else np.eye(1)
    means = np.outer([0, gap], turn[:, 0])
    return gaussians.Mixture([weight, 1 - weight], means, turn @ covariances @ turn.T)


def random_problem(seed, kind, d, m, replicate=0):
    """A truth and a sample of it, drawn by NumPy."""
    rng = np.random.default_rng([seed, KINDS.index(kind), d, m, replicate])
    truth = random_truth(rng, kind, d)
    x = rng.normal(size=(m, d))
    first = rng.random(m) < truth.weights[0]
    for rows, mean, covariance in zip([first, ~first], truth.means, truth.covariances, strict=True):
        x[rows] = mean + x[rows] @ np.linalg.cholesky(covariance).T
    return truth, x


def scikit_learn(x, **options):
    try:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture
    except ImportError:
        raise UnavailableError("scikit-learn is not installed") from None
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return GaussianMixture(2, random_state=0, **options).fit(x)


def as_mixture(model):
    return gaussians.Mixture(model.weights_, model.means_, model.covariances_)


def em_from_truth(truth, x, counts=1.0, tolerance=1e-4):
    """The mixture and log-likelihood that plain EM reaches, once a step gains so few nats.

    None if a component collapses onto tied values or too few points.
    """
    x, counts = np.ascontiguousarray(x.T), np.broadcast_to(counts, len(x))
    components, last = (truth.weights, truth.means, truth.covariances), -np.inf
    for _ in range(_MOST_STEPS):
        joint = []
        for weight, mean, covariance in zip(*components, strict=True):
            whitening = np.linalg.inv(np.linalg.cholesky(2 * np.pi * covariance))
            z = whitening @ (x - mean[:, None])
            joint.append(
                np.log(weight * np.diag(whitening).prod()) - np.pi * np.einsum("ij,ij->j", z, z)
            )
        rows = np.logaddexp(*joint)
        reached = components, counts @ rows
        if not reached[1] - last >= tolerance:
            break
        parts, last = [], reached[1]
        for units, own in zip(counts * np.exp(joint - rows), truth.covariances, strict=True):
            if units.sum() < len(x) + 0.5:
                return None
            mean = x @ units / units.sum()
            centred = x - mean[:, None]
            covariance = centred * units @ centred.T / units.sum()
            ratios = np.linalg.eigvals(np.linalg.solve(own, covariance)).real
            if ratios.min() < 1e-8 * max(1, 1e-4 * ratios.max()):
                return None
            parts.append((units.sum() / counts.sum(), mean, covariance))
        components = tuple(map(np.array, zip(*parts, strict=True)))
    return gaussians.Mixture(*reached[0]), reached[1]
