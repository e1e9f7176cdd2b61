"""Exponential tilting: a smooth correction to a population that nearly fits (Efron, 2016).

The weights g become g exp(Ba), normalised, and the coefficients a have a standard normal prior.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import scaled_kernel
from jaxmix.numerics.newton import Quadratic, ascend

_N_WAVES = 23
_AMPLITUDE = 3.0  # the longest wave's prior deviation; the others' fall with their length
_RANGE = 200.0  # of a coefficient, since Newton's method works in the unit box
_TOLERANCE, _MAX_STEPS = 0.05, 30


def _basis(n_points: int, n_spikes: int) -> np.ndarray:
    """B: cosines along the grid, and one column that weighs the spikes against it."""
    places, order = (np.arange(n_points) + 0.5) / n_points, np.arange(1, _N_WAVES + 1)
    basis = np.zeros((n_points + n_spikes, _N_WAVES + 1))
    basis[:n_points, :-1] = _AMPLITUDE / order * np.cos(np.pi * np.outer(places, order))
    basis[n_points:, -1] = 1
    return basis


def tilt(
    weights: Array, biases: Array, cells: Cells, m: Array, n_spikes: int
) -> tuple[Array, Array]:
    """The most probable tilt of `weights`, and its mean log chance of a coin.

    The biases are a grid, followed by `n_spikes` spikes.
    """
    basis, logs = _basis(len(biases) - n_spikes, n_spikes), jnp.log(weights)
    kernel, peaks = scaled_kernel(biases, cells)

    def tilted(point: Array) -> tuple[Array, Array, Array]:
        a = _RANGE * (point[:, 0] - 0.5)
        w = jax.nn.softmax(logs + basis @ a)
        return a, w, kernel @ w + 1e-100

    def expand(point: Array) -> Quadratic:
        a, w, chances = tilted(point)
        scores = kernel @ (w[:, None] * (basis - (w @ basis)[None])) / chances[:, None]
        counts = m * cells.shares
        information = scores.T @ (counts[:, None] * scores) + jnp.eye(len(a))
        model = Quadratic(
            value=counts @ floored_log(chances) - a @ a / 2,
            gradient=_RANGE * (counts @ scores - a),
            curvature=_RANGE**2 * information,
            scale=jnp.full(len(a), _RANGE**2),
        )
        return Quadratic(*(x[..., None] for x in model))

    start, damping = jnp.full((basis.shape[1], 1), 0.5), jnp.full(1, 1e-3)
    stopping = jnp.array(_TOLERANCE), jnp.array(_MAX_STEPS), lambda *_: jnp.array(False)
    _, w, chances = tilted(ascend(expand, lambda x: x, start, damping, *stopping)[0].point)
    return w, cells.shares @ (floored_log(chances) + peaks)
