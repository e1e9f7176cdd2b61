"""The default distribution: an average of simple shapes, each weighted by its evidence."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import Axis, scaled_kernel
from jaxmix.coins.npmle import Nonparametric
from jaxmix.coins.shapes import N_PARAMETERS, SHAPES, BetaGrid, fit_shapes
from jaxmix.numerics.chi_square import rough_quantile

_FINE_GRID = 512
_REJECTION_LEVEL = 1 - 1e-4
# Simpler shapes are likelier, and exact spikes inside (0, 1) less so. Repeats share one prior.
_LOG_PRIOR = -0.4 * N_PARAMETERS - np.array(
    [2 * ("S" in x) + np.log(SHAPES.count(x)) for x in SHAPES]
)


def average_of_shapes(
    pilot: Nonparametric, axis: Axis, cells: Cells, m: Array
) -> tuple[Array, Array, Array, Array]:
    """Weights, biases, their mean log chance, and the share that went to the NPMLE `pilot`.

    A shape's evidence is its log-likelihood less its complexity. One that a
    likelihood-ratio test against the NPMLE rejects gets none, so the average stays consistent.
    """
    fine = BetaGrid.along(axis, _FINE_GRID)
    shapes = fit_shapes(
        (pilot.weights, pilot.biases), BetaGrid.along(axis, len(pilot.biases)), fine, cells, m
    )
    biases = jnp.concatenate([fine.biases, shapes.spike_biases, pilot.biases])
    candidates = jax.scipy.linalg.block_diag(
        jnp.hstack([shapes.smooth, shapes.spike_weights]), pilot.weights[None]
    )
    candidates, biases = jnp.nan_to_num(candidates), jnp.nan_to_num(biases)
    kernel, peaks = scaled_kernel(biases, cells)
    chances = candidates @ kernel.T
    values = floored_log(chances) @ cells.shares

    aperture = jnp.max((cells.heads + cells.tails) * (cells.shares > 0))
    freedom = jnp.minimum(2 * jnp.sum(pilot.weights > 0.1 / m) - 1, aperture)
    deviances = 2 * m * (values[-1] - values[:-1])
    plausible = deviances < rough_quantile(
        _REJECTION_LEVEL, jnp.maximum(freedom - N_PARAMETERS, 0) + 1
    )
    # With no heads or no tails at all, the NPMLE is the one sure coin.
    plausible &= (cells.shares @ cells.heads) * (cells.shares @ cells.tails) > 0
    evidence = jnp.where(
        plausible & (shapes.complexity >= 0),
        _LOG_PRIOR - deviances / 2 - shapes.complexity,
        -jnp.inf,
    )
    penalty = (
        jnp.log(m + 1) / 2 + 0.5
    )  # the NPMLE has no Laplace approximation, so it pays as in BIC
    shares = jax.nn.softmax(
        jnp.append(evidence, -penalty * jnp.maximum(freedom, N_PARAMETERS.max() + 1))
    )
    return (
        shares @ candidates,
        biases,
        cells.shares @ (floored_log(shares @ chances) + peaks),
        shares[-1],
    )
