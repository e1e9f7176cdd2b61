"""Exponential tilting: a smooth correction to a population that nearly fits (Efron, 2016).

The weights g become g exp(Ba), normalised, and the coefficients a have a standard normal prior.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import floored_log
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


def tilt(weights: Array, n_points: int, kernel: Array, counts: Array, *, wanted: Array) -> Array:
    """The most probable tilt of `weights`, which are on a grid of `n_points` and then on spikes.

    `kernel` is cells by atoms, and `counts` are the cells' coins. An unwanted tilt takes no steps.
    """
    basis = _basis(n_points, len(weights) - n_points)

    def tilted(point: Array) -> tuple[Array, Array]:
        a = _RANGE * (point[:, 0] - 0.5)
        exponents = basis @ a
        w = weights * jnp.exp(exponents - exponents.max())
        return a, w / w.sum()

    def expand(point: Array) -> Quadratic:
        a, w = tilted(point)
        chances = kernel @ w + 1e-100
        scores = kernel @ (w[:, None] * (basis - (w @ basis)[None])) / chances[:, None]
        information = scores.T @ (counts[:, None] * scores) + jnp.eye(len(a))
        model = Quadratic(
            value=counts @ floored_log(chances) - a @ a / 2,
            gradient=_RANGE * (counts @ scores - a),
            curvature=_RANGE**2 * information,
            scale=jnp.full(len(a), _RANGE**2),
        )
        return Quadratic(*(x[..., None] for x in model))

    start, damping = jnp.full((basis.shape[1], 1), 0.5), jnp.full(1, 1e-3)
    stopping = jnp.array(_TOLERANCE), _MAX_STEPS * wanted, lambda *_: jnp.array(False)
    return tilted(ascend(expand, lambda x: x, start, damping, *stopping)[0].point)[1]
