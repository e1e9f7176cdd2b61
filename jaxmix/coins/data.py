"""Coin data: how many coins showed each number of heads in each number of tosses."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.data import Data
from jaxmix._core.display import Page, Table
from jaxmix._core.faults import Fault, faulty, nonnegative
from jaxmix._core.records import array, label, static
from jaxmix._core.sizing import bucket
from jaxmix.numerics.precision import is_concrete, namespace

SMALL_TABLE = 64
"""A table with no more possible cells than this lists them all, and a batch never pads it."""

_ALWAYS_BY_CELL = 2048
# One data set is fitted in far less time than a new size takes to compile.
_FEW_SIZES = (16, 60, 256, 1024, 2048, 4096, 8192, 16384)
_BRIEF = 15
_SHORT = 256  # tosses that the usual atoms of a distribution resolve at any bias
_DETAILS = (256, 1024, 4096, 16384, 65536)
_DETAIL_A_ROW = 64
_MANY_COINS = 1e8


@dataclasses.dataclass(frozen=True)
class Design:
    """What a fit must know of the apertures before it is compiled."""

    unequal: bool = True
    detail: int = _DETAILS[2]
    """The further atoms that the longest record can tell apart."""
    brief: bool = False
    """Whether every record is too short to belong to one spike outright."""

    @classmethod
    def of(cls, apertures: Any) -> "Design":
        """From ascending apertures, or None where they are not known."""
        if apertures is None:
            return cls()
        wanted = 2.1 * np.sqrt(apertures[-1])  # one for each 1.5 standard errors, from 0 to 1
        detail = next((n for n in _DETAILS if n >= wanted), _DETAILS[-1])
        return cls(
            len(apertures) > 1, detail * int(apertures[-1] > _SHORT), bool(apertures[-1] <= _BRIEF)
        )


class Room(NamedTuple):
    """The rows that a new sample of the same design needs: one per possible cell, or per coin."""

    rows: int
    by_coin: bool
    design: Design

    @classmethod
    def needed(cls, apertures: Any, coins: float) -> "Room":
        cells, design = n_outcomes(apertures), Design.of(apertures)
        if cells > max(coins, _ALWAYS_BY_CELL):
            return cls(bucket(int(coins) + 1), True, design)
        return cls(cells if cells <= SMALL_TABLE else bucket(cells), False, design)


class Histogram(Data):
    """`counts[..., i]` coins showed `heads[..., i]` heads in `tosses[..., i]` tosses.

    Rows are sorted by tosses and then heads, and no two with a positive count are equal. `heads`
    and `tosses` broadcast against `counts`.
    """

    # Either `cells` lists the rows, or they are every outcome at the `apertures`. The second form
    # lets the caller's own `vmap` see that a batch shares its rows.
    cells: tuple[Array, Array] | None = array(1, rows=True)
    apertures: tuple[int, ...] | None = static()
    room: Room | None = static()
    groups: Any = label()

    @classmethod
    def complete(cls, counts: Any, apertures: Any, coins: float = np.inf) -> Self:
        """A table of every outcome at these ascending apertures, for at most `coins` coins."""
        return cls(counts, None, tuple(map(int, apertures)), Room.needed(apertures, coins))

    @classmethod
    def listed(cls, counts: Any, heads: Any, tosses: Any, room: Room | None) -> Self:
        xp = namespace(counts, heads, tosses)
        cells = xp.broadcast_to(heads, counts.shape), xp.broadcast_to(tosses, counts.shape)
        return cls(counts, cells, None, room)

    @property
    def heads(self) -> Array:
        return self._cells()[0]

    @property
    def tosses(self) -> Array:
        return self._cells()[1]

    def _cells(self) -> tuple[Array, Array]:
        heads, tosses = map(namespace(self).asarray, self.cells or all_cells(self.apertures))
        return heads, tosses

    @property
    def aperture(self) -> Any:
        """The most tosses of any coin."""
        return self.most(self.tosses)

    @property
    def most_outcomes(self) -> float:
        """A bound on the possible cells that is known under a trace; infinite if there is none."""
        return self.room.rows if self.room and not self.room.by_coin else np.inf

    @property
    def design(self) -> Design:
        """Atoms go only where records lie, so a few records need few."""
        design = self.room.design if self.room else Design()
        enough = next((n for n in _DETAILS if n >= _DETAIL_A_ROW * self.n_rows), _DETAILS[-1])
        return dataclasses.replace(design, detail=min(design.detail, enough))

    @property
    def max_k(self) -> Any:
        """k spikes need 2k-1 tosses of some coin."""
        return ((self.aperture + 1) // 2).astype(int)

    def faults(self) -> Iterator[Fault]:
        yield from toss_faults(self.heads, self.tosses)
        yield from super().faults()

    def unit_faults(self) -> Iterator[Fault]:
        """Expected counts are fractions too, so only a total below two coins gives shares away."""
        for fault in super().unit_faults():
            yield fault._replace(found=fault.found & (self.m < 2)[..., None])

    @property
    def nominal_m(self) -> Array:
        """For tolerances in nats, shares stand for very many coins. Traced, for one member."""
        return jnp.where(faulty(self.unit_faults()), _MANY_COINS, self.m)

    def padded(self, *, batched: bool) -> Self:
        cells = self._cells()
        if is_concrete(cells) and all(map(_same_throughout, cells)):
            cells = (cells[0][(0,) * (cells[0].ndim - 1)], cells[1][(0,) * (cells[1].ndim - 1)])
        # Only sampling needs all of `room`; without it, one program serves many single data sets.
        brief = Room.needed(range(_BRIEF + 1), np.inf) if self.design.brief else None
        listed = self.replace(cells=cells, apertures=None, room=self.room if batched else brief)
        if batched and self.n_rows <= SMALL_TABLE and self.most_outcomes == self.n_rows:
            return listed
        if not batched and self.n_rows <= _FEW_SIZES[-1]:
            return listed.padded_to(next(n for n in _FEW_SIZES if n >= self.n_rows))
        return listed.padded_to(bucket(self.n_rows, fine=batched and self.n_rows > 512))

    def trimmed(self, like: Self) -> Self:
        return super().trimmed(like).replace(room=like.room)

    def _rows(self) -> Page:
        rows = zip(self.heads, self.tosses, self.counts, strict=True)
        return [Table(["heads", "tosses", "counts"], rows, self.n_rows)]


def _same_throughout(column: Any) -> bool:
    column = np.asarray(column)
    first = column[(0,) * (column.ndim - 1)]
    return not any(column.strides[:-1]) or bool(np.all(column == first))


def n_outcomes(apertures: Any) -> int:
    """The possible cells at these apertures; past any limit where they are not known."""
    return 2**62 if apertures is None else int(np.sum(apertures, dtype=np.int64)) + len(apertures)


def unit_faults(data: Histogram, **_: Any) -> Iterator[Fault]:
    return data.unit_faults()


def all_cells(apertures: Any) -> tuple[Any, Any]:
    """Heads and tosses of every outcome at these ascending apertures."""
    sizes = np.asarray(apertures, np.int64) + 1
    heads = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return heads.astype(float), np.repeat(sizes - 1.0, sizes)


def toss_faults(heads: Any, tosses: Any, **_: Any) -> Iterator[Fault]:
    heads, tosses = namespace(heads, tosses).broadcast_arrays(heads, tosses)
    yield from nonnegative("tosses", tosses, whole=True)
    yield from nonnegative("heads", heads, whole=True)
    yield Fault("heads", "must not exceed tosses", heads > tosses, heads)


def aperture_runs(tosses: Array, counts: Array) -> tuple[Array, Array]:
    """Where each run of equal tosses starts, and for every row the number of coins in its run."""
    starts = jnp.diff(tosses, prepend=-1.0) != 0
    run = jnp.cumsum(starts) - 1
    return starts, jnp.zeros_like(counts).at[run].add(counts)[run]
