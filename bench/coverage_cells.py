"""The cells of the coverage benchmark, fixed before any was measured.

A cell is regular where every parameter is well inside its range and well determined.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jaxmix import coins, dice, gaussians


class Cell(NamedTuple):
    truth: Any
    m: int
    aperture: Any
    regular: bool

    @property
    def estimator(self):
        family = {coins.Mixture: coins, dice.Mixture: dice, gaussians.Mixture: gaussians}
        return partial(family[type(self.truth)].fit, k=self.truth.k)


def two_dice(n_faces):
    """Two dice about 0.5 apart."""
    faces = np.random.default_rng(n_faces).gamma(1.0, size=(2, n_faces))
    return dice.Mixture([0.65, 0.35], faces / faces.sum(1, keepdims=True))


def two_gaussians(gap):
    return gaussians.Mixture([0.4, 0.6], [[0.0], [gap]], [[[1.0]], [[1.5]]])


APART = coins.Mixture([0.4, 0.6], [0.25, 0.75])
CLOSE = coins.Mixture([0.4, 0.6], [0.4, 0.6])

CELLS = {
    "coins, separated, m=200": Cell(APART, 200, 6, True),
    "coins, separated, m=10^5": Cell(APART, 10**5, 6, True),
    "coins, three separated, m=10^4": Cell(
        coins.Mixture([0.3, 0.3, 0.4], [0.15, 0.5, 0.85]), 10**4, 6, True
    ),
    "coins, K=1 to 4, m=2,000": Cell(APART, 2000, dict.fromkeys(range(1, 5), 1), True),
    "coins, close, m=10^5": Cell(CLOSE, 10**5, 6, True),
    "coins, close, m=2,000": Cell(CLOSE, 2000, 6, False),
    "coins, close, m=200": Cell(CLOSE, 200, 6, False),
    "coins, three close, m=10^4": Cell(
        coins.Mixture([0.3, 0.3, 0.4], [0.3, 0.5, 0.7]), 10**4, 6, False
    ),
    "coins, weight 3%, m=500": Cell(coins.Mixture([0.97, 0.03], [0.3, 0.8]), 500, 6, False),
    "coins, spike at 0, m=1,000": Cell(coins.Mixture([0.3, 0.7], [0.0, 0.4]), 1000, 6, False),
    "gaussians, separated, m=500": Cell(two_gaussians(5.0), 500, None, True),
    "gaussians, separated, m=10^4": Cell(two_gaussians(5.0), 10**4, None, True),
    "gaussians, overlapping, m=1,000": Cell(two_gaussians(2.0), 1000, None, False),
    "gaussians, overlapping, m=10^4": Cell(two_gaussians(2.0), 10**4, None, True),
    "dice, dense, n=10, m=1,000": Cell(two_dice(10), 1000, 5, True),
    "dice, dense, n=10, m=10^4": Cell(two_dice(10), 10**4, 5, True),
    "dice, sparse, n=100, m=1,000": Cell(two_dice(100), 1000, 3, False),
    "dice, sparse, n=1,000, m=10^4": Cell(two_dice(1000), 10**4, 3, False),
}
