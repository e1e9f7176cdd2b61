"""Frozen pytrees whose fields know their rank, so that leading axes can be read as a batch."""

import dataclasses
from collections.abc import Iterator
from typing import Any, Self, dataclass_transform

import jax
import numpy as np

from jaxmix._core.display import Page, shown
from jaxmix.numerics.precision import namespace


def array(rank: int, *, limits: tuple[float, float] = (-np.inf, np.inf), rows: bool = False) -> Any:
    """A field with `rank` axes of its own. `rows` marks one whose first axis is the data's rows."""
    return dataclasses.field(metadata={"rank": rank, "limits": limits, "rows": rows})


def static(*, default: Any = dataclasses.MISSING) -> Any:
    """A hashable field that is part of the compilation key."""
    return dataclasses.field(default=default, metadata={"static": True})


def label() -> Any:
    """A field that stays on the host: compiled code never sees it, and it is None in a trace."""
    return dataclasses.field(default=None, metadata={"label": True})


@shown(lambda record: record._page())
@dataclass_transform(frozen_default=True, field_specifiers=(array, static))
class Record:
    """Base of data sets, mixtures and results. A subclass may write its own checking `__init__`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        dataclasses.dataclass(
            cls, frozen=True, eq=False, repr=False, init="__init__" not in vars(cls)
        )
        fields = cls.fields()
        fixed = [field.name for field in fields if "static" in field.metadata]
        children = [field.name for field in fields if not {"static", "label"} & {*field.metadata}]

        # `register_dataclass` would run the constructor's checks on every rebuild.
        def flatten(record: Record) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            keyed = [(jax.tree_util.GetAttrKey(name), getattr(record, name)) for name in children]
            return keyed, tuple(getattr(record, name) for name in fixed)

        def rebuild(statics: Any, values: Any) -> Record:
            return cls.unchecked(**dict(zip([*fixed, *children], [*statics, *values], strict=True)))

        jax.tree_util.register_pytree_with_keys(cls, flatten, rebuild)

    @classmethod
    def fields(cls) -> tuple[dataclasses.Field[Any], ...]:
        return dataclasses.fields(cls)  # type: ignore[arg-type]

    @classmethod
    def unchecked(cls, **values: Any) -> Self:
        """Build a record from its fields as they are, with no conversion or check."""
        record = object.__new__(cls)
        vars(record).update(values)
        return record

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, unchecked."""
        return self.unchecked(**{**vars(self), **changes})

    @property
    def labels(self) -> dict[str, Any]:
        """The host-only fields that are set."""
        names = (field.name for field in self.fields() if "label" in field.metadata)
        return {name: value for name in names if (value := getattr(self, name)) is not None}

    def ranks(self) -> Iterator[int]:
        """For each leaf, how many trailing axes belong to one member of the batch."""
        for field in self.fields():
            value = getattr(self, field.name)
            if "rank" in field.metadata:
                yield from [field.metadata["rank"]] * len(jax.tree.leaves(value))
            elif isinstance(value, Record):
                yield from value.ranks()

    def at_limit(self, side: int) -> Self:
        """The same record with each field's lower (0) or upper (1) limit in place of its array."""
        limits = {
            field.name: value.at_limit(side)
            if isinstance(value, Record)
            else field.metadata["limits"][side]
            for field in self.fields()
            if isinstance(value := getattr(self, field.name), Record) or "limits" in field.metadata
        }
        return self.replace(**limits)

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The leading axes. A field without them is shared by the whole batch."""
        leaves = zip(jax.tree.leaves(self), self.ranks(), strict=True)
        return np.broadcast_shapes(*(np.shape(x)[: np.ndim(x) - rank] for x, rank in leaves))

    def __getitem__(self, index: Any) -> Self:
        """Index the batch axes."""
        if not (batch := self.batch_shape):
            raise TypeError(f"this {type(self).__name__} is not a batch")

        def pick(leaf: Any, rank: int) -> Any:
            if np.ndim(leaf) == rank:
                return leaf
            own = leaf.shape[leaf.ndim - rank :]
            return namespace(leaf, index).broadcast_to(leaf, batch + own)[index]

        leaves, tree = jax.tree.flatten(self)
        picked: Self = jax.tree.unflatten(tree, list(map(pick, leaves, self.ranks())))
        labels = self.labels
        if "groups" in labels:
            labels["groups"] = labels["groups"][index] if picked.batch_shape else None
        return picked.replace(**labels)

    def _page(self) -> Page | None:
        """What to print, asked only where every field holds known numbers. None for one line."""
        return None
