"""Ways out of a local maximum: add a spike where the likelihood asks for one, or merge two."""

import math

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells, Logs, floored_log, halves, responsibilities
from jaxmix.numerics.lane_algebra import products, total, weighted_sums
from jaxmix.numerics.lanes import settle

_LARGEST_LOG_RATIO = 300.0


def _rates(cells: Cells) -> Array:
    return cells.heads / jnp.maximum(cells.heads + cells.tails, 1.0)


def _log_kernel(biases: Array, cells: Cells) -> Array:
    return Logs.of(jnp.ones_like(biases), biases).joint(cells)


def trial_biases(cells: Cells) -> Array:
    """Where to look for a new spike: even steps in arcsin √θ, and some cells' own rates."""
    n_rows = len(cells.heads)
    even = jnp.sin(jnp.linspace(0, jnp.pi / 2, min(24 + 4 * math.isqrt(n_rows), 96)))[:, None] ** 2
    rates = _rates(cells)[:: -(-n_rows // 64)]
    return jnp.concatenate([jnp.broadcast_to(even, (len(even), rates.shape[-1])), rates])


def directional_derivative(biases: Array, log_chance: Array, cells: Cells) -> Array:
    """D(θ) = Σ f b(θ)/p - 1, the gain per unit of weight moved to θ.

    No mixture at all beats the current one by more than m max D nats (Lindsay, 1983).
    """
    rates = _rates(cells)
    peak = cells.heads * floored_log(rates) + cells.tails * floored_log(1 - rates)
    kernel = jnp.exp(_log_kernel(biases, cells) - peak[None])
    ratios = cells.shares * jnp.exp(jnp.minimum(peak - log_chance, _LARGEST_LOG_RATIO))
    if kernel.shape[-1] == 1:
        return kernel[..., 0] @ ratios - 1
    return products(kernel, ratios[None])[:, 0] - 1


def best_insertion(
    point: Array, tried: Array, cells: Cells, m: Array
) -> tuple[Array, Array, Array]:
    """Revive a spare spike where D is largest, in a gap that is not in the bit set `tried`.

    Returns the new point, m D there, and `tried` with that gap added.
    """
    weights, biases = halves(point)
    log_chance = settle(responsibilities(Logs.of(weights, biases), cells)[1])
    trials = trial_biases(cells)
    gaps = 1 << total(((weights > 0)[:, None] & (biases[:, None] < trials[None])).astype(int))
    slopes = jnp.where(
        gaps & tried[None], -jnp.inf, directional_derivative(trials, log_chance, cells)
    )
    best = jnp.argmax(slopes, axis=0)[None]
    slope, bias, gap = (
        jnp.take_along_axis(jnp.broadcast_to(x, slopes.shape), best, 0)
        for x in (slopes, trials, gaps)
    )

    # One Newton step in the new weight, but at least half a coin's worth for an outlier.
    ratios = jnp.exp(jnp.minimum(_log_kernel(bias, cells) - log_chance[None], _LARGEST_LOG_RATIO))
    weight = jnp.maximum(
        slope / weighted_sums((ratios - 1) ** 2, cells.shares), 0.5 / m[None]
    ).clip(max=0.5)
    slot = jnp.arange(len(weights))[:, None] == jnp.argmin(weights, axis=0)[None]
    weights, biases = jnp.where(slot, weight, (1 - weight) * weights), jnp.where(slot, bias, biases)
    return jnp.concatenate([weights, biases]), m * slope[0], tried | gap[0]


def merge(point: Array, pair: Array) -> Array:
    """Replace live spikes number `pair` and `pair + 1`, by rank, with one at their mean."""
    weights, biases = halves(point)
    live, index = weights > 0, jnp.arange(len(weights))[:, None]
    tied = (biases[:, None] == biases[None]) & (index[:, None] < index[None])
    rank = total((live[:, None] & ((biases[:, None] < biases[None]) | tied)).astype(int))
    kept, freed = live & (rank == pair[None]), live & (rank == pair[None] + 1)
    moved = jnp.where(kept | freed, weights, 0.0)
    weight = total(moved)[None]
    bias = jnp.minimum(total(moved * biases)[None] / weight, 1.0)
    weights = jnp.where(kept, weight, jnp.where(freed, 0.0, weights))
    return jnp.concatenate([weights, jnp.where(kept, bias, biases)])
