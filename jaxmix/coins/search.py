"""The global maximum of the likelihood of k spikes, in lanes.

Newton's method climbs from the start. Most climbs end at a fit that is plainly the best. For the
rest, the search tries a spare spike in every gap, and frees one by merging each adjacent pair. It
starts over after each gain, and ends when no move gains or no mixture at all could. Where k
coins still do not fit, it also splits each spike, and climbs from the best partitions of the rates.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells, expand, halves, normalize
from jaxmix.coins.moves import best_insertion, merge
from jaxmix.coins.partitions import n_starts, partition_starts
from jaxmix.numerics.chi_square import rough_quantile
from jaxmix.numerics.groups import in_groups
from jaxmix.numerics.lane_algebra import fold, lanes_for, total
from jaxmix.numerics.lanes import select, until_done, widen
from jaxmix.numerics.newton import Ascent, ascend

_WORTHWHILE = 0.005  # nats that a new spike must promise
_GAIN = 1e-4  # nats that a move must bring
_MISFIT_LEVEL = 0.99


class Problem(NamedTuple):
    cells: Cells
    m: Array
    ceiling: Array
    """The mean log chance that a correct model should about reach."""
    tolerance: Array
    max_steps: Array


class Peak(NamedTuple):
    """The best point so far."""

    point: Array
    value: Array
    converged: Array
    strength: Array
    """The least w² / Var(w): about twice the nats that losing a spike would cost."""
    gap: Array
    """Nats by which a mixture with any number of spikes could be better; NaN if never needed."""


class Search(NamedTuple):
    best: Peak
    point: Array
    damping: Array
    climbed: Array
    """Steps of the present climb."""
    merging: Array
    base: Array
    """The point that spikes are being added to."""
    base_value: Array
    tried: Array
    pair: Array
    steps: Array
    done: Array
    starts: Array | None
    """The best partitions, once they are needed; None in a search that is not thorough."""
    restarts: Array


def _n_live(point: Array) -> Array:
    return total((halves(point)[0] > 0).astype(int))


def _misfits(best: Peak, problem: Problem) -> Array:
    """Whether more misfit is left than noise would explain. Sparse tables always seem so."""
    cells = problem.cells
    freedom = jnp.minimum(jnp.max(cells.heads + cells.tails, 0), jnp.sum(cells.shares > 0, 0))
    misfit = 2 * problem.m * (problem.ceiling - best.value)
    return misfit > rough_quantile(_MISFIT_LEVEL, 1.0 * freedom)


def _restarted(search: Search, wanted: Array, cells: Cells) -> Search:
    """Have the `wanted` lanes climb from their next partition, while they have one."""
    known: Any = search.starts
    first = wanted & (search.restarts == 0)

    def found() -> Array:
        each = functools.partial(
            in_groups, functools.partial(partition_starts, k=known.shape[1] // 2)
        )
        own = jax.tree.map(lambda x: widen(x, len(first)), cells)
        return select(first, jax.vmap(each, -1, -1)(first, own), known)

    starts = jax.lax.cond(jnp.any(first), found, lambda: known)
    point = jnp.take_along_axis(starts, search.restarts[None, None], 0, mode="clip")[0]
    fresh = search._replace(
        point=normalize(point), done=~search.done, starts=starts, restarts=search.restarts + 1
    )
    return select(wanted & (search.restarts < len(starts)), fresh, search)


def _next_move(search: Search, finished: Array, problem: Problem) -> Search:
    """Give a new start to each lane whose climb has `finished`, or end its search."""
    best = search.best
    splitting = None if search.starts is None else _misfits(best, problem)
    inserted, promise, tried = best_insertion(
        search.base, search.tried, splitting, problem.cells, problem.m
    )
    best = best._replace(gap=jnp.where(jnp.isnan(best.gap), jnp.maximum(promise, 0.0), best.gap))
    unbeatable = ~(best.gap > _WORTHWHILE)
    insert = ~unbeatable & (promise > _WORTHWHILE) & (_n_live(search.base) < len(best.point) // 2)
    # An unbeatable fit is still tried with fewer spikes, if one of its weights is undetermined.
    merging = (
        ~insert & (search.pair < _n_live(best.point) - 1) & ~(unbeatable & (best.strength > 0.01))
    )
    moved = search._replace(
        best=best,
        point=select(insert, inserted, merge(best.point, search.pair)),
        damping=jnp.zeros_like(search.damping),
        climbed=jnp.zeros_like(search.climbed),
        merging=merging,
        tried=tried,
        pair=search.pair + merging,
        done=~insert & ~merging,
    )
    if splitting is not None:
        moved = _restarted(moved, finished & moved.done & splitting & ~unbeatable, problem.cells)
    return select(finished, moved, search)


def _few_left(_: Ascent, climbing: Array) -> Array:
    """Stragglers resume in the next round, packed together with those of other tiles."""
    return 4 * jnp.sum(climbing) <= len(climbing)


def _round(search: Search, problem: Problem) -> Search:
    """Climb; then judge the climbs that have ended, and start the next."""
    best, m = search.best, problem.m
    # With very many coins, rounding in the likelihood itself is the limit.
    tolerance = jnp.maximum(problem.tolerance / m, 1e-15 * jnp.abs(problem.ceiling))
    objective = functools.partial(expand, cells=problem.cells)
    budget = problem.max_steps - search.climbed + (search.climbed > 0)
    ascent, _ = ascend(
        objective, normalize, search.point, search.damping, tolerance, budget, _few_left
    )
    steps = ascent.steps - (search.climbed > 0)  # a resumed climb first repeats its last point
    finished = ascent.converged | (search.climbed + steps >= problem.max_steps)

    weights, k = halves(ascent.point)[0], len(ascent.point) // 2
    strength = m * fold(
        jnp.minimum, jnp.where(weights > 0, weights**2 / ascent.variance[:k], jnp.inf)
    )
    gain, margin = ascent.value - best.value, jnp.maximum(_GAIN / m, 4 * tolerance)
    simpler = (_n_live(ascent.point) < _n_live(best.point)) & (gain > -margin / (2 * k))
    improved = finished & ((gain > margin) | simpler)
    peak = Peak(
        ascent.point, ascent.value, ascent.converged, strength, jnp.full_like(gain, jnp.nan)
    )
    # Another maximum would have to give up a spike, which costs more than all the misfit left.
    misfit = 2 * m * jnp.maximum(problem.ceiling - ascent.value, 0.0)
    plainly_best = (
        improved & ascent.converged & (_n_live(ascent.point) == k) & (strength > misfit + 4)
    )

    # Several merges often climb to the same point, whose gaps need trying only once.
    elsewhere = jnp.abs(ascent.value - search.base_value) > margin
    rebased = improved | (finished & search.merging & elsewhere)
    search = search._replace(
        best=select(improved, peak, best),
        point=ascent.point,
        damping=ascent.damping,
        climbed=search.climbed + steps,
        base=select(rebased, ascent.point, search.base),
        base_value=jnp.where(rebased, ascent.value, search.base_value),
        tried=jnp.where(rebased, 0, search.tried),
        pair=jnp.where(improved, 0, search.pair),
        steps=search.steps + steps,
        done=plainly_best,
    )
    stuck = finished & ~plainly_best
    moved: Search = jax.lax.cond(
        jnp.any(stuck), _next_move, lambda search, *_: search, search, stuck, problem
    )
    return moved


def maximize_likelihood(
    start: Array, problem: Problem, wanted: Array, thorough: bool
) -> tuple[Peak, Array]:
    """The best point of each `wanted` lane, and the Newton steps that it took.

    Splits and partitions take a while to compile, and are left out unless `thorough`.
    """
    n_rows = len(problem.cells.shares)
    zero, none, no = jnp.zeros(1), jnp.zeros(1, int), jnp.zeros(1, bool)
    best = Peak(start, zero - jnp.inf, no, zero, zero)
    starts = jnp.zeros((n_starts(n_rows), len(start), 1)) if thorough else None
    search = Search(
        best, start, zero, none, no, start, best.value, none, none, none, ~wanted, starts, none
    )
    search = until_done(
        _round, lambda search: ~search.done, search, problem, width=lanes_for(n_rows)
    )
    return search.best, search.steps
