"""What inference needs of any family's data."""

import abc
from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import numpy as np
from jax import Array

from jaxmix._core.display import Page
from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault, nonnegative
from jaxmix._core.layouts import by_row, public_name, spread_out
from jaxmix._core.padding import with_zeros
from jaxmix._core.records import Record, array
from jaxmix._core.sizing import bucket
from jaxmix._core.text import counted
from jaxmix.numerics.multinomial import resample_counts
from jaxmix.numerics.precision import namespace

_ROUNDING = 0.01  # expected counts pass as units if rounding them would move no more than this


class Data(Record, abc.ABC):
    """Rows, each standing for `counts` independent units. Padding has count 0."""

    counts: Array = array(1, rows=True)

    @property
    @abc.abstractmethod
    def max_k(self) -> Any:
        """The most components that these data can identify."""

    @property
    def m(self) -> Any:
        """The number of units."""
        return self.counts.sum(-1)

    @property
    def n_rows(self) -> int:
        return self.counts.shape[-1]

    def most(self, values: Any) -> Any:
        """The largest of `values`, one for each row, among the rows that stand for some unit."""
        xp = namespace(self)
        values, counts = xp.broadcast_arrays(values, self.counts)
        return xp.where(counts > 0, values, 0).max(-1)

    @entry(returns="data")
    def resample(self, key: Any) -> Self:
        """Draw m units with replacement: the same rows with new counts."""
        return self.replace(counts=resample_counts(key, self.counts))

    def faults(self) -> Iterator[Fault]:
        """What is wrong with these data, whether their values are known or traced."""
        yield from nonnegative("counts", self.counts)
        if "groups" not in self.labels:  # an empty group gets a status, and stops no other
            yield Fault("data", "must hold at least one unit", self.m == 0, self.m, rank=0)

    def unit_faults(self) -> Iterator[Fault]:
        """What is wrong for an answer that depends on m, which shares or densities do not give."""
        fractions = abs(self.counts - namespace(self).round(self.counts))
        rule = (
            "must be numbers of units, since the answer depends on how many there are. Shares and "
            "weights will not do: counts must be whole"
        )
        fractional = (fractions.sum(-1) > _ROUNDING * self.m)[..., None] & (fractions > 0)
        yield Fault("counts", rule, fractional, self.counts)

    def padded(self, *, batched: bool) -> Self:
        """Add empty rows up to a round size. `batched` says that many fits will pay for them."""
        return self.padded_to(bucket(self.n_rows))

    def padded_to(self, n_rows: int) -> Self:
        if n_rows == self.n_rows:
            return self
        return self.map_rows(lambda x, axis: with_zeros(x, axis, n_rows))

    def trimmed(self, like: Self) -> Self:
        """Undo `like.padded`, on data that came out of compiled code without their labels."""
        labelled = self.replace(**like.labels)
        if self.n_rows <= like.n_rows or np.any(self.counts[..., like.n_rows :]):
            return labelled  # a sample like `like` may have needed rows of its own
        return labelled.map_rows(lambda x, axis: np.take(x, np.arange(like.n_rows), axis))

    def map_rows(self, function: Callable[[Any, int], Any]) -> Self:
        """Apply `function(field, axis of its rows)` to each field that has rows."""
        changes = {}
        for field in self.fields():
            if field.metadata.get("rows"):
                leaves, tree = jax.tree.flatten(getattr(self, field.name))
                rank = field.metadata["rank"]
                changes[field.name] = jax.tree.unflatten(
                    tree, [function(x, x.ndim - rank) for x in leaves]
                )
        return self.replace(**changes)

    def _page(self) -> Page:
        name, data = public_name(type(self)), spread_out(self)
        if shape := self.batch_shape:
            rows = by_row({"m": data.m, "max_k": data.max_k}, shape, self.labels.get("groups"))
            return [f"{name}, a batch of shape {shape}", *rows]
        title = f"{name}: {counted(data.m, 'unit')} in {counted(self.n_rows, 'row')}"
        return [title, *data.replace(**self.labels)._rows()]

    def _rows(self) -> Page:
        """What one data set prints under its title."""
        return by_row(self, (self.n_rows,))
