"""Points in blocks that fit the cache, and sums over them."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.data import Points
from jaxmix.numerics.definite import product
from jaxmix.numerics.devices import block_size
from jaxmix.numerics.quadrics import gram, total

T = TypeVar("T")

BLOCK = 1024
_GOLDEN = (5**0.5 - 1) / 2
_RUN = 8  # rows that stay together, so that reading a block wastes little of each cache line
_STORE_UP_TO = 2**24  # coordinates; beyond this, a second copy of the data costs too much memory


class Reading(NamedTuple):
    """How to get a block of z from the data: take these `runs`, less `centre`, times `matrix`."""

    runs: Array | None
    centre: Array
    matrix: Array | None


class Cloud(NamedTuple):
    """Blocks of points z, as columns, with their counts.

    A block takes runs of rows from all over the data, so the first few blocks are a fair sample
    even of sorted data. Padding fills the blocks after those in use, and costs next to nothing.
    """

    points: Array
    """z, as (blocks, d, rows); or with `reading`, the data as (runs, rows of a run, d)."""
    counts: Array
    reading: Reading | None = None
    used: Any = 1
    """Sums run over this many blocks. A cloud of one block always uses it."""

    @classmethod
    def of(cls, data: Points) -> Self:
        """The data in their own units."""
        blocks, origin = -(-data.n_rows // BLOCK), jnp.zeros(data.dimension)
        padded = data.padded_to(data.n_rows + -data.n_rows % (BLOCK if blocks > 1 else _RUN))
        x, counts = padded.x.reshape(-1, _RUN, data.dimension), padded.counts.reshape(-1, _RUN)
        if blocks == 1:
            return cls(x, counts.reshape(1, -1), Reading(None, origin, None))

        place = jnp.arange(blocks, dtype=jnp.int32)
        used = jnp.max(place * padded.counts.reshape(blocks, -1).any(1)) + 1
        # Neighbouring offsets hold neighbouring rows, so successive blocks get distant ones.
        offsets = jnp.argsort(place * _GOLDEN % 1 + (place >= used)).astype(jnp.int32)
        runs = offsets[:, None] + used * jnp.arange(BLOCK // _RUN, dtype=jnp.int32)[None]
        counts = jnp.where((place < used)[:, None], counts[runs].reshape(blocks, -1), 0.0)
        return cls(x, counts, Reading(runs, origin, None), used)

    @property
    def dimension(self) -> int:
        return self.points.shape[1 if self.reading is None else -1]

    @property
    def n_blocks(self) -> int:
        return len(self.counts)

    def block(self, i: Array | int) -> tuple[Array, Array]:
        def own(x: Array) -> Any:
            return jax.lax.dynamic_index_in_dim(x, i, keepdims=False, allow_negative_indices=False)

        if self.reading is None:
            return own(self.points), own(self.counts)
        runs, centre, matrix = self.reading
        x = self.points
        if runs is not None:
            x = x.at[own(runs)].get(mode="promise_in_bounds", wrap_negative_indices=False)
        z = (x.reshape(-1, self.dimension) - centre[None]).T
        return z if matrix is None else product(matrix, z), own(self.counts)

    def heaviest(self) -> Array:
        """The point with the largest count."""
        block, column = jnp.divmod(jnp.argmax(self.counts), self.counts.shape[1])
        return self.block(block)[0][:, column]

    def moved(self, centre: Array, matrix: Array | None = None) -> Self:
        """The data less `centre`, times `matrix`. The cloud must come from `of`."""
        return self._replace(reading=Reading(self.reading and self.reading.runs, centre, matrix))

    def without(self, rows: Array) -> Self:
        return self._replace(counts=jnp.where(rows, 0.0, self.counts))

    def stored(self) -> Self:
        """The same cloud with z computed once and for all, where memory allows."""
        if self.points.size > _STORE_UP_TO:
            return self
        return self._replace(points=self.map(lambda z, _: z), reading=None)

    def map(self, function: Callable[[Array, Array], Array]) -> Array:
        """`function(z, counts)` for each block in use and zeros for the others, stacked."""

        def place(stack: Array, first: Array, values: Array) -> Array:
            return stack.at[first + jnp.arange(len(values))].set(values, mode="drop")

        if self.n_blocks == 1:
            return function(*self.block(0))[None]
        return self._fold(function, place, (self.n_blocks,))

    def sum(self, function: Callable[[Array, Array], T]) -> T:
        """The sum of `function(z, counts)` over the blocks in use."""
        if self.n_blocks == 1:
            return function(*self.block(0))
        return self._fold(function, lambda sums, _, terms: sums + terms.sum(0), ())

    def _fold(
        self, function: Callable[[Array, Array], T], join: Callable[..., Array], axes: Any
    ) -> T:
        """`join(so_far, first, values)` over groups of blocks, from zeros with leading `axes`."""
        size = min(block_size(1), self.n_blocks)
        term = jax.jit(lambda i: function(*self.block(i)))  # so that it is traced only once

        def in_use(i: Array) -> T:
            return jax.tree.map(lambda x: jnp.where(i < self.used, x, jnp.zeros_like(x)), term(i))  # type: ignore[no-any-return]

        def visit(group: Array, so_far: T) -> T:
            first = group * size
            if size == 1:
                values = jax.tree.map(lambda x: x[None], term(first))
            else:
                values = jax.vmap(in_use)(first + jnp.arange(size))
            return jax.tree.map(lambda a, b: join(a, first, b), so_far, values)  # type: ignore[no-any-return]

        shapes = term.eval_shape(self.used)
        zeros = jax.tree.map(lambda x: jnp.zeros(axes + x.shape, x.dtype), shapes)
        return jax.lax.fori_loop(0, -(-self.used // size), visit, zeros)  # type: ignore[no-any-return]

    def mean(self, function: Callable[[Array, Array], T]) -> T:
        """Like `sum`, for each unit."""
        sums, m = self.sum(lambda z, counts: (function(z, counts), total(counts)))
        return jax.tree.map(lambda x: x / m, sums)  # type: ignore[no-any-return]

    def totals(self) -> Array:
        """Σ count × uuᵀ for u = (1, z): the number of units, and their first two moments."""
        return self.sum(gram)
