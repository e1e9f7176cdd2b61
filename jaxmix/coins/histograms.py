"""From records of coins to a `Histogram`."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import Fault, check_size, faulty, nonnegative, raise_first
from jaxmix._core.labels import positions
from jaxmix.coins.data import SMALL_TABLE, Histogram, Room, all_cells, n_outcomes, toss_faults
from jaxmix.numerics.precision import as_array, as_float, float64, is_concrete

MAX_TOSSES = 2**31 - 1
MAX_CELLS = 100_000_000

# Members of a batch share one list of rows while it is at most this much longer than their own.
_SHARING_COST = 3


def histogram(
    heads: Any, tosses: Any, counts: Any = None, by: Any = None, *, max_tosses: int | None = None
) -> Histogram:
    """Tally coins by their numbers of heads and tosses.

    Args:
        heads: heads of each coin, on the last axis. Leading axes are a batch.
        tosses: tosses of each coin, or one number for all.
        counts: how many coins each row stands for; 1 by default.
        by: a label for each row. The result is a batch with one data set for each label.
        max_tosses: a bound on `tosses`. Under a trace it gives one row to each possible cell,
            where otherwise there is one to each coin, unless `tosses` is a known number.

    >>> data = histogram([0, 2, 2, 1], 2)
    >>> data.heads, data.counts
    (array([0., 1., 2.]), array([1., 1., 2.]))
    """
    with float64():
        if counts is None and by is None and max_tosses is None:
            heads, tosses, counts = _condensed(heads, tosses)
        columns = {"heads": heads, "tosses": tosses, "counts": 1.0 if counts is None else counts}
        heads, tosses, weights = (
            as_float(column, name, copy=False) for name, column in columns.items()
        )
        shapes = np.shape(heads), np.shape(tosses), np.shape(weights)
        try:
            shape = np.broadcast_shapes(*shapes, (1,))
        except ValueError:
            raise ValueError(
                f"heads, tosses and counts must have one length, not {shapes}"
            ) from None
        if len(shape) > 1 and shape not in shapes:
            raise ValueError(
                f"heads, tosses and counts have shapes {shapes}, which would pair every row with "
                "every other. Pass each as one column, such as table['heads']."
            )
        if 0 in shape:
            raise ValueError("heads must hold at least one coin, but is empty")
        most = MAX_TOSSES if max_tosses is None else check_size("max_tosses", max_tosses, least=0)
        faults = [
            *toss_faults(heads, tosses),
            Fault("tosses", f"must be at most {most:,}", tosses > most, tosses),
            *nonnegative("counts", weights),
        ]
        if not is_concrete(heads, tosses, weights):
            if by is not None:
                raise ValueError("by holds labels, so it cannot be used under jit or vmap")
            weights = jnp.where(
                jnp.expand_dims(faulty(faults), -1), jnp.nan, jnp.broadcast_to(weights, shape)
            )
            data = _traced(heads, tosses, weights, max_tosses, one_coin_a_row=counts is None)
            return _unlike_input(data, heads, tosses, shape[-1])

        raise_first(faults)
        groups, member = None, np.arange(math.prod(shape[:-1])).reshape(*shape[:-1], 1)
        if by is not None:
            groups, member = positions(by, "by")
            if member.shape != shape:
                raise ValueError(f"by must have one label for each row {shape}, not {member.shape}")
        batch = shape[:-1] if groups is None else groups.shape
        data = _known(heads, tosses, weights, member, batch).replace(groups=groups)
        raise_first(data.faults())
        return _unlike_input(data, heads, tosses, shape[-1])


def _unlike_input(data: Histogram, heads: Any, tosses: Any, n_given: int) -> Histogram:
    """Add an empty row where sorted rows would pass for the caller's, being as many."""
    if data.n_rows != n_given or (
        is_concrete(data, heads, tosses) and np.all((data.heads == heads) & (data.tosses == tosses))
    ):
        return data
    listed = Histogram.listed(data.counts, data.heads, data.tosses, data.room)
    return listed.padded_to(n_given + 1).replace(groups=data.groups)


def from_counts(counts: Any) -> Histogram:
    """Coins tossed K times each: `counts[..., j]` of them showed j heads, for j = 0..K."""
    with float64():
        counts = as_float(counts, "counts")
        if np.ndim(counts) == 0 or counts.size == 0:
            raise ValueError("counts must have a last axis for 0..K heads, but is empty")
        data = Histogram.complete(counts, [counts.shape[-1] - 1])
        if is_concrete(counts):
            raise_first(data.faults())
        return data


def _condensed(heads: Any, tosses: Any) -> tuple[Any, Any, Any]:
    """Valid columns of small integers as their distinct rows and counts; others as they are.

    Checking millions of rows as floats takes several times as long as counting them.
    """
    if hasattr(heads, "dtype") and is_concrete(heads, tosses):
        shown, tossed = as_array(heads), as_array(tosses)  # which keeps any mask
        whole = all(type(x) is np.ndarray and x.dtype.kind in "iu" for x in (shown, tossed))
        if whole and shown.ndim == 1 and shown.size and tossed.shape in (shown.shape, ()):
            base = int(tossed.max()) + 1
            if base**2 < min(shown.size, 2**31) and shown.min() >= 0 and np.all(shown <= tossed):
                tossed, shown = (x.astype(np.uint32, copy=False) for x in (tossed, shown))
                totals = np.bincount(tossed * base + shown)
                codes = np.flatnonzero(totals)
                return codes % base, codes // base, totals[codes]
    return heads, tosses, None


def _distinct(codes: Any, weights: Any) -> tuple[Any, Any]:
    """The distinct codes, ascending, and the total weight of each."""
    if codes.max() < 4 * len(codes) + 4096:  # counting is many times faster than sorting
        totals = np.bincount(codes, weights)
        present = np.flatnonzero(totals) if totals.any() else codes[:1]
        return present, totals[present]
    present, index = np.unique(codes, return_inverse=True)
    return present, np.bincount(index, weights)


def _known(heads: Any, tosses: Any, counts: Any, member: Any, batch: tuple[int, ...]) -> Histogram:
    """Tally values that are known, into the fewest rows that keep a batch fast."""
    base = int(tosses.max()) + 1
    codes = tosses.astype(np.int64) * base + heads.astype(np.int64)
    codes, counts, member = (x.ravel() for x in np.broadcast_arrays(codes, counts, member))
    cells, totals = _distinct(codes, counts)
    n_members = math.prod(batch)
    if batch:
        live = counts > 0 if counts.any() else slice(1)
        pairs = member[live] * len(cells) + np.searchsorted(cells, codes[live])
        pairs, totals = _distinct(pairs, counts[live])
        member, codes = pairs // len(cells), cells[pairs % len(cells)]
    else:
        member, codes = np.zeros(len(cells), int), cells

    apertures = np.unique(cells // base)
    n_possible = n_outcomes(apertures)
    own = np.bincount(member, minlength=n_members)
    check_size("the data sets times the rows of the longest", n_members * own.max(), most=MAX_CELLS)
    longest_shared = max(SMALL_TABLE, _SHARING_COST * own.max())
    complete = n_possible <= max(SMALL_TABLE, min(1.25 * len(cells), longest_shared))
    if complete:
        every_heads, every_tosses = all_cells(apertures)
        cells = every_tosses.astype(np.int64) * base + every_heads.astype(np.int64)
    if len(cells) <= longest_shared:
        row = np.searchsorted(cells, codes)
    else:
        row = np.arange(len(codes)) - (np.cumsum(own) - own)[member]
        cells = np.zeros((n_members, own.max()), np.int64)
        cells[member, row] = codes
        cells = cells.reshape(*batch, -1)
    table: Any = np.zeros((n_members, cells.shape[-1]))
    table[member, row] = totals
    table, coins = table.reshape(*batch, -1), table.sum(-1).max()
    if complete:
        return Histogram.complete(table, apertures, coins)
    return Histogram.listed(
        table, cells % base * 1.0, cells // base * 1.0, Room.needed(apertures, coins)
    )


def _traced(
    heads: Array, tosses: Array, counts: Array, max_tosses: int | None, *, one_coin_a_row: bool
) -> Histogram:
    """Tally traced values, into rows whose number does not depend on them."""
    if is_concrete(tosses):
        apertures = np.unique(np.nan_to_num(tosses).clip(0, MAX_TOSSES).astype(np.int64))
    elif max_tosses is not None:
        apertures = np.arange(max_tosses + 1)
    else:
        apertures = None
    n_rows = counts.shape[-1]
    n_possible = n_outcomes(apertures)
    known = one_coin_a_row or apertures is not None
    room = Room.needed(apertures, n_rows if one_coin_a_row else np.inf) if known else None
    columns = jnp.broadcast_arrays(heads, tosses, counts)
    if apertures is None or (n_possible > n_rows and Room.needed(apertures, n_rows).by_coin):
        merge = jnp.vectorize(merge_repeats, signature="(n),(n),(n)->(n),(n),(n)")
        counts, heads, tosses = merge(*columns)
        return Histogram.listed(counts, heads, tosses, room)

    @functools.partial(jnp.vectorize, signature="(n),(n),(n)->(c)")
    def tally(heads: Array, tosses: Array, counts: Array) -> Array:
        first = jnp.asarray(np.cumsum(apertures + 1) - apertures - 1)
        cell = first[jnp.searchsorted(apertures, tosses.astype(int))] + heads.astype(int)
        return jnp.zeros(n_possible).at[cell].add(counts, mode="clip")

    return Histogram.complete(tally(*columns), apertures)


def merge_repeats(heads: Array, tosses: Array, counts: Array) -> tuple[Array, Array, Array]:
    """Counts, heads and tosses in sorted rows, with the counts of equal rows on the first."""
    tosses, heads, counts = jax.lax.sort((tosses, heads, counts), num_keys=2)
    new = (jnp.diff(heads, prepend=-1.0) != 0) | (jnp.diff(tosses, prepend=-1.0) != 0)
    first = jax.lax.cummax(jnp.where(new, jnp.arange(len(new)), 0))
    return jnp.zeros_like(counts).at[first].add(counts), heads, tosses
