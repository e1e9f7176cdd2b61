"""A sparse matrix laid out for XLA: each row is cut into strips of one width.

Sums within a strip are unrolled, which is several times faster than a segment sum over the
entries, and a long row takes more strips instead of widening the others.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.numerics.devices import block_size

MAX_WIDTH = 16

_STRIP_COST = 3  # entries that could be read in the time it takes to find a strip's row
_UNROLL = 5  # positions. More, or those of a small matrix, cost more to compile than they save
_CPU_BLOCK = 2**14  # strips whose temporaries stay in cache
_UNCHECKED: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


def layout(lengths: Any, counts: Any) -> tuple[int, int | None]:
    """The cheapest width for `counts` rows of these `lengths`, and how many strips they need.

    None stands for one strip to a row.
    """
    strips = {width: int(counts @ -(-lengths // width)) for width in (2, 4, 8, MAX_WIDTH)}
    width = min(strips, key=lambda width: strips[width] * (width + _STRIP_COST))
    longest = max(int(lengths.max()), 1)
    if longest <= MAX_WIDTH and counts.sum() * longest <= strips[width] * (width + _STRIP_COST):
        return longest, None
    return width, max(strips[width], 1)


def each(function: Callable[..., Array], *stacks: Array) -> Array:
    """Map over the first axis. One vector at a time stays in cache, and compiles once."""
    if len(stacks[0]) == 1:
        return function(*(stack[0] for stack in stacks))[None]
    mapped: Array = jax.lax.map(lambda vectors: function(*vectors), stacks)
    return mapped


class Entries(NamedTuple):
    """One position in a block of strips. `values` is 0 where there is no entry."""

    columns: Array
    values: Array
    rows: Array | None
    start: Array

    def of_column(self, vector: Array) -> Array:
        """The element of `vector` at each entry's column."""
        return vector.at[self.columns].get(**_UNCHECKED)

    def of_row(self, vector: Array) -> Array:
        """The element of `vector` at each entry's row."""
        if self.rows is None:
            return jax.lax.dynamic_slice_in_dim(vector, self.start, len(self.values))
        return vector.at[self.rows].get(**_UNCHECKED)

    def row_numbers(self) -> Array:
        return self.start + jnp.arange(len(self.values)) if self.rows is None else self.rows


Term = Callable[[Entries], Array]


class Strips(NamedTuple):
    """`values[i, s]` lies in column `columns[i, s]` of row `rows[s]`, or of row s if no `rows`."""

    columns: Array
    values: Array
    rows: Array | None
    shape: tuple[int, int]
    width: Array | None = None
    """How many positions of a strip are not padding, if not all."""

    @classmethod
    def from_csr(cls, matrix: Any) -> "Strips":
        """Lay out a SciPy CSR matrix, on the host."""
        lengths = np.diff(matrix.indptr)
        width, n_strips = layout(*np.unique(lengths, return_counts=True))
        own = np.ones_like(lengths) if n_strips is None else -(-lengths // width)
        total = n_strips or len(lengths)
        first = (np.cumsum(own, dtype=np.int64) - own) * width
        places = np.repeat(first - matrix.indptr[:-1], lengths) + np.arange(matrix.nnz)

        def spread(entries: Any, dtype: Any) -> Any:
            slots = np.zeros(total * width, dtype)
            slots[places] = entries
            return np.ascontiguousarray(slots.reshape(total, width).T)

        rows: Any = None
        if n_strips is not None:
            rows = np.resize(np.repeat(np.arange(len(own), dtype=np.int32), own), total)
        columns, values = spread(matrix.indices, np.int32), spread(matrix.data, matrix.dtype)
        return cls(columns, values, rows, matrix.shape)

    def times(self, vectors: Array) -> Array:
        """The matrix times each of a stack of vectors."""
        return each(lambda x: self.row_sums(lambda e: e.values * e.of_column(x)), vectors)

    def transpose_times(self, vectors: Array) -> Array:
        """The transpose times each of a stack of vectors."""
        return each(lambda x: self.column_sums(lambda e: e.values * e.of_row(x)), vectors)

    def row_sums(self, term: Term, dtype: Any = float) -> Array:
        """For each row, the sum of `term` over its entries."""
        return self._by_row(jnp.add, term, jnp.zeros((), dtype))

    def row_products(self, term: Term) -> Array:
        """For each row, the product of `term` over its entries."""
        return self._by_row(jnp.multiply, term, jnp.ones(()))

    def column_sums(self, term: Term) -> Array:
        """For each column, the sum of `term` over its entries."""
        return self.tally(lambda entries: entries.columns, term, self.shape[1])

    def tally(self, cell: Term, term: Term, size: int) -> Array:
        """For each of `size` cells, the sum of `term` over the entries in that `cell`."""

        def block(sums: Array, start: Array, fresh: Array) -> Array:
            def add(sums: Array, entries: Entries) -> Array:
                terms = jnp.where((entries.values > 0) & fresh, term(entries), 0.0)
                return sums.at[cell(entries)].add(terms, **_UNCHECKED)

            return self._across(add, sums, start, len(fresh))

        return self._along(block, jnp.zeros(size))

    def _by_row(self, combine: Callable[[Array, Array], Array], term: Term, unit: Array) -> Array:
        def include(own: Array, entries: Entries) -> Array:
            return combine(own, jnp.where(entries.values > 0, term(entries), unit))

        def block(results: Array, start: Array, fresh: Array) -> Array:
            own = self._across(include, jnp.full(len(fresh), unit), start, len(fresh))
            if self.rows is None:
                return jax.lax.dynamic_update_slice_in_dim(results, own, start, 0)
            at = results.at[jax.lax.dynamic_slice_in_dim(self.rows, start, len(fresh))]
            scatter = at.add if combine is jnp.add else at.multiply
            return scatter(jnp.where(fresh, own, unit), **_UNCHECKED)

        return self._along(block, jnp.full(self.shape[0], unit))

    def _along(self, update: Callable[[Array, Array, Array], Array], state: Array) -> Array:
        """Visit the strips a block at a time, so that nothing as large as the matrix is made."""
        total = self.columns.shape[1]
        n_blocks = -(-total // block_size(_CPU_BLOCK))
        size = -(-total // n_blocks)

        def visit(i: Any, state: Array) -> Array:
            start = jnp.minimum(i * size, total - size)  # the last block slides back into bounds
            return update(state, start, start + jnp.arange(size) >= i * size)

        return visit(0, state) if n_blocks == 1 else jax.lax.fori_loop(0, n_blocks, visit, state)

    def _across(
        self, update: Callable[[Array, Entries], Array], state: Array, start: Array, size: int
    ) -> Array:
        """Visit a block one position at a time: XLA is fastest on plain vectors."""
        rows = None if self.rows is None else jax.lax.dynamic_slice_in_dim(self.rows, start, size)

        def visit(position: Array, state: Array) -> Array:
            corner = jnp.asarray(position, start.dtype), start
            columns, values = (jax.lax.dynamic_slice(x, corner, (1, size))[0] for x in self[:2])
            return update(state, Entries(columns, values, rows, start))

        width, total = self.columns.shape
        unroll = width <= _UNROLL and total > _CPU_BLOCK and self.width is None
        stop = width if self.width is None else self.width
        done: Array = jax.lax.fori_loop(0, stop, visit, state, unroll=unroll)
        return done
