"""Dice: both fits against EM from the truth, and the level and power of the test of a line."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
import ot
from scipy.optimize import least_squares
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from scipy.special import gammaln, logsumexp, softmax

import jaxmix as jm
from bench.worlds import designs
from bench.worlds.judge import Target, Verdict
from jaxmix import dice

TARGETS = [
    Target("nats that mle is short", 0.5, 0.99),
    Target("default's error over EM's", 3, 0.99),
    Target("one die is split", 0, 0.99),
    Target("a line is rejected", 0, 0.99),
    Target("a fit far off the truth is OK", 0, 0.99),
]

_KS = (2, 3, 5)  # each compiles anew
_MOST_ROWS = 3000
_MOST_ENTRIES = 30_000


class World(NamedTuple):
    """The population is `atoms` in the `shares`. EM starts from `weights` and `centres`."""

    weights: np.ndarray
    centres: np.ndarray
    shares: np.ndarray
    atoms: np.ndarray


def _faces(rng, least=3, most=60):
    return int(designs.log_uniform(rng, least, most + 1))


def _dice(rng, k, n, zipf=0.0):
    """From about 2% apart to all but disjoint."""
    tilts = designs.log_uniform(rng, 0.04, 3) * rng.normal(size=(k, n))
    return softmax(tilts - zipf * np.log(np.arange(1, n + 1)), axis=1)


def _exact(rng, k, n, zipf=0.0):
    weights, centres = designs.weights(rng, k), _dice(rng, k, n, zipf)
    return World(weights, centres, weights, centres)


def _distinct(rng, k, n):
    """Dice that are easy to tell apart, in weights that fall off fast."""
    weights = np.geomspace(1, designs.log_uniform(rng, 0.015, 0.2), k)
    weights, centres = weights / weights.sum(), rng.dirichlet(np.full(n, rng.choice([1, 3, 10])), k)
    return World(weights, centres, weights, centres)


def _smooth(rng, k, n):
    """Each type is a cloud of dice, up to as wide as the gaps between types."""
    weights, centres, *_ = _exact(rng, k, n)
    logs = np.log(centres)
    noise = rng.uniform(0.1, 1) * logs.std(0).mean() * rng.normal(size=(k, 40, n))
    atoms = softmax(logs[:, None] + noise, axis=2)
    return World(weights, atoms.mean(1), np.repeat(weights / 40, 40), atoms.reshape(-1, n))


def _contaminated(rng, k, n):
    weights, centres, *_ = _exact(rng, k, n)
    share, count = designs.log_uniform(rng, 0.002, 0.1), rng.choice([1, 30])
    strays = rng.dirichlet(np.full(n, rng.choice([0.2, 1.0])), count)
    shares = np.append((1 - share) * weights, np.full(count, share / count))
    return World(weights, centres, shares, np.vstack([centres, strays]))


def _roll(rng, world, kind, least, most=2000, by_type=False):
    """A table of units by faces."""
    n = world.atoms.shape[1]
    m = designs.units(rng, _MOST_ROWS)
    types = rng.choice(len(world.shares), m, p=world.shares)
    rolls = designs.apertures(rng, kind, m, least, most if rng.random() < 0.7 else min(10, most))
    if by_type:
        rolls = np.ceil(rolls * designs.log_uniform(rng, 1, 10, len(world.shares))[types])
    kept = np.cumsum(np.minimum(rolls, n)) <= _MOST_ENTRIES
    table = rng.multinomial(rolls[kept].astype(int), world.atoms[types[kept]])
    return table, np.ones(len(table))


def _tally(rng, world, least):
    """Up to 10^7 units, as the count of each outcome."""
    n, aperture = world.atoms.shape[1], rng.integers(least, 10)
    outcomes = itertools.combinations_with_replacement(range(n), aperture)
    table = np.array([np.bincount(faces, minlength=n) for faces in outcomes])
    chances = np.exp(table @ np.log(world.atoms + 1e-300).T + _orderings(table)[:, None])
    counts = rng.multinomial(designs.units(rng, least=1000), chances @ world.shares * (1 - 1e-12))
    return table[counts > 0], counts[counts > 0] * 1.0


def _orderings(table):
    return gammaln(table.sum(1) + 1) - gammaln(table + 1).sum(1)


def _data(table, counts):
    """A long row with no units puts most data of unequal or long records in one compiled shape."""
    if table.sum(1).max() > 16 or np.ptp(table.sum(1)):
        table, counts = np.vstack([table, 256 * np.eye(table.shape[1])[0]]), np.append(counts, 0)
    return dice.from_counts(table, counts=counts)


def em(table, counts, weights, centres, most=1500):
    """The weights, dice and log-likelihood where EM ends, sped up by squared extrapolation."""
    matrix = csr_array(table * 1.0) if table.shape[1] > 60 else table * 1.0

    def step(x):
        joint = matrix @ np.log(x[:, 1:].T + 1e-300) + np.log(x[:, 0] + 1e-300)
        top = joint.max(1, keepdims=True)
        types = np.exp(joint - top)
        mixed = types.sum(1, keepdims=True)
        types *= counts[:, None] / mixed
        rolls = (matrix.T @ types).T + 1e-300
        new = np.column_stack([types.sum(0) / counts.sum(), rolls / rolls.sum(1, keepdims=True)])
        return new, counts @ (top + np.log(mixed))[:, 0]

    x, value = np.column_stack([weights, centres]), -np.inf
    for _ in range(most):
        (first, at_x), before = step(x), value
        second, value = step(first)
        r, v = first - x, second - 2 * first + x
        length = max(np.linalg.norm(r) / (np.linalg.norm(v) + 1e-300), 1.0)
        while length > 1.01 and not ((leap := x + 2 * length * r + length**2 * v) >= 0).all():
            length = (length + 1) / 2
        x = second
        if length > 1.01:
            leap[:, 1:] /= leap[:, 1:].sum(1, keepdims=True)
            leap[:, 0] /= leap[:, 0].sum()
            landed, at_leap = step(leap)
            x = landed if at_leap >= value else second
        if max(value - before, value - at_x) < 1e-6:
            break
    if counts.max() > 1:
        x = _polished(table, counts, x)
    return x[:, 0], x[:, 1:], _log_likelihood(table, counts, x[:, 0], x[:, 1:])


def _polished(table, counts, x):
    """With millions of units EM all but stands still, so least squares finds where it would end."""

    def chances(roots):
        squares = roots.reshape(x.shape) ** 2 + 1e-300
        return squares[:, 0] / squares[:, 0].sum(), squares[:, 1:] / squares[:, 1:].sum(1)[:, None]

    def residuals(roots):
        """Their squares sum to the deviance, but for the outcomes that were never seen."""
        weights, centres = chances(roots)
        expected = np.exp(table @ np.log(centres.T) + orderings[:, None]) @ weights * counts.sum()
        deviance = counts * np.log(counts / (expected + 1e-300)) + expected - counts
        seen = np.sign(expected - counts) * np.sqrt(2 * np.maximum(deviance, 0))
        return np.append(seen, np.sqrt(2 * max(counts.sum() - expected.sum(), 0) + 1))

    orderings = _orderings(table)
    return np.column_stack(chances(least_squares(residuals, np.sqrt(x).ravel(), max_nfev=200).x))


def _log_likelihood(table, counts, weights, centres):
    joint = table @ np.log(centres.T + 1e-300) + np.log(weights + 1e-300)
    return counts @ (logsumexp(joint, axis=1) + _orderings(table))


def _error(world, weights, centres):
    return ot.emd2(weights.copy(), world.shares, cdist(centres, world.atoms, "cityblock") / 2)


def _design(world, table, counts):
    rolls, gaps = table.sum(1), cdist(world.centres, world.centres, "cityblock") / 2
    return (
        f"weights {world.weights[:5].round(2)}, {table.shape[1]} faces, up to {gaps.max():.2f} "
        f"apart, m={counts.sum():.0f}, rolls {rolls.min()}/{np.median(rolls):.0f}/{rolls.max()}"
    )


def draw(rng, model=_exact, kind=None, *, k=None, most=2000, rare=False, sets=False, by_type=False):
    """A world, a table of units by faces, and the count of each row."""
    k, kind = k or rng.choice(_KS), kind or rng.choice(designs.APERTURES)
    if kind == "tallied":
        world = model(rng, k, rng.integers(min(k, 4), 6))
        return world, *_tally(rng, world, 3 if world.atoms.shape[1] > k else 2 * k - 1)
    if rare:
        world = model(rng, k, _faces(rng, 50, 1000), rng.uniform(0, 1.5))
        return world, *_roll(rng, world, kind, 3, 100)
    world = model(rng, k, _faces(rng, 8, 200) if sets else _faces(rng, max(k, 3)))
    most = world.atoms.shape[1] if sets else most
    table, counts = _roll(rng, world, kind, 5 if sets else 3, most, by_type)
    table = np.minimum(table, 1) if sets else table
    if table.sum(1).max() < 3:  # no fit could answer
        return draw(rng, model, kind, sets=sets, k=k)
    return world, table, counts


def fits(rng, **design):
    world, table, counts = draw(rng, **design)
    data, k = _data(table, counts), len(world.weights)
    *ended, value = em(table, counts, world.weights, world.centres)
    default, best = dice.fit(data, k), dice.fit(data, k, "mle").mixture
    error = _error(world, default.mixture.weights, default.mixture.probabilities)
    found = _log_likelihood(table, counts, best.weights, best.probabilities)
    figures = {
        "nats that mle is short": value - found,
        "default's error over EM's": error / _error(world, *ended),
    }
    return Verdict(f"{_design(world, table, counts)}; {jm.Status(default.status).name}", figures)


def one_die(rng):
    design = rng.choice([{}, {"rare": True}, {"sets": True}, {"kind": "tallied"}])
    world, table, counts = draw(rng, k=1, **design) if "kind" not in design else _one_tallied(rng)
    split = dice.fit(_data(table, counts), 2).status != jm.Status.FEWER_COMPONENTS
    return Verdict(f"{_design(world, table, counts)} {design}", {"one die is split": 1.0 * split})


def _one_tallied(rng):
    world = _exact(rng, 1, rng.integers(2, 6))
    return world, *_tally(rng, world, 3)


def _on_a_line(rng, k, n, zipf=0.0):
    """k dice between two ends, or a continuum."""
    weights, ends = designs.weights(rng, k), _dice(rng, 2, n, zipf)
    if rng.random() < 0.3:
        weights = np.full(40, 1 / 40)
    x = np.append([0, 1], rng.random(len(weights) - 2))[:, None]
    atoms = (1 - x) * ends[0] + x * ends[1]
    return World(weights, atoms, weights, atoms)


def _segment(rng, model, k):
    design = rng.choice([{}, {}, {"rare": True}, {"kind": "tallied"}])
    world, table, counts = draw(rng, model, k=k, **design)
    return world, table, counts, dice.fit_segment(_data(table, counts), 2)


def line_level(rng):
    *drawn, fit = _segment(rng, _on_a_line, rng.choice([2, 3]))
    rejected = fit.status == jm.Status.MODEL_REJECTED
    return Verdict(_design(*drawn), {"a line is rejected": 1.0 * rejected})


def line_power(rng):
    """Three dice. Where the nearest line has three times the error of EM, no fit should be OK."""
    world, table, counts, fit = _segment(rng, _exact, 3)
    mean = world.weights @ world.centres
    apart = (world.centres - mean) / np.sqrt(mean)
    axis = np.linalg.svd(np.sqrt(world.weights)[:, None] * apart, full_matrices=False)[2][0]
    nearest = mean + np.outer(apart @ axis, axis) * np.sqrt(mean)
    ended = em(table, counts, world.weights, world.centres)[:2]
    far = _error(world, world.weights, nearest) > 3 * _error(world, *ended)
    figures = {"a fit far off the truth is OK": 1.0 * (fit.status == jm.Status.OK)}
    return Verdict(_design(world, table, counts), figures if far else {})


STRATA = {
    **{kind: partial(fits, kind=kind) for kind in (*designs.APERTURES, "tallied")},
    "small-types": partial(fits, model=_distinct),
    "long-records": partial(fits, kind="unequal", most=10**6),
    "rare-faces": partial(fits, rare=True),
    "smooth": partial(fits, model=_smooth),
    "smooth-tallied": partial(fits, model=_smooth, kind="tallied"),
    "contaminated": partial(fits, model=_contaminated),
    "sets": partial(fits, model=_distinct, sets=True),
    "aperture-by-type": partial(fits, by_type=True),
    "one-die": one_die,
    "line-level": line_level,
    "line-power": line_power,
}
