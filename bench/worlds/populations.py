"""Random populations of coins, and records drawn from them with NumPy."""

from typing import NamedTuple

import numpy as np
from scipy import special, stats

from bench.worlds import designs

_LEVELS = (np.arange(400) + 0.5) / 400
_ONE_BY_ONE = 2000  # more coins than this share a few apertures, so that their rows stay few


class Population(NamedTuple):
    """Atoms. A coin of n tosses has its log odds moved by `slope` times log n, less the mean."""

    name: str
    weights: np.ndarray
    biases: np.ndarray
    slope: float = 0.0
    smooth: bool = False


def spikes(rng):
    k, spread = rng.integers(1, 9), designs.log_uniform(rng, 0.1, 3)
    logits = rng.normal(rng.normal(), spread, k)
    return Population(f"{k} spikes", designs.weights(rng, k), special.expit(logits))


def rare(rng):
    k = rng.integers(1, 6)
    biases = designs.log_uniform(rng, 1e-4, 0.05) * rng.lognormal(0, 1, k) * (rng.random(k) > 0.1)
    return Population(f"{k} rare spikes", designs.weights(rng, k), biases.clip(max=1))


def smooth(rng):
    if rng.random() < 0.5:
        a, b = designs.log_uniform(rng, 0.3, 50, 2)
        name, biases = f"Beta({a:.2g}, {b:.2g})", stats.beta.ppf(_LEVELS, a, b)
    else:
        mean, sd = rng.uniform(-6, 2), rng.uniform(0.2, 2)
        name = f"logit-normal({mean:.2g}, {sd:.2g})"
        biases = special.expit(stats.norm.ppf(_LEVELS, mean, sd))
    return Population(name, np.full(len(_LEVELS), 1 / len(_LEVELS)), biases, smooth=True)


def contaminated(rng):
    clean, share = rng.choice([spikes, smooth])(rng), designs.log_uniform(rng, 0.002, 0.1)
    weights = np.append((1 - share) * clean.weights, np.full(40, share / 40))
    biases = np.append(clean.biases, [0, 1, *rng.random(38)])
    return clean._replace(name=f"{clean.name} + {share:.1%} wild", weights=weights, biases=biases)


def dependent(rng):
    population, slope = rng.choice([spikes, smooth])(rng), rng.uniform(-0.5, 0.5)
    return population._replace(name=f"{population.name}, slope {slope:.2f}", slope=slope)


def biases_of(rng, population, tosses):
    """A bias for each coin. Those of a smooth population lie between its atoms too."""
    atoms = rng.choice(len(population.weights), len(tosses), p=population.weights)
    if population.smooth:
        between = atoms + rng.uniform(-0.5, 0.5, len(atoms)) * (atoms < len(_LEVELS) - 1)
        biases = np.interp(between, np.arange(len(population.biases)), population.biases)
    else:
        biases = population.biases[atoms]
    return _moved(biases, population.slope * (np.log(tosses) - np.log(tosses).mean()))


def _moved(biases, shift):
    return special.expit(special.logit(biases) + shift)


def apertures(rng, kind, m, least):
    """Those of any family, or "long" ones, which resolve far more than a few spikes."""
    if kind != "long":
        return designs.apertures(rng, kind, m, least, 10**4)
    drawn = rng.lognormal(rng.uniform(4, 12), rng.uniform(0, 2), m)
    return drawn.clip(least, 2**31 - 1).astype(np.int64)


def records(rng, population, kind, least):
    """Heads, tosses and counts of m coins, for m from 20 to 10^7."""
    m = designs.units(rng, 10**7 if rng.random() < 0.4 and kind != "long" else _ONE_BY_ONE)
    if m <= _ONE_BY_ONE:
        tosses = apertures(rng, kind, m, least)
        heads = rng.binomial(tosses, biases_of(rng, population, tosses))
        rows, counts = np.unique([tosses, heads], axis=1, return_counts=True)
        return rows[1], rows[0], counts
    pool = np.unique(designs.apertures(rng, kind, 8, least, 200).clip(max=200))
    shifts = population.slope * (np.log(pool) - np.log(pool).mean())
    tables = [
        stats.binom.pmf(np.arange(n + 1)[:, None], n, _moved(population.biases, shift))
        for n, shift in zip(pool, shifts, strict=True)
    ]
    chances = np.vstack(tables) @ population.weights
    counts = rng.multinomial(m, chances / chances.sum())
    heads = np.concatenate([np.arange(n + 1) for n in pool])
    return tuple(x[counts > 0] for x in (heads, np.repeat(pool, pool + 1), counts))


STRATA = {
    f"{draw.__name__}-{kind}": (draw, kind)
    for draw in (spikes, rare, smooth, contaminated, dependent)
    for kind in (*designs.APERTURES, "long")
    if (draw, kind) != (dependent, "equal")
}
