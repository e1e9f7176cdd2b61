"""Points in blocks that fit the cache, and sums over them. No step holds more than a block."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.data import Points
from jaxmix.numerics.definite import product
from jaxmix.numerics.quadrics import gram, total

T = TypeVar("T")

BLOCK = 1024
_GOLDEN = (5**0.5 - 1) / 2
_RUN = 8  # rows that stay together, so that reading a block wastes little of each cache line
_STORE_UP_TO = 2**24  # coordinates; beyond this, a second copy of the data costs too much memory


class Cloud(NamedTuple):
    """Blocks of points z, as columns, with their counts.

    A block takes runs of rows from all over the data, so a few blocks are a fair sample even of
    sorted data.
    """

    points: Array
    """z, as (blocks, d, rows); or with `change`, the data as (runs, blocks, rows of a run, d)."""
    counts: Array
    change: tuple[Array, Array | None] | None = None
    """The centre and the matrix that turn a block of the data into z whenever it is read."""
    used: Array | None = None
    """Sums run over this many blocks; by default, over all."""

    @classmethod
    def of(cls, data: Points) -> Self:
        """The data in their own units."""
        blocks = -(-data.n_rows // BLOCK)
        extra = -data.n_rows % (BLOCK if blocks > 1 else _RUN)
        x = jnp.pad(data.x, ((0, extra), (0, 0))).reshape(-1, blocks, _RUN, data.dimension)
        counts = jnp.pad(data.counts, (0, extra)).reshape(-1, blocks, _RUN)
        return cls(x, counts.swapaxes(0, 1).reshape(blocks, -1), (jnp.zeros(data.dimension), None))

    @property
    def dimension(self) -> int:
        return self.points.shape[1 if self.change is None else -1]

    @property
    def n_blocks(self) -> int:
        return len(self.counts)

    def block(self, i: Array | int) -> tuple[Array, Array]:
        if self.change is None:
            return self.points[i], self.counts[i]
        centre, matrix = self.change
        z = (self.points[:, i].reshape(-1, self.dimension) - centre[None]).T
        return z if matrix is None else product(matrix, z), self.counts[i]

    def heaviest(self) -> Array:
        """The point with the largest count."""
        block, column = jnp.divmod(jnp.argmax(self.counts), self.counts.shape[1])
        return self.block(block if self.n_blocks > 1 else 0)[0][:, column]

    def without(self, rows: Array) -> Self:
        return self._replace(counts=jnp.where(rows, 0.0, self.counts))

    def stored(self) -> Self:
        """The same cloud with z computed once and for all, where memory allows."""
        if self.points.size > _STORE_UP_TO:
            return self
        return self._replace(points=self.map(lambda z, _: z), change=None)

    def map(self, function: Callable[[Array, Array], T]) -> T:
        """`function(z, counts)` for each block, stacked."""
        if self.n_blocks == 1:
            return jax.tree.map(lambda x: x[None], function(*self.block(0)))  # type: ignore[no-any-return]
        return jax.lax.map(lambda i: function(*self.block(i)), jnp.arange(self.n_blocks))  # type: ignore[no-any-return]

    def sum(self, function: Callable[[Array, Array], T]) -> T:
        """The sum of `function(z, counts)` over the blocks in use."""
        if self.n_blocks == 1:
            return function(*self.block(0))
        term = jax.jit(lambda i: function(*self.block(i)))  # so that it is traced only once

        # Neighbouring blocks hold neighbouring rows, so a sample takes blocks that are far apart.
        order = np.arange(self.n_blocks)
        order = order if self.used is None else np.argsort(order * _GOLDEN % 1)

        def add(i: Array, sums: Any) -> Any:
            return jax.tree.map(jnp.add, sums, term(jnp.asarray(order)[i]))

        zero = jax.tree.map(jnp.zeros_like, term.eval_shape(0))
        return jax.lax.fori_loop(0, self.n_blocks if self.used is None else self.used, add, zero)  # type: ignore[no-any-return]

    def mean(self, function: Callable[[Array, Array], T]) -> T:
        """Like `sum`, for each unit."""
        sums, m = self.sum(lambda z, counts: (function(z, counts), total(counts)))
        return jax.tree.map(lambda x: x / m, sums)  # type: ignore[no-any-return]

    def totals(self) -> Array:
        """Σ count × uuᵀ for u = (1, z): the number of units, and their first two moments."""
        return self.sum(gram)
