"""Starts for k spikes, from the best ways to cut the sorted rates into k runs.

A long record belongs to one spike outright, so the likelihood has a local maximum for nearly every
such partition. Dynamic programming finds the best of them, which no local move can promise.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import to_angle
from jaxmix.numerics.elementary import largest

_CUTS = 128  # places that one cut may take in one round; the work grows as their square
_ZOOM = 8  # how much closer those places lie in the next round
_KEPT = 12  # partitions from each round
_NEVER = -1e200
_GOLDEN = (5**0.5 - 1) / 2


def _n_rounds(n_rows: int) -> int:
    return 1 + max(math.ceil(math.log(n_rows / _CUTS, _ZOOM)), 0)


def n_starts(n_rows: int) -> int:
    return _KEPT * _n_rounds(n_rows)


def _run_values(left: Array, right: Array) -> Array:
    """The mean log chance of the coins between each pair of cuts, if one spike had them all.

    A cut is given by the shares, heads and tails before it, on the first axis.
    """
    sums = (right[:, None] - left[:, :, None]).clip(0)
    shares, heads, tails, tosses = (x * floored_log(x) for x in (*sums, sums[1] + sums[2]))
    return jnp.where(sums[0] > 0, shares + heads + tails - tosses, _NEVER)


def _best_paths(values: Array, first: Array) -> tuple[Array, Array]:
    """For each place of each cut, the best value up to it, and the places of the cuts before."""

    def extend(
        state: tuple[Array, Array], stage: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        (best, paths), (j, runs) = state, stage
        totals = best[:, None] + runs
        before = jnp.argmax(totals, axis=0)
        new = largest(totals), paths[before].at[:, j].set(before)
        return new, new

    start = first, jnp.zeros((len(first), len(values) + 1), int)
    later = jax.lax.scan(extend, start, (jnp.arange(len(values)), values))[1]
    best, paths = (jnp.concatenate([x[None], y]) for x, y in zip(start, later, strict=True))
    return best, paths


def _best_partitions(places: Array, before: Array) -> Array:
    """The best partitions whose cut j lies among `places[j]`, the very best first.

    Each place has a best partition through it. Those that beat both neighbours come first.
    """
    n_cuts, sums = len(places), jnp.moveaxis(before[:, places], 1, 0)
    inner = jax.vmap(_run_values)(sums[:-1], sums[1:])
    up, earlier = _best_paths(inner, _run_values(before[:, :1], sums[0])[0])
    down, later = _best_paths(inner[::-1].mT, _run_values(sums[-1], before[:, -1:])[:, 0])
    through = up + down[::-1]
    beside = jnp.pad(through, [(0, 0), (1, 1)], constant_values=_NEVER)
    peak = (through > beside[:, :-2]) & (through >= beside[:, 2:])
    scattered = 1 + np.arange(through.size).reshape(through.shape) * _GOLDEN % 1
    ranks = jnp.where(peak, through, 1e-100 * _NEVER * scattered * (1 + (through < _NEVER / 2)))

    def pick(ranks: Array, _: None) -> tuple[Array, Array]:
        j, place = jnp.divmod(jnp.argmax(ranks), places.shape[1])
        cut = jnp.arange(n_cuts)
        chosen = jnp.where(cut < j, earlier[j, place], later[n_cuts - 1 - j, place, ::-1])
        chosen = chosen.at[j].set(place)
        same = jnp.abs(through - through[j, place]) <= 1e-13 * jnp.abs(through[j, place])
        return jnp.where(same, -jnp.inf, ranks), places[cut, chosen]

    return jax.lax.scan(pick, ranks, length=_KEPT)[1]


def partition_starts(cells: Cells, k: int) -> Array:
    """`n_starts` points for one data set, each of k weights and k biases."""
    n_rows, tosses = len(cells.shares), cells.heads + cells.tails
    shares = cells.shares * (tosses > 0)
    angles = jnp.where(shares > 0, to_angle(cells.heads / jnp.maximum(tosses, 1)), 2.0)
    order = jnp.argsort(angles)
    rows = jnp.stack([shares, shares * cells.heads, shares * cells.tails])[:, order]
    before = jnp.cumulative_sum(rows, axis=1, include_initial=True)

    first = jnp.arange(n_rows)
    if n_rows > _CUTS:  # spread the places by rows, by tosses and by rate, so that gaps get one
        steps = [
            rows[0] > 0,
            rows[1] + rows[2],
            (rows[0] > 0) * jnp.diff(angles[order], prepend=angles.min()),
        ]
        reach = jnp.stack([jnp.cumsum(x) / (x.sum() + 1e-300) for x in steps]).sum(0)
        first = jnp.sum(reach[None] < (np.arange(_CUTS)[:, None] + 0.5) * 3 / _CUTS, axis=1)

    def zoom(places: Array, spacing: Array) -> tuple[Array, Array]:
        cuts = _best_partitions(places, before)
        around = spacing * (jnp.arange(len(first)) - len(first) // 2)
        return (cuts[0][:, None] + around[None]).clip(0, n_rows), cuts

    spacings = _ZOOM ** np.arange(_n_rounds(n_rows) - 2, -2, -1).clip(0)
    cuts = jax.lax.scan(zoom, jnp.tile(first, (k - 1, 1)), spacings)[1].reshape(-1, k - 1)
    ends = jnp.pad(cuts, [(0, 0), (1, 1)], constant_values=(0, n_rows))
    weights, heads, tails = jnp.diff(before[:, ends]).clip(0)
    return jnp.hstack([weights, (heads / (heads + tails + 1e-300)).clip(1e-12, 1 - 1e-12)])
