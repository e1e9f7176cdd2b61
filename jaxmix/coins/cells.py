"""The likelihood of k spikes and its derivatives, in lanes.

Arrays are spikes by cells by lanes. A point is the k weights followed by the k biases.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.data import Histogram
from jaxmix.numerics.elementary import log
from jaxmix.numerics.lane_algebra import (
    diagonal,
    fold,
    identity,
    over_rows,
    products,
    total,
    weighted_sums,
)
from jaxmix.numerics.lanes import settle
from jaxmix.numerics.newton import Quadratic

# Stands for a bias or weight of 0, so that derivatives there come out as their limits.
TINY = 1e-100
_STARVED = 1e-6  # of the coins that a spike's weight promises it


class Cells(NamedTuple):
    heads: Array
    tails: Array
    shares: Array
    """Each cell's share of the coins."""

    @classmethod
    def of(cls, data: Histogram) -> "Cells":
        return cls(data.heads, data.tosses - data.heads, data.counts * (1 / data.m))


def halves(point: Array) -> tuple[Array, Array]:
    return point[: len(point) // 2], point[len(point) // 2 :]


def floored_log(x: Array) -> Array:
    return log(jnp.maximum(x, TINY))


class Logs(NamedTuple):
    """log w, log θ and log(1-θ) of each spike, with an axis for the cells."""

    weights: Array
    heads: Array
    tails: Array

    @classmethod
    def of(cls, weights: Array, biases: Array) -> "Logs":
        absent = -1e300 * (weights == 0)
        logs = floored_log(weights) + absent, floored_log(biases), floored_log(1 - biases)
        return settle(cls(*(x[:, None] for x in logs)))

    def joint(self, cells: Cells) -> Array:
        """log w θ^heads (1-θ)^tails."""
        return self.weights + cells.heads[None] * self.heads + cells.tails[None] * self.tails


def responsibilities(logs: Logs, cells: Cells) -> tuple[Array, Array]:
    """Each spike's share of each cell, and log p, the cell's chance without its coefficient."""
    joint = logs.joint(cells)
    top = fold(jnp.maximum, joint)
    joint = jnp.exp(joint - top[None])
    chance = total(joint)
    return joint * (1 / chance)[None], log(chance) + top


def mean_log_chance(point: Array, cells: Cells) -> Array:
    logs = Logs.of(*halves(point))

    def sums(cells: Cells) -> Array:
        return weighted_sums(settle(responsibilities(logs, cells)[1])[None], cells.shares)[0]

    return over_rows(sums, cells)


def expand(point: Array, cells: Cells) -> Quadratic:
    """Σ f log p - Σ w to second order. Its maximum has Σ w = 1 with no constraint."""
    weights, biases = halves(point)
    k, live, logs = len(weights), weights > 0, Logs.of(weights, biases)
    per_weight, per_head, per_tail = (
        1 / jnp.maximum(x, TINY)[:, None] for x in (weights, biases, 1 - biases)
    )

    def sums(cells: Cells) -> tuple[Array, ...]:
        share, log_chance = responsibilities(logs, cells)
        up, down = cells.heads[None] * per_head, cells.tails[None] * per_tail
        # p'/p for each parameter, and p''/p for each bias in a form that cannot cancel at 0 or 1.
        scores = jnp.concatenate([share * per_weight, share * (up - down)])
        bends = share * (up * (up - per_head) - 2 * up * down + down * (down - per_tail))
        scores, log_chance = settle((scores, log_chance))
        means = (weighted_sums(x, cells.shares) for x in (scores, bends, log_chance[None]))
        return products(scores * cells.shares[None], scores), *means

    information, slope, bend, value = settle(over_rows(sums, cells))
    # A spike's weight and bias meet in p'' only with each other, and a weight not with itself.
    cross = slope[k:] * per_weight[:, 0]
    own, cross = settle((jnp.concatenate([0 * bend, bend]), jnp.concatenate([cross, cross])))
    partners = jnp.roll(identity(2 * k), k, axis=0)
    # A spike that no coin belongs to has no information, yet its weight must be free to fall.
    starved = live & (slope[:k] < _STARVED)
    own_scale = jnp.concatenate([starved, 0 * starved])
    return Quadratic(
        value=value[0],
        gradient=slope - jnp.concatenate([live, 0 * live]),
        curvature=information - identity(2 * k) * own[None] - partners * cross[None],
        scale=jnp.where(jnp.tile(starved, (2, 1)), own_scale, diagonal(information)),
    )


def normalize(point: Array) -> Array:
    weights, biases = halves(point)
    weights = jnp.where(weights > 1e-30, weights, 0.0)
    return jnp.concatenate([weights / total(weights)[None], biases])


def attainable(cells: Cells, m: Array) -> Array:
    """The mean log chance, with its coefficients, that a correct model should about reach.

    It is that of the observed shares at each aperture. Unequal apertures have so many cells that
    their noise, half a nat each, would pass for misfit; all but one aperture's worth is taken off.
    """
    tosses = cells.heads + cells.tails
    ends = 1.0 * (jnp.diff(tosses, axis=0, append=-1.0) != 0)

    def add(
        sums: tuple[Array, Array], row: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], None]:
        (run, value), (share, end) = sums, row
        run = run + share
        own = share * floored_log(share) - noise * (share > 0)
        pooled = run * floored_log(run) - noise * (run > 0)
        return (run * (1 - end), value + own - end * pooled), None

    noise = (
        0.5
        / m
        * (jnp.max(tosses, axis=0) != jnp.min(jnp.where(tosses > 0, tosses, jnp.inf), axis=0))
    )
    zero = jnp.zeros_like(cells.shares[0])
    value = jax.lax.scan(add, (zero, zero), (cells.shares, ends))[0][1]
    return value + noise * jnp.max(tosses, axis=0)
