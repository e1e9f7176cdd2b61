"""Any number of records as a table of bounded size, which a grid of biases can resolve.

Records that are nearly alike are merged. If that leaves too many, the population is taken to be
blurred by a small normal error, which makes every record worth fewer tosses and so more of them
alike. A blur costs long records only the little that they could have borrowed.
"""

import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.data import Data
from jaxmix._core.records import array, static
from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import to_angle
from jaxmix.numerics.binomial import substream
from jaxmix.numerics.lanes import select

MOST_ROWS = 2048
MOST_ATOMS = 128
"""The NPMLE's largest grid has three points for each."""

# Each is a ratio of tosses, and a distance between rates in standard errors.
_ALIKE = 1.5, 0.6
_ONE_ATOM = 16.0, 3.0
_NO_BLUR = 36  # as log₂ of the tosses that a record is worth at most
_HASH_BITS = 17
_TRUSTED = 1e5  # past a few times as many coins, a test can see that their records were merged


class Sketch(Data):
    """`counts` coins showed `heads` and `tails`, which need not be whole."""

    heads: Array = array(1, rows=True)
    tails: Array = array(1, rows=True)
    blur: Array = array(0)
    """A standard deviation, as an angle."""
    trusted: Array = array(0)
    """The most coins whose evidence these rows can carry."""
    long: bool = static()
    """Whether some record may be too long for a grid."""

    @property
    def max_k(self) -> Any:
        return (self.most(self.heads + self.tails) + 1) // 2

    @property
    def cells(self) -> Cells:
        return Cells(self.heads, self.tails, self.counts * (1 / self.m))

    @classmethod
    def whole(cls, cells: Cells, m: Array, long: bool) -> Self:
        return cls(
            m * cells.shares, cells.heads, cells.tails, jnp.zeros(()), jnp.array(jnp.inf), long
        )

    @classmethod
    def of(cls, cells: Cells, m: Array) -> Self:
        """With the least blur that will do."""
        seen = cells.shares > 0
        tosses = jnp.maximum(seen * (cells.heads + cells.tails), 1e-3)
        angles = to_angle(seen * cells.heads / tosses)

        def blurred(level: Array) -> tuple[Array, Array]:
            per_toss = jnp.where(level < _NO_BLUR, 0.5**level, 0.0)
            return tosses / (1 + tosses * per_toss), jnp.sqrt(per_toss) / jnp.pi

        def bins(level: Array, likeness: tuple[float, float]) -> Array:
            return jnp.where(seen, _bins(angles, blurred(level)[0], *likeness), 2**62)

        def halve(_: int, levels: Array) -> Array:
            level = levels.sum() // 2
            few = _n_distinct(bins(level, _ALIKE)) < 0.95 * MOST_ROWS
            few &= _n_distinct(bins(level, _ONE_ATOM)) < MOST_ATOMS
            return levels.at[1 - few].set(level)

        level = jax.lax.fori_loop(0, 5, halve, jnp.array([_NO_BLUR - 31, _NO_BLUR + 1]))[0]
        (worth, blur), size = blurred(level), min(len(angles), MOST_ROWS)
        row = jnp.unique(bins(level, _ALIKE), return_inverse=True, size=size)[1].clip(max=size - 1)
        shares = jax.ops.segment_sum(cells.shares, row, size)

        def mean(values: Array) -> Array:
            return jax.ops.segment_sum(cells.shares * values, row, size) / (shares + (shares == 0))

        # Merging takes scatter out of the rates, so the merged record is that much surer.
        scatter = mean(worth * (jnp.pi * (angles - mean(angles)[row])) ** 2).clip(max=0.5)
        heads, tails = (mean(x * (worth / tosses)) / (1 - scatter) for x in cells[:2])
        merged = cls(m * shares, heads, tails, blur, jnp.array(_TRUSTED), True)
        return select(blur > 0, merged, cls.whole(cells, m, True)) if size == len(seen) else merged


def _bins(angles: Array, tosses: Array, ratio: float, errors: float) -> Array:
    longest = tosses.max()
    length = jnp.floor(floored_log(longest / tosses) / math.log(ratio) + 1e-9)
    across = jnp.sqrt(longest) * jnp.exp(-length * (math.log(ratio) / 2)) * (jnp.pi / errors)
    return (length.astype(int) << 32) + (angles * across).astype(int)


def _n_distinct(codes: Array) -> Array:
    """Short by about 1% at most, for codes that collide. An exact count would need a sort."""
    slots = substream(codes.astype(jnp.uint64), 0) >> np.uint64(64 - _HASH_BITS)
    return jnp.zeros(2**_HASH_BITS, bool).at[slots].set(True).sum()
