"""Candidate populations: small mixtures of beta densities and spikes, fitted side by side.

A shape is a lane of Newton's method. Its parts each have a weight, a mean and a spread, of which
some are fixed. The parts of all the shapes form one list, with the betas first.
"""

import functools
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.betas import BetaGrid, Betas
from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import log_kernel
from jaxmix.coins.shape_list import (
    IS_SPREAD,
    IS_WEIGHT,
    N_BETAS,
    OWNERS,
    in_lanes,
    in_parts,
)
from jaxmix.numerics.definite import invert
from jaxmix.numerics.lane_algebra import diagonal, total
from jaxmix.numerics.lanes import settle
from jaxmix.numerics.newton import Ascent, Quadratic, ascend

_FEW_STEPS, _MAX_STEPS = 6, 24
_PRIOR_SD, _SPREAD_SD = 0.7, 0.02
_RARE = 0.2  # share of the tosses
_CLOSE = 6.0  # nats below the NPMLE
_TOLERANCE = 0.02  # nats; far less than the candidates' weights can feel


class Shapes(NamedTuple):
    weights: Array
    """Of each part, within its shape."""
    betas: Betas
    spikes: Array
    values: Array
    """Each shape's mean log chance of a coin."""
    complexity: Array
    """The nats that each pays for fitting its parameters: the log of its Occam factor."""


def _expand(
    point: Array, grid: BetaGrid, statistics: Array, peaks: Array, cells: Cells
) -> Quadratic:
    """Σ f log p - Σ w, with the outer product of the scores for its curvature."""
    weights, means, spreads = in_parts(point)
    betas = grid.expectations(grid.betas(means[:N_BETAS], spreads[:N_BETAS]), statistics)
    biases = means[N_BETAS:]
    spikes = settle(jnp.exp(jnp.minimum(log_kernel(biases, cells) - peaks[:, None], 200.0)).T)
    up, down = (1 / jnp.maximum(x, 1e-100) for x in (biases, 1 - biases))
    sliding = spikes * (jnp.outer(up, cells.heads) - jnp.outer(down, cells.tails))

    columns, by_mean, by_spread = (
        jnp.concatenate(pair) for pair in zip(betas, (spikes, sliding, 0 * spikes), strict=True)
    )
    weighted = weights[:, None]
    slopes = settle(jnp.stack([columns, weighted * by_mean, weighted * by_spread]))
    chances = (OWNERS * weights[None]) @ slopes[0] + 1e-100
    roots = jnp.sqrt(cells.shares)
    scores = settle(in_lanes(slopes) * settle(roots[None] / chances)[:, None])
    information = jnp.einsum("lic,ljc->ijl", scores, scores)
    return Quadratic(
        value=floored_log(chances) @ cells.shares,
        gradient=(scores @ roots).T - IS_WEIGHT,
        curvature=information,
        scale=diagonal(information),
    )


def _normalize(point: Array) -> Array:
    return jnp.where(IS_WEIGHT, point / total(point * IS_WEIGHT)[None], point)


def _complexity(point: Array, information: Array, cells: Cells) -> Array:
    """½ log det(I + prior covariance × information), from Laplace's approximation.

    Unlike BIC it charges little for what the data leave open, such as the width of a hill that a
    few tosses cannot tell from a spike.
    """
    # Where heads or tails are rare, means and spreads are as small, and so are their priors.
    heads, tails = cells.shares @ cells.heads, cells.shares @ cells.tails
    scale = jnp.minimum(jnp.minimum(heads, tails) / (_RARE * (heads + tails)), 1.0)
    # A spread's prior is as wide as itself, plus no more than the 1/n that n tosses resolve.
    spread = point + jnp.minimum(_SPREAD_SD * scale, 1 / (heads + tails))
    prior = jnp.where(IS_SPREAD, spread, _PRIOR_SD * jnp.where(IS_WEIGHT, 1.0, scale))
    relative = jnp.moveaxis(information * prior[:, None] * prior[None], -1, 0)
    return invert(relative + jnp.eye(len(point))[None])[1] / 2


def fit_shapes(
    start: Array,
    grid: BetaGrid,
    on_grid: tuple[Array, Array],
    cells: Cells,
    m: Array,
    ceiling: Array,
) -> Shapes:
    """Fit every shape by Fisher scoring, from the weights, means and spreads `start`.

    `on_grid` is the grid's `kernel`. Once some shape has ended close to the `ceiling`, more steps
    no longer improve the average.
    """
    kernel, peaks = on_grid
    expand = functools.partial(
        _expand, grid=grid, statistics=grid.statistics(kernel), peaks=peaks, cells=cells
    )
    point, damping = _normalize(in_lanes(start).T), jnp.full(len(OWNERS), 1e-2)
    offset = cells.shares @ peaks

    def enough(ascent: Ascent, _: Array) -> Array:
        close = jnp.any(ascent.converged & (m * (ceiling - offset - ascent.value) < _CLOSE))
        return close & jnp.any(ascent.steps >= _FEW_STEPS)

    ascent, model = ascend(
        expand, _normalize, point, damping, _TOLERANCE / m, jnp.array(_MAX_STEPS), enough
    )
    weights, means, spreads = in_parts(ascent.point)
    return Shapes(
        weights,
        grid.betas(means[:N_BETAS], spreads[:N_BETAS]),
        means[N_BETAS:],
        ascent.value + offset,
        _complexity(ascent.point, m * model.curvature, cells),
    )
