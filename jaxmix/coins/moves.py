"""Ways out of a local maximum: add a spike where the likelihood asks for one, or merge two."""

import math

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells, Logs, floored_log, halves, responsibilities
from jaxmix.numerics.lane_algebra import products, total, weighted_sums
from jaxmix.numerics.lanes import n_lanes, settle, widen

_LARGEST_LOG_RATIO = 300.0
_OWN_RATES, _WORST_RATES = 64, 32


def _rates(cells: Cells) -> Array:
    return cells.heads / jnp.maximum(cells.heads + cells.tails, 1.0)


def _log_kernel(biases: Array, cells: Cells) -> Array:
    return Logs.of(jnp.ones_like(biases), biases).joint(cells)


def trial_biases(cells: Cells) -> Array:
    """Where to look for a new spike: even steps in arcsin √θ, and some cells' own rates."""
    n_rows = len(cells.heads)
    even = jnp.sin(jnp.linspace(0, jnp.pi / 2, min(24 + 4 * math.isqrt(n_rows), 96)))[:, None] ** 2
    rates = _rates(cells)[:: -(-n_rows // _OWN_RATES)]
    return jnp.concatenate([jnp.broadcast_to(even, (len(even), rates.shape[-1])), rates])


def _peaks(cells: Cells) -> Array:
    """The log chance of each cell at its own rate."""
    rates = _rates(cells)
    return cells.heads * floored_log(rates) + cells.tails * floored_log(1 - rates)


def _worst_explained(log_chance: Array, cells: Cells) -> Array:
    """The rate of the least likely cell in each of some groups. A long record makes a peak of D too
    narrow for the other trials."""

    def grouped(x: Array) -> Array:
        x = jnp.pad(widen(x, len(log_chance[0])), [(0, -len(x) % _WORST_RATES), (0, 0)])
        return x.reshape(-1, _WORST_RATES, x.shape[-1])

    worst = jnp.argmax(grouped((_peaks(cells) - log_chance) * (cells.shares > 0)), axis=0)
    return jnp.take_along_axis(grouped(_rates(cells)), worst[None], 0)[0]


def directional_derivative(biases: Array, log_chance: Array, cells: Cells) -> Array:
    """D(θ) = Σ f b(θ)/p - 1, the gain per unit of weight moved to θ.

    No mixture at all beats the current one by more than m max D nats (Lindsay, 1983).
    """
    peak = _peaks(cells)
    kernel = jnp.exp(_log_kernel(biases, cells) - peak[None])
    ratios = cells.shares * jnp.exp(jnp.minimum(peak - log_chance, _LARGEST_LOG_RATIO))
    if kernel.shape[-1] == 1:
        return kernel[..., 0] @ ratios - 1
    return products(kernel, ratios[None])[:, 0] - 1


def _flanks(weights: Array, biases: Array, shares: Array, cells: Cells, m: Array) -> Array:
    """A bias below and one above each spike, about as near as its coins could tell apart."""
    own = cells.heads + cells.tails
    squares, sums = (weighted_sums(shares, cells.shares * x) for x in (own * own, own))
    tosses = squares / sums + 1  # the length of the record that a typical toss belongs to
    error = jnp.sqrt((biases * (1 - biases) + 1 / tosses) / tosses)
    offsets = jnp.nan_to_num(error * jnp.minimum(2 / jnp.sqrt(jnp.sqrt(m[None] * weights)), 1))
    return jnp.concatenate([biases - offsets, biases + offsets]).clip(0, 1)


def best_insertion(
    point: Array, tried: Array, splitting: Array | None, cells: Cells, m: Array
) -> tuple[Array, Array, Array]:
    """Revive a spare spike where D is largest, in a place that is not in the bit set `tried`.

    The places are the gaps between spikes and, where `splitting`, the flanks of each. A gap's
    largest D is often at a few stray coins, where a split would gain more.

    Returns the new point, m D there, and `tried` with that place added.
    """
    weights, biases = halves(point)
    k, live = len(weights), weights > 0
    shares, log_chance = settle(responsibilities(Logs.of(weights, biases), cells))

    def in_gaps(trials: Array) -> tuple[Array, ...]:
        gaps = 1 << total((live[:, None] & (biases[:, None] < trials[None])).astype(int))
        return directional_derivative(trials, log_chance, cells), trials, gaps, 0 * trials

    options = [in_gaps(trial_biases(cells))]
    if splitting is not None and len(log_chance) > _OWN_RATES:
        options.append(in_gaps(_worst_explained(log_chance, cells)))
    if splitting is not None:
        flanks = _flanks(weights, biases, shares, cells, m)
        sides = jnp.tile(live & splitting[None], (2, 1)) << jnp.arange(k + 1, 3 * k + 1)[:, None]
        quarters = jnp.tile(weights / 4, (2, 1))
        options.append((directional_derivative(flanks, log_chance, cells), flanks, sides, quarters))
    slopes, trials, places, least = (
        jnp.concatenate([widen(x, n_lanes(options)) for x in column])
        for column in zip(*options, strict=True)
    )
    slopes = jnp.where(places & ~tried[None], slopes, -jnp.inf)
    best = jnp.argmax(slopes, axis=0)[None]
    slope, bias, place, least = (
        jnp.take_along_axis(x, best, 0) for x in (slopes, trials, places, least)
    )

    # One Newton step in the new weight, but no less than would suit one outlier.
    ratios = jnp.exp(jnp.minimum(_log_kernel(bias, cells) - log_chance[None], _LARGEST_LOG_RATIO))
    least = jnp.maximum(least, slope / (1 + slope) / m[None])
    weight = jnp.maximum(slope / weighted_sums((ratios - 1) ** 2, cells.shares), least).clip(
        max=0.5
    )
    slot = jnp.arange(k)[:, None] == jnp.argmin(weights, axis=0)[None]
    weights, biases = jnp.where(slot, weight, (1 - weight) * weights), jnp.where(slot, bias, biases)
    return jnp.concatenate([weights, biases]), m * slope[0], tried | place[0]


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
