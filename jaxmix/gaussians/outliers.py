"""Setting aside a handful of wild points, which would otherwise claim a component of their own."""

import math

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.climb import Peak
from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.isotropic import Position, isotropic_position
from jaxmix.numerics.lanes import select
from jaxmix.numerics.quadrics import quadratic, total

_MOST_UNITS = 5
_MOST_SHARE = 0.05
_SURPRISE = 15.0

_State = tuple[Position, Array, Array, Array]


def _far(d: int) -> float:
    """A χ² of d degrees exceeds this with chance below e^-15 (Laurent and Massart, 2000)."""
    return d + 2 * math.sqrt(d * _SURPRISE) + 2 * _SURPRISE


def _few(counts: Array, aside: Array) -> Array:
    """Whether these rows are a handful. More are a cluster or a tail, and belong in the fit."""
    return jnp.sum(counts * aside) <= jnp.minimum(_MOST_UNITS, _MOST_SHARE * counts.sum())


def peel(raw: Cloud, *, wanted: Array) -> tuple[Position, Array]:
    """Set aside the points far from all the rest, farthest first, since they hide one another.

    Returns the position of the rest, and which rows were set aside.
    """
    d = raw.dimension

    def once(state: _State) -> _State:
        old_position, old_aside, aside, _ = state
        position = isotropic_position(raw.without(aside))
        squares = position.apply(raw).map(lambda z, _: total((z * z).T))
        squares = jnp.where((raw.counts > 0) & ~aside, squares, 0.0)
        # A point stretches the covariance that it is measured by, the more so the fewer there are.
        m = jnp.maximum(jnp.sum(raw.counts * ~aside), d + 2)
        far = -(m - 1) * jnp.expm1(-_far(d) / (m - d - 1))
        wild = wanted & (squares > jnp.maximum(far, squares.max() / 4))

        # If the points set aside were all that made some column vary, they stay.
        undo = (position.dependent >= 0) & aside.any()
        position, aside = select(undo, (old_position, old_aside), (position, aside))
        return position, aside, aside | wild, wild.any() & _few(raw.counts, aside | wild) & ~undo

    none = jnp.zeros(raw.counts.shape, bool)
    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(isotropic_position, raw))
    start = blank, none, none, jnp.array(True)
    return jax.lax.while_loop(lambda state: state[3], once, start)[:2]


def unexplained(cloud: Cloud, peak: Peak, peeled: Array) -> Array:
    """The rows that are far from both components. If they are many, only those that were peeled."""
    tops = list(map(quadratic, peak.forms, peak.mixture.means[..., None]))

    def is_wild(z: Array, counts: Array) -> Array:
        squares = [2 * (tops[j] - quadratic(peak.forms[j], z)) for j in range(2)]
        return (jnp.minimum(*squares) > _far(cloud.dimension)) & (counts > 0)

    wild = cloud.map(is_wild)
    return wild & (peeled | _few(cloud.counts, wild))
