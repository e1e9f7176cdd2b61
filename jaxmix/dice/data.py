"""Dice data: how often each unit showed each face."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self, cast

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.data import Data
from jaxmix._core.display import Page
from jaxmix._core.faults import Fault
from jaxmix._core.layouts import by_row
from jaxmix._core.records import array, label, static
from jaxmix._core.sizing import bucket
from jaxmix._core.text import counted
from jaxmix.numerics.devices import zero_padded
from jaxmix.numerics.lane_algebra import total
from jaxmix.numerics.precision import is_concrete, namespace
from jaxmix.numerics.sparse import MAX_WIDTH, Strips, layout

MAX_K = 100
MAX_FACES = 50_000_000
MAX_APERTURE = 2**31 - 1
MAX_CELLS = 100_000_000
"""The most that k times the units, or k times the faces, may come to."""


class Room(NamedTuple):
    """The shapes that a new sample needs, if it is to have a slot for every roll."""

    units: int
    width: int
    strips: int | None

    @classmethod
    def needed(cls, apertures: Any, counts: Any) -> "Room":
        """Room for `counts` units at these `apertures`, in any member of a batch."""
        apertures, counts = np.broadcast_arrays(apertures, counts)
        apertures, counts = (x.reshape(-1, x.shape[-1]) for x in (apertures, np.ceil(counts)))
        apertures = np.where(counts > 0, apertures, 0)
        units = bucket(int(counts.sum(1).max()))
        width, strips = layout(apertures.ravel(), counts.ravel())
        if strips is None:
            return cls(units, width, None)
        return cls(units, width, bucket(int((counts * -(-apertures // width)).sum(1).max())))


def round_aperture(longest: int) -> int:
    """A bound on the rolls of a unit that similar data sets share."""
    return max(longest, 1) if longest <= MAX_WIDTH else min(2 ** longest.bit_length(), 2**31) - 1


def repeats_type(longest: int) -> Any:
    return np.uint8 if longest < 256 else np.int32


class Rolls(Data):
    """A sparse table of units by faces, with each unit's faces cut into strips of one width.

    Unit `owners[s]` showed face `faces[i, s]` `repeats[i, s]` times. A slot with no repeats is
    empty, and no unit has a face in two others. Where `owners` is None, strip s is all of unit s.
    """

    faces: Array = array(2)
    repeats: Array = array(2)
    owners: Array | None = array(1)
    originals: Array | None = array(1, rows=True)
    """In a resample, the `counts` that it was drawn from."""
    unpadded: Array | None = array(1)
    """Within a fit, how many of the faces, and of a strip's slots, are not padding."""
    n_faces: int = static()
    longest: int = static()
    """No unit has more rolls than this."""
    room: Room | None = static()
    may_be_sets: bool = static(default=True)
    """False spares a fit the compilation of its steps for sets. It then only reports them."""
    units: Any = label()
    items: Any = label()
    n_unknown: Any = label()
    """With `like=`, how many rolls were left out because their items were unknown."""

    @property
    def matrix(self) -> Strips:
        """The counts C, for matrix-free products. Traced, for one member."""
        width = None if self.unpadded is None or len(self.faces) < MAX_WIDTH else self.unpadded[1]
        return Strips(self.faces, self.repeats, self.owners, (self.n_rows, self.n_faces), width)

    @property
    def n_real(self) -> Any:
        return self.n_faces if self.unpadded is None else self.unpadded[0]

    def to_sparse(self) -> Any:
        """The counts of one data set, as a SciPy CSR array of units by faces."""
        from scipy.sparse import csr_array  # slow to import

        slot, strip = np.nonzero(self.repeats)
        units = strip if self.owners is None else np.asarray(self.owners)[strip]
        repeats, faces = (np.asarray(x)[slot, strip] for x in (self.repeats, self.faces))
        return csr_array((repeats * 1.0, (units, faces)), shape=(self.n_rows, self.n_faces))

    @property
    def apertures(self) -> Any:
        """The number of rolls of each row."""
        xp = namespace(self)
        if xp is np:
            rolls = np.asarray(self.repeats).sum(-2, dtype=float)
        else:
            rolls = total(jnp.moveaxis(self.repeats, -2, 0).astype(float))
        if self.owners is None:
            return rolls
        size = {"minlength" if xp is np else "length": self.n_rows}
        tally = xp.vectorize(lambda *x: xp.bincount(*x, **size), signature="(s),(s)->(m)")
        return tally(self.owners, rolls)

    @property
    def aperture(self) -> Any:
        """The most rolls of any unit."""
        return self.most(self.apertures)

    @property
    def copies(self) -> Array:
        """How much of a row's count is one unit and its bootstrap copies, on average."""
        one = jnp.minimum(self.counts, 1.0)
        if self.originals is None:
            return one
        return one + (self.counts - one) / jnp.maximum(self.originals, 1.0)

    @property
    def independent(self) -> Array:
        """How many different units are behind each row."""
        return self.counts if self.originals is None else self.counts / self.copies.clip(1.0)

    @property
    def max_k(self) -> Any:
        """2h+1 rolls identify as many generic dice as h rolls have outcomes, up to `MAX_K`.

        That is one die from two rolls, `n_faces` dice from three, and h+1 coins.
        """
        xp, aperture = namespace(self), self.aperture
        h = xp.expand_dims((aperture - 1) // 2, -1)
        i = xp.expand_dims(xp.arange(1.0, MAX_K), tuple(range(xp.ndim(aperture))))
        factors = xp.where(i <= h, xp.minimum((self.n_real - 1 + i) / i, MAX_K), 1.0)
        outcomes = xp.round(xp.minimum(factors.prod(-1), MAX_K))
        return xp.where(aperture > 0, outcomes, 0).astype(int)

    def faults(self) -> Iterator[Fault]:
        outside = (self.faces < 0) | (self.faces >= self.n_real)
        yield Fault("faces", "must be from 0 to n_faces - 1", outside, self.faces, rank=2)
        yield from super().faults()

    def resample(self, key: Any) -> Self:
        """Draw m units with replacement, remembering which of them are copies of one another."""
        originals = self.counts if self.originals is None else self.originals
        return cast(Self, Data.resample(self.replace(originals=originals), key))

    def design(self) -> tuple[Any, Room | None]:
        """The units behind each row when the data were collected, and the room to collect more."""
        counts = self.counts if self.originals is None else self.originals
        return counts, Room.needed(self.apertures, counts) if is_concrete(self) else self.room

    def padded(self, *, batched: bool) -> Self:
        # Only sampling reads `room`; without it, one compilation serves many single data sets.
        padded = Data.padded(self, batched=batched).replace(room=self.room if batched else None)
        return padded.with_strips(bucket(self.faces.shape[-1]))

    def trimmed(self, like: Self) -> Self:
        cut = self.first(like.n_rows).with_strips(like.faces.shape[-1])
        return cut.replace(room=like.room, **like.labels)

    def first(self, n_rows: int) -> Self:
        """Drop the rows after these, which must be padding."""
        cut = self.map_rows(lambda x, _: x[..., :n_rows])
        return cut if self.owners is not None else cut.with_strips(n_rows)

    def with_strips(self, size: int) -> Self:
        """Add or drop empty strips."""

        def resized(x: Any) -> Any:
            if x is None or size <= x.shape[-1]:
                return x if x is None else x[..., :size]
            return zero_padded(x, -1, size)

        return self.replace(
            **{x: resized(getattr(self, x)) for x in ("faces", "repeats", "owners")}
        )

    def _rows(self) -> Page:
        rolls = self.apertures
        unknown = f", and {self.n_unknown:,} of unknown items left out" if self.n_unknown else ""
        return [
            f"{counted(rolls @ self.counts, 'roll')} of {counted(self.n_faces, 'face')}{unknown}",
            *by_row({"rolls": rolls}, (self.n_rows,), self.units, counts=self.counts),
        ]
