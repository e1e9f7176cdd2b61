"""The default distribution: an average of simple shapes, each weighted by its evidence."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.betas import BetaGrid
from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import Axis
from jaxmix.coins.npmle import Nonparametric, hills
from jaxmix.coins.prior import Prior
from jaxmix.coins.shape_list import LOG_PRIOR, N_BETAS, N_PARAMETERS, OWNERS, starts
from jaxmix.coins.shapes import Shapes, fit_shapes
from jaxmix.coins.tilting import tilt
from jaxmix.numerics.chi_square import rough_quantile

_FITTING_GRID, FINE_GRID = 64, 512
_FAR = -0.5  # weight moved to such a bias loses half its worth
_REJECTION_LEVEL = 1 - 1e-4
_HEDGE = 0.003  # the NPMLE's least share, for a lone coin that no shape explains
_CLOSE = 0.05  # nats a coin; with few coins the test would pass almost any tilt

NEGLIGIBLE = 0.01
"""A share of the average that is worth no more work."""


class Average(NamedTuple):
    prior: Prior
    value: Array
    """The mean log chance of a coin."""
    tilted_share: Array
    npmle_share: Array


def _freedom(pilot: Nonparametric, cells: Cells, m: Array) -> Array:
    """The number of parameters that the NPMLE has fitted."""
    aperture = jnp.max((cells.heads + cells.tails) * (cells.shares > 0))
    atoms = jnp.zeros_like(pilot.weights).at[hills(pilot)].add(pilot.weights)
    return jnp.minimum(2 * jnp.sum(atoms > 0.1 / m) - 1, aperture)


def _atoms(shares: Array, shapes: Shapes, grid: BetaGrid) -> Array:
    """For each row of the shapes' `shares`, the weights on the grid and then on the spikes."""
    masses = jnp.nan_to_num(grid.masses(shapes.betas), nan=1.0)
    parts = jnp.nan_to_num((shares @ OWNERS) * shapes.weights[None])
    return jnp.hstack([(parts[:, :N_BETAS] / masses.sum(1)[None]) @ masses, parts[:, N_BETAS:]])


def average_of_shapes(
    pilot: Nonparametric, axis: Axis, cells: Cells, m: Array, long: bool
) -> Average:
    """Average the shapes that a likelihood-ratio test against the NPMLE `pilot` does not reject.

    The share that they cannot earn goes to a tilt of the best ones. If the test rejects that too,
    it goes to the NPMLE, so the average stays consistent.
    """
    # The solver leaves traces of weight far from the data, which would dominate high moments.
    near = jnp.where(pilot.slopes > _FAR, pilot.weights, 0.0)
    near /= near.sum()
    start = starts(near, pilot.biases, cells)
    grid = BetaGrid.along(axis, cells, _FITTING_GRID)
    shapes = fit_shapes(start, grid, grid.kernel(cells, jnp.zeros(0), long), cells, m, pilot.value)
    freedom = _freedom(pilot, cells, m)
    # Each parameter past a shape's can fit one long record outright, which is no evidence.
    outright = ((freedom - N_PARAMETERS.max()) / m).clip(0, 1)
    ceiling = pilot.value - outright * (pilot.value - jnp.nanmax(shapes.values)).clip(0)
    # With no heads or no tails at all, the NPMLE is the one sure coin.
    uncertain = (cells.shares @ cells.heads) * (cells.shares @ cells.tails) > 0

    def plausible(values: Array, degrees: Array) -> Array:
        limits = rough_quantile(_REJECTION_LEVEL, degrees)
        return jnp.logical_and(uncertain, 2 * m * (ceiling - values) < limits)

    evidence = LOG_PRIOR - m * (ceiling - shapes.values) - shapes.complexity
    evidence = jnp.where(jnp.isfinite(evidence) & (shapes.complexity >= 0), evidence, -jnp.inf)
    kept = plausible(shapes.values, jnp.maximum(freedom - N_PARAMETERS, 0) + 1)
    # The NPMLE has no Laplace approximation, so it pays as in BIC.
    penalty = (jnp.log(m + 1) / 2 + 0.5) * jnp.maximum(freedom, N_PARAMETERS.max() + 1)
    shares = jax.nn.softmax(jnp.append(jnp.where(kept, evidence, -jnp.inf), -penalty))

    fine = BetaGrid.along(axis, cells, FINE_GRID)
    average, best = _atoms(jnp.stack([shares[:-1], jax.nn.softmax(evidence)]), shapes, fine)
    spikes = jnp.append(jnp.nan_to_num(shapes.spikes), pilot.biases)
    kernel, peaks = fine.kernel(cells, spikes, long)

    def value(weights: Array) -> Array:
        return cells.shares @ (floored_log(kernel @ weights) + peaks)

    # The shapes were fitted on a coarser grid, and very many coins can tell the difference.
    sound = plausible(value(jnp.concatenate([average, shares[-1] * pilot.weights])), freedom)
    rest = jnp.where(sound, shares[-1], 1.0)
    wanted = uncertain & (rest > NEGLIGIBLE)
    tilted = tilt(jnp.append(best, 0 * near), FINE_GRID, kernel, m * cells.shares, wanted=wanted)
    tilted_value = value(tilted)
    close = plausible(tilted_value, freedom) & (ceiling - tilted_value < _CLOSE)
    tilted_share = rest * (wanted & close)

    average = (1 - _HEDGE) * (sound * average + tilted_share * jnp.nan_to_num(tilted[: len(best)]))
    spiky = (1 - _HEDGE) * (rest - tilted_share) * pilot.weights + _HEDGE * near
    surest = jnp.arange(len(spiky)) == jnp.argmax(pilot.slopes)
    weights = jnp.concatenate([average, jnp.where(uncertain, spiky, surest)])
    prior = Prior(fine.edges, fine.biases, weights[:FINE_GRID], spikes, weights[FINE_GRID:])
    return Average(prior, value(weights), tilted_share, spiky.sum())
