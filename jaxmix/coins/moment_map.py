"""Unbiased estimates of the moments of the biases."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import entry
from jaxmix._core.faults import check_size
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Histogram
from jaxmix.numerics.lane_algebra import over_rows, weighted_sums
from jaxmix.numerics.lanes import lanewise

_MAX_ORDER = 1000


def _pooling(cells: Cells, order: int) -> Array:
    """Each cell's weight: 0 below `order` tosses, then rising until more tosses add little.

    Every order uses the same weights. The moments then err together, as those of one sample of
    biases do, and the Hankel system cancels most of that error.
    """
    tosses = cells.heads + cells.tails
    precision = jax.lax.fori_loop(
        0,
        order,
        lambda j, x: x * (tosses - j) / (tosses + order),
        jnp.ones_like(tosses),
        unroll=order < 8,
    )
    return cells.shares * jnp.maximum(precision, 1e-250 * (tosses >= order))


def moments_about(centre: Array, cells: Cells, order: int) -> Array:
    """E[(θ - centre)^j] for j = 0..order, in lanes.

    A coin's unbiased estimate a_j is a Krawtchouk polynomial in its heads h of n tosses:
    (n - j) a_{j+1} = (h - nc - j(1 - 2c)) a_j - j c(1 - c) a_{j-1}. At c = 0 it is the paper's
    Pascal matrix, h(h-1).../n(n-1)...; centring here, not afterwards, avoids cancellation.
    """
    c = centre[None]

    def sums(cells: Cells) -> Array:
        tosses, pooling = cells.heads + cells.tails, _pooling(cells, order)
        excess = cells.heads - tosses * c

        def step(terms: tuple[Array, Array], j: Array) -> tuple[tuple[Array, Array], Array]:
            earlier, current = terms
            following = (excess - j * (1 - 2 * c)) * current - j * c * (1 - c) * earlier
            following = following * ((tosses > j) / jnp.maximum(tosses - j, 1))
            return (current, following), weighted_sums(current[None], pooling)[0]

        start = (jnp.zeros_like(excess), jnp.ones_like(excess))
        return jax.lax.scan(step, start, jnp.arange(order + 1.0), unroll=order < 8)[1]

    pooled = over_rows(sums, cells)
    return pooled * (1 / pooled[:1])


def central_moments(cells: Cells, order: int) -> tuple[Array, Array]:
    """The pooled rate of heads, and the moments about it."""
    heads, tails = (weighted_sums(x[None], cells.shares)[0] for x in (cells.heads, cells.tails))
    centre = heads / (heads + tails)
    return centre, moments_about(centre, cells, order)


def _refuse(data: Histogram, order: Any) -> None:
    if check_size("order", order, least=0) > data.aperture:
        raise ValueError(
            f"moment {order} needs a coin with {order} tosses, but the most is {data.aperture:.0f}"
        )


@entry(refuse=_refuse)
def moments(data: Histogram, order: int) -> Array:
    """Estimate E[bias^j] for j = 0..order, from the coins with at least `order` tosses.

    >>> from jaxmix import coins
    >>> moments(coins.from_counts([1, 2, 1]), 2)
    array([1.  , 0.5 , 0.25])
    """
    order = check_size("order", order, least=0, most=_MAX_ORDER)
    return lanewise(lambda cells: moments_about(jnp.zeros(1), cells, order))(Cells.of(data))
