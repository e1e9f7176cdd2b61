"""The default distribution: an average of simple shapes, each weighted by its evidence."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.betas import BetaGrid
from jaxmix.coins.cells import Cells
from jaxmix.coins.grid import Axis
from jaxmix.coins.npmle import Nonparametric, hills
from jaxmix.coins.shape_list import LOG_PRIOR, N_BETAS, N_PARAMETERS, OWNERS, starts
from jaxmix.coins.shapes import Shapes, fit_shapes
from jaxmix.numerics.chi_square import rough_quantile
from jaxmix.numerics.ranking import merged_order

_FITTING_GRID, _FINE_GRID = 64, 512
_FAR = -0.5  # weight moved to such a bias loses half its worth
_REJECTION_LEVEL = 1 - 1e-4


def _shares(shapes: Shapes, pilot: Nonparametric, cells: Cells, m: Array) -> Array:
    """Each shape's share of the average, and then the NPMLE's.

    A shape's evidence is its log-likelihood less its complexity. One that a likelihood-ratio test
    against the NPMLE rejects gets none, so the average stays consistent.
    """
    aperture = jnp.max((cells.heads + cells.tails) * (cells.shares > 0))
    atoms = jnp.zeros_like(pilot.weights).at[hills(pilot)].add(pilot.weights)
    freedom = jnp.minimum(2 * jnp.sum(atoms > 0.1 / m) - 1, aperture)
    deviances = 2 * m * (pilot.value - shapes.values)
    limits = rough_quantile(_REJECTION_LEVEL, jnp.maximum(freedom - N_PARAMETERS, 0) + 1)
    # With no heads or no tails at all, the NPMLE is the one sure coin.
    uncertain = (cells.shares @ cells.heads) * (cells.shares @ cells.tails) > 0
    plausible = (deviances < limits) & uncertain & (shapes.complexity >= 0)
    evidence = jnp.where(plausible, LOG_PRIOR - deviances / 2 - shapes.complexity, -jnp.inf)
    # The NPMLE has no Laplace approximation, so it pays as in BIC.
    penalty = (jnp.log(m + 1) / 2 + 0.5) * jnp.maximum(freedom, N_PARAMETERS.max() + 1)
    return jax.nn.softmax(jnp.append(evidence, -penalty))


def average_of_shapes(
    pilot: Nonparametric, axis: Axis, cells: Cells, m: Array
) -> tuple[Array, Array, Array]:
    """Weights, biases, and the share that went to the NPMLE `pilot`."""
    # The solver leaves traces of weight far from the data, which would dominate high moments.
    near = jnp.where(pilot.slopes > _FAR, pilot.weights, 0.0)
    start = starts(near / near.sum(), pilot.biases)
    shapes = fit_shapes(start, BetaGrid.along(axis, _FITTING_GRID), cells, m, pilot.value)
    shares = _shares(shapes, pilot, cells, m)
    parts = jnp.nan_to_num((shares[:-1] @ OWNERS) * shapes.weights)

    fine = BetaGrid.along(axis, _FINE_GRID)
    masses = jnp.nan_to_num(fine.masses(shapes.betas), nan=1.0)
    smooth = (parts[:N_BETAS] / masses.sum(1)) @ masses
    weights = jnp.concatenate([smooth, parts[N_BETAS:], shares[-1] * pilot.weights])
    atoms = jnp.concatenate([jnp.nan_to_num(shapes.spikes), pilot.biases])
    order = merged_order(fine.biases, atoms)
    return weights[order], jnp.concatenate([fine.biases, atoms])[order], shares[-1]
