"""Random pairs of Gaussians of seven kinds, and scikit-learn's answers for their samples."""

import warnings

import numpy as np
from scipy.stats import ortho_group

from bench.harness import UnavailableError
from jaxmix import gaussians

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


def em_from_truth(truth, x):
    """The log-likelihood that plain EM reaches, once a step gains less than 1e-4 nats."""
    x = np.ascontiguousarray(x.T)
    components, last = (
        list(zip(truth.weights, truth.means, truth.covariances, strict=True)),
        -np.inf,
    )
    while True:
        joint = []
        for weight, mean, covariance in components:
            whitening = np.linalg.inv(np.linalg.cholesky(2 * np.pi * covariance))
            z = whitening @ (x - mean[:, None])
            joint.append(
                np.log(weight * np.linalg.det(whitening)) - np.pi * np.einsum("ij,ij->j", z, z)
            )
        rows = np.logaddexp(*joint)
        if not rows.sum() - last >= 1e-4:
            return rows.sum()
        components, last = [], rows.sum()
        for chance in np.exp(joint - rows):
            mean = x @ chance / chance.sum()
            centred = x - mean[:, None]
            components.append((chance.mean(), mean, centred * chance @ centred.T / chance.sum()))
