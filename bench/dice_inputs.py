"""Dice and their rolls, drawn with NumPy so that the benchmarks share no code with the fits."""

import numpy as np
from scipy.optimize import brentq

from jaxmix import dice

GENERATORS = ("lognormal", "favourites")


def random_dice(rng, n, k, *, zipf=False, generator="lognormal", apart=0.5):
    """k dice whose mean total variation distance is `apart`.

    "lognormal" scales every face of a common base by its own factor. "favourites" raises a random
    third of the faces by one factor, and leaves the rest alike.
    """
    base = 1 / np.arange(1, n + 1) if zipf else np.ones(n)
    while True:
        tilt = rng.normal(size=(k, n)) if generator == "lognormal" else rng.random((k, n)) < 1 / 3

        def tilted(strength, tilt=tilt):
            chances = base * np.exp(strength * tilt)
            return chances / chances.sum(1, keepdims=True)

        def excess(strength):
            p = tilted(strength)
            return np.mean([abs(p[i] - p[j]).sum() / 2 for i in range(k) for j in range(i)]) - apart

        if excess(4) > 0:
            return dice.Mixture(rng.dirichlet(np.full(k, 10.0)), tilted(brentq(excess, 0, 4)))


def roll(rng, truth, m, aperture):
    """Each unit's faces, and the oracle: the frequencies within each true type."""
    sizes = rng.multinomial(m, truth.weights)
    order = np.split(rng.permutation(m), np.cumsum(sizes)[:-1])
    faces, frequencies = np.empty((m, aperture), np.int32), []
    for units, die in zip(order, truth.probabilities, strict=True):
        totals = rng.multinomial(len(units) * aperture, die)
        own = rng.permutation(np.repeat(np.arange(len(die), dtype=np.int32), totals))
        faces[units] = own.reshape(-1, aperture)
        frequencies.append(totals / totals.sum())
    return faces, dice.Mixture(sizes / m, frequencies)
