"""Drawing coin data: one multinomial over the cells, or coin by coin where that is fewer draws."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size, nonnegative, raise_first
from jaxmix._core.mixture import Plan
from jaxmix._core.records import array, static
from jaxmix.coins.data import Histogram, Room, all_cells, aperture_runs
from jaxmix.coins.histograms import MAX_TOSSES, merge_repeats
from jaxmix.coins.likelihood import log_binomial
from jaxmix.numerics.binomial import binomial, substream
from jaxmix.numerics.multinomial import multinomial, multinomial_runs
from jaxmix.numerics.precision import as_float, is_concrete

MAX_COINS = 2**53
MAX_ROWS = 2**24
MAX_OUTCOMES = 2**21


def cell_chances(mixture: Any, heads: Array, tosses: Array) -> Array:
    chances: Array = jnp.exp(log_binomial(heads, tosses, mixture.biases)) @ mixture.weights
    return chances


class Tossing(Plan[Histogram]):
    """m coins, each given one of the `apertures` at random, with chances `shares`."""

    m: Array = array(0)
    shares: Array = array(1)
    apertures: tuple[int, ...] = static()
    room: Room = static()

    @classmethod
    def read(cls, m: Any, aperture: Any, *, by_cell: bool = False) -> "Tossing":
        if aperture is None:
            raise ValueError(
                "aperture must be given for coins: a number of tosses, or {tosses: share}"
            )
        table = dict(sorted(aperture.items())) if isinstance(aperture, Mapping) else {aperture: 1}
        apertures = tuple(check_size("aperture", n, least=0, most=MAX_TOSSES) for n in table)
        shares = as_float(list(table.values()), "aperture")
        if is_concrete(shares):
            raise_first(nonnegative("the shares of aperture", shares))
            if not shares.sum() > 0:
                raise ValueError("aperture must give a positive share to some number of tosses")
        counted = np.issubdtype(getattr(m, "dtype", float), np.integer)
        m = as_float(m, "m")
        if is_concrete(m):
            for size in np.unique(m):
                check_size("m", size.item(), most=MAX_COINS)
        elif not by_cell and not counted:  # a fraction of a coin cannot be drawn
            m = jnp.where((m >= 1) & (m % 1 == 0), m, jnp.nan)
        coins = np.max(m) if is_concrete(m) and not by_cell else np.inf
        room = Room.needed(apertures, coins)
        _check_room(room)
        return cls(m, shares / shares.sum(), apertures, room)

    def expected(self, mixture: Any) -> Histogram:
        heads, tosses = all_cells(self.apertures)
        shares = jnp.asarray(self.shares)[np.searchsorted(self.apertures, tosses)]
        counts = self.m * shares * cell_chances(mixture, heads, tosses)
        return Histogram.complete(counts, self.apertures)

    def draw(self, key: Array, mixture: Any) -> Histogram:
        if not self.room.by_coin:
            table = self.expected(mixture)
            return table.replace(counts=multinomial(key, self.m, table.counts))
        aperture_key, key = jax.random.split(key)
        coins = multinomial(aperture_key, self.m, self.shares)
        return _coin_by_coin(key, mixture, jnp.asarray(self.apertures, float), coins, self.room)


def _check_room(room: Room) -> None:
    if room.by_coin:
        check_size("the number of coins to draw one by one", room.rows, most=MAX_ROWS)
    else:
        check_size("the number of possible outcomes", room.rows, most=MAX_OUTCOMES)


def draw_like(key: Array, mixture: Any, data: Histogram, room: Room | None) -> Histogram:
    """As many coins at each aperture as in `data`, to the nearest whole coin."""
    if room is None:
        raise ValueError("data built under a trace with counts need max_tosses= to be sampled like")
    _check_room(room)
    starts, coins = aperture_runs(data.tosses, data.counts)
    coins = jnp.diff(jnp.round(jnp.cumsum(jnp.where(starts, coins, 0.0))), prepend=0.0)
    if room.by_coin:
        return _coin_by_coin(key, mixture, data.tosses, coins, room)

    sizes = jnp.where(starts, data.tosses + 1, 0.0)
    source, heads, live = _spread(sizes, room.rows)
    heads, tosses = jnp.where(live, heads, 0.0), jnp.where(live, data.tosses[source], 0.0)
    totals = jnp.where(live, coins[source], 0.0)
    counts = multinomial_runs(key, heads == 0, totals, cell_chances(mixture, heads, tosses))
    return Histogram.listed(counts, heads, tosses, room)


def _spread(sizes: Array, length: int) -> tuple[Array, Array, Array]:
    """Give row i `sizes[i]` places. Returns each place's row, its rank there, and if it is used."""
    ends, place = jnp.cumsum(sizes), jnp.arange(length, dtype=float)
    source = jnp.searchsorted(ends, place, side="right").clip(max=len(sizes) - 1)
    return source, place - (ends - sizes)[source], place < ends[-1]


def _coin_by_coin(
    key: Array, mixture: Any, apertures: Array, coins: Array, room: Room
) -> Histogram:
    source, _, live = _spread(coins, room.rows)
    tosses = jnp.where(live, apertures[source], 0.0)
    type_key, toss_key = jax.random.split(key)
    biases = jax.random.choice(type_key, mixture.biases, (room.rows,), p=mixture.weights)
    seeds = substream(jax.random.bits(toss_key, dtype=jnp.uint64), jnp.arange(room.rows))
    return Histogram.listed(
        *merge_repeats(binomial(seeds, tosses, biases), tosses, live * 1.0), room
    )
