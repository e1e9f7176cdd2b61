"""A sparse matrix laid out for XLA: each row is cut into strips of one width.

Sums within a strip are unrolled, which is several times faster than a segment sum over the
entries, and a long row takes more strips instead of widening the others.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

MAX_WIDTH = 16

_STRIP_COST = 3  # entries that could be read in the time it takes to find a strip's row
_CPU_BLOCK = 2**14  # entries whose temporaries stay in cache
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


def add_up(terms: Array) -> Array:
    """`terms.sum(0)`. XLA fuses a few additions with their neighbours, but not a reduction."""
    return functools.reduce(jnp.add, terms) if len(terms) <= MAX_WIDTH else terms.sum(0)


def each(function: Callable[..., Array], *stacks: Array) -> Array:
    """Map over the first axis. One vector at a time stays in cache, and compiles once."""
    if len(stacks[0]) == 1:
        return function(*(stack[0] for stack in stacks))[None]
    mapped: Array = jax.lax.map(lambda vectors: function(*vectors), stacks)
    return mapped


class Entries(NamedTuple):
    """Some strips of a matrix, as width by strips. `values` is 0 where there is no entry."""

    columns: Array
    values: Array
    rows: Array | None
    start: Array | int

    def of_column(self, vector: Array) -> Array:
        """The element of `vector` at each entry's column."""
        return vector.at[self.columns].get(**_UNCHECKED)

    def of_row(self, vector: Array) -> Array:
        """The element of `vector` at each entry's row."""
        if self.rows is None:
            return jax.lax.dynamic_slice_in_dim(vector, self.start, self.values.shape[1])[None]
        return vector.at[self.rows].get(**_UNCHECKED)[None]

    def row_numbers(self) -> Array:
        rows = self.start + jnp.arange(self.values.shape[1]) if self.rows is None else self.rows
        return rows[None]


Term = Callable[[Entries], Array]


class Strips(NamedTuple):
    """`values[i, s]` lies in column `columns[i, s]` of row `rows[s]`, or of row s if no `rows`."""

    columns: Array
    values: Array
    rows: Array | None
    shape: tuple[int, int]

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

        def write(sums: Array, entries: Entries, fresh: Array) -> Array:
            own = add_up(jnp.where(entries.values > 0, term(entries), 0).astype(dtype))
            if entries.rows is None:
                return jax.lax.dynamic_update_slice_in_dim(sums, own, entries.start, 0)
            return sums.at[entries.rows].add(jnp.where(fresh, own, 0), **_UNCHECKED)

        return self._sweep(write, jnp.zeros(self.shape[0], dtype))

    def column_sums(self, term: Term) -> Array:
        """For each column, the sum of `term` over its entries."""
        return self.tally(lambda entries: entries.columns, term, self.shape[1])

    def tally(self, cell: Term, term: Term, size: int) -> Array:
        """For each of `size` cells, the sum of `term` over the entries in that `cell`."""

        def add(sums: Array, entries: Entries, fresh: Array) -> Array:
            terms = jnp.where((entries.values > 0) & fresh[None], term(entries), 0.0)
            return sums.at[cell(entries)].add(terms, **_UNCHECKED)

        return self._sweep(add, jnp.zeros(size))

    def _sweep(self, update: Callable[[Array, Entries, Array], Array], sums: Array) -> Array:
        """Visit the strips a block at a time, so that nothing as large as the matrix is made."""
        width, total = self.columns.shape
        on_cpu = jax.default_backend() == "cpu"
        n_blocks = -(-total * width // (_CPU_BLOCK if on_cpu else _CPU_BLOCK**2))
        size = -(-total // n_blocks)

        def visit(i: Any, sums: Array) -> Array:
            start = jnp.minimum(i * size, total - size)  # the last block slides back into bounds
            columns, values, rows = jax.tree.map(
                lambda x: jax.lax.dynamic_slice_in_dim(x, start, size, -1), self[:3]
            )
            fresh = start + jnp.arange(size) >= i * size
            return update(sums, Entries(columns, values, rows, start), fresh)

        return visit(0, sums) if n_blocks == 1 else jax.lax.fori_loop(0, n_blocks, visit, sums)
