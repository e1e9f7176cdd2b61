"""Two Gaussians, against EM from the truth in NumPy.

Where that EM collapses onto a few points there is no answer to compare with, and no figure.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy.stats import ortho_group

from bench.gaussians_truths import em_from_truth
from bench.worlds import designs
from bench.worlds.designs import log_uniform
from bench.worlds.judge import Target, Verdict
from jaxmix import Status, gaussians

SHORTFALL = "nats by which mle is below EM from the truth"
ERROR = "the default's error over that of EM from the truth"
VISIBLE_ERROR = "the same, where BIC prefers that EM's answer to one Gaussian"
TARGETS = [Target(SHORTFALL, 0.5, 0.99), Target(ERROR, 3, 0.99), Target(VISIBLE_ERROR, 3, 0.99)]

DIMENSIONS = (1, 1, 2, 2, 5)  # few, since each compiles
_TOLERANCE = 1e-6  # EM creeps along ridges, and stopping it early would leave it near the truth
_MOST_ROWS = 12_000


class World(NamedTuple):
    truth: gaussians.Mixture
    x: np.ndarray
    counts: np.ndarray
    remark: str = ""
    wild: np.ndarray | None = None
    """More points, which EM from the truth is spared when its error is measured."""
    init: gaussians.Mixture | None = None
    gaussian: bool = True
    """If not, the components have no true covariance to recover, and only the rest is judged."""


def _size(rng, counted=2):
    """d and m. Samples with too many rows come as counts on a grid, up to d = `counted`."""
    d = int(rng.choice(DIMENSIONS))
    most = 10**7 if d <= counted and rng.random() < 0.4 else _MOST_ROWS
    return d, designs.units(rng, most, least=20 * d)


def _minority(rng, d, m):
    """The lighter weight, down to 1% where that leaves it points enough for a covariance."""
    return max(designs.weights(rng, 2).min(), 3 * (d + 1) / m)


def _truth(rng, weight, gap, deviations):
    """A standard Gaussian and another `gap` away, with these deviations along random axes."""
    d = len(deviations)
    turn, frame = (ortho_group.rvs(d, random_state=rng) if d > 1 else np.eye(1) for _ in range(2))
    frame = frame * log_uniform(rng, 0.3, 3, d) * log_uniform(rng, 1e-3, 1e3)
    factors = np.stack([frame, frame @ turn * deviations])
    means = np.outer([0, gap], frame[:, 0]) + frame @ rng.normal(0, 10, d)
    return gaussians.Mixture([1 - weight, weight], means, factors @ factors.mT)


def _draw(rng, truth, m, noise=None):
    d, rows, counts = truth.dimension, [], []
    sizes = np.maximum(rng.multinomial(m, truth.weights), d + 2)
    for size, mean, covariance in zip(sizes, truth.means, truth.covariances, strict=True):
        if m > _MOST_ROWS:
            steps = np.linspace(-6, 6, 1001 if d == 1 else 61)
            z = np.stack(np.meshgrid(*[steps] * d), -1).reshape(-1, d)
            density = np.exp(-np.sum(z**2, 1) / 2)
            counts.append(rng.multinomial(size, density / density.sum()))
        else:
            z = (noise or rng.standard_normal)((size, d))
            counts.append(np.ones(size))
        rows.append(mean + z @ np.linalg.cholesky(covariance).T)
    x, counts = np.vstack(rows), np.concatenate(counts)
    order = rng.permutation(np.flatnonzero(counts))
    return x[order], counts[order]


def _pair(rng, gaps, deviations, counted=2, noise=None):
    d, m = _size(rng, counted)
    gap, scales = log_uniform(rng, *gaps), log_uniform(rng, *deviations, d)
    truth = _truth(rng, _minority(rng, d, m), gap, scales)
    remark = f"gap {gap:.3g}, deviations {scales.min():.2g} to {scales.max():.2g}"
    return World(truth, *_draw(rng, truth, m, noise), remark)


def separated(rng):
    return _pair(rng, (4, 30), (0.5, 2))


def overlapping(rng):
    return _pair(rng, (1.5, 4), (0.7, 1.4))


def equal_covariances(rng):
    return _pair(rng, (2, 8), (1, 1))


def unequal_covariances(rng):
    return _pair(rng, (0.1, 4), (0.3, 3))


def nested(rng):
    """A wide minority around the majority, which is no contamination."""
    return _pair(rng, (0.1, 2), (2, 30))


def _tight(rng, thin):
    d, m = _size(rng, counted=1)  # a plane's grid is coarser than these components
    gap, width = rng.uniform(0, 2.5), log_uniform(rng, 0.003, 0.3)
    scales = np.where(np.arange(d) < thin(d), width, 1.0)
    weight = max(log_uniform(rng, 0.01, 0.3), 3 * (d + 1) / m)
    truth = _truth(rng, weight, gap, scales)
    return World(truth, *_draw(rng, truth, m), f"gap {gap:.2g}, width {width:.2g} in {thin(d)}")


def tight(rng):
    return _tight(rng, lambda d: d)


def thin(rng):
    """Tight in some directions only."""
    share = rng.random()
    return _tight(rng, lambda d: 1 + int(share * (d - 1)))


def wild_points(rng):
    """From one point to a fifth of the data, 20 or more deviations from two clear groups."""
    d, m = _size(rng, counted=0)
    m, gap = max(m, 100 * d), log_uniform(rng, 4, 30)
    truth = _truth(rng, rng.uniform(0.2, 0.5), gap, log_uniform(rng, 0.7, 1.4, d))
    n, farthest = int(log_uniform(rng, 1, m / 4)), rng.choice([300, 300, 1e4, 1e9])
    spread = rng.choice(["evenly", "over all scales"])
    lengths = (rng.uniform if spread == "evenly" else functools.partial(log_uniform, rng))(
        20 + gap, farthest, (n, 1)
    )
    side, ways = rng.choice(["all round", "on one side", "along axes"]), rng.normal(size=(n, d))
    if side == "along axes":
        ways = np.sign(ways) * np.eye(d)[rng.integers(d, size=n)]
    ways = abs(ways) if side == "on one side" else ways
    offsets = lengths * ways / np.linalg.norm(ways, axis=1, keepdims=True)
    wild = truth.means[0] + offsets @ np.linalg.cholesky(truth.covariances[0]).T
    remark = f"gap {gap:.3g}, {n} wild points {side}, {spread} to {farthest:g}"
    return World(truth, *_draw(rng, truth, m), remark, wild)


def far_cluster(rng):
    d, m = _size(rng)
    m, gap = max(m, 100 * d), log_uniform(rng, 10, 1000)
    units = log_uniform(rng, d + 3, 10 * (d + 3))
    truth = _truth(rng, min(units / m, 0.2), gap, log_uniform(rng, 0.5, 2, d))
    return World(truth, *_draw(rng, truth, m), f"gap {gap:.3g}")


def huge_scales(rng):
    if rng.random() < 0.5:
        return _pair(rng, (1e3, 1e11), (0.5, 2))
    d, m = _size(rng)
    gap, width = rng.uniform(0, 4), log_uniform(rng, 1e-9, 1e-3)
    truth = _truth(rng, rng.uniform(0.2, 0.8), gap, np.full(d, width))
    return World(truth, *_draw(rng, truth, m), f"gap {gap:.2g}, width {width:.2g}")


def heavy_tails(rng):
    freedom = log_uniform(rng, 3, 30)

    def student(shape):
        return rng.normal(size=shape) / np.sqrt(rng.chisquare(freedom, (shape[0], 1)) / freedom)

    world = _pair(rng, (4, 30), (0.5, 2), counted=0, noise=student)
    return world._replace(remark=f"{world.remark}, t of {freedom:.2g} degrees", gaussian=False)


def rounded(rng):
    """To as much as the least deviation of a component."""
    world = _pair(rng, (2, 10), (0.4, 2), counted=0)
    share = log_uniform(rng, 0.05, 1)
    step = share * np.sqrt(np.linalg.eigvalsh(world.truth.covariances).min())
    x = np.round(world.x / step) * step
    return world._replace(x=x, remark=f"{world.remark}, rounded to {share:.2g} deviations")


def degenerate_init(rng):
    d, m = int(rng.choice([1, 2])), designs.units(rng, 1000, least=100)
    truth = _truth(rng, rng.uniform(0.2, 0.5), rng.uniform(4, 10), log_uniform(rng, 0.7, 1.4, d))
    (near, far), kind = truth.means, rng.choice(["no weight", "far mean", "twins", "no spread"])
    init = {
        "no weight": truth.replace(weights=np.array([1.0, 0.0])),
        "far mean": truth.replace(means=np.stack([near, near + rng.uniform(4, 99) * (far - near)])),
        "twins": truth.take(np.zeros(2, int)).replace(weights=truth.weights),
        "no spread": truth.replace(covariances=truth.covariances * [[[1]], [[1e-12]]]),
    }[kind]
    return World(truth, *_draw(rng, truth, m), kind, init=init)


def _error(mixture, world):
    truth = world.truth
    if not world.gaussian:
        mixture = mixture.align(truth).replace(covariances=truth.covariances)
    return mixture.distance(truth)


def _stands_out(world, log_likelihood):
    d, m = world.truth.dimension, world.counts.sum()
    centred = world.x - world.counts @ world.x / m
    scales = np.linalg.svd(centred * np.sqrt(world.counts / m)[:, None], compute_uv=False)
    one = -m * np.sum(np.log(scales * np.sqrt(2 * np.pi * np.e)))
    return log_likelihood - one > (d + 1) * (d + 2) / 4 * np.log(m)


def judge(build, rng):
    world = build(rng)
    truth, x, counts = world[:3]
    figures, design = {}, f"d={truth.dimension}, m={counts.sum():,.0f}, "
    design += f"weight {truth.weights[1]:.2g}, {world.remark}"
    ideal = highest = em_from_truth(truth, x, counts, _TOLERANCE)
    if world.wild is not None:
        x, counts = np.vstack([x, world.wild]), np.append(counts, np.ones(len(world.wild)))
        highest = em_from_truth(truth, x, counts, _TOLERANCE)

    def fitted(method):
        fit = gaussians.fit(gaussians.points(x, counts), method=method, init=world.init)
        return fit if fit.status == Status.OK else None

    if highest:
        fit = fitted("mle")
        figures[SHORTFALL] = highest[1] - fit.log_likelihood if fit else np.nan
    if ideal:
        fit = fitted("regularized")
        figures[ERROR] = _error(fit.mixture, world) / _error(ideal[0], world) if fit else np.nan
        if _stands_out(world, ideal[1]):
            figures[VISIBLE_ERROR] = figures[ERROR]
    return Verdict(design, figures)


_REGULAR = separated, overlapping, equal_covariances, unequal_covariances, nested, far_cluster
_AWKWARD = tight, thin, wild_points, huge_scales, heavy_tails, rounded, degenerate_init
STRATA = {
    build.__name__.replace("_", "-"): functools.partial(judge, build)
    for build in _REGULAR + _AWKWARD
}
