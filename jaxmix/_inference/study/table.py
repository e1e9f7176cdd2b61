"""The tables that a study gives: a row for each condition, or for each replicate."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from jaxmix._inference.study.chunks import Chunk
from jaxmix._inference.study.design import Label
from jaxmix._inference.study.summaries import STATISTICS, Total

Labels = dict[str, Label]


class Conditions(pl.DataFrame):
    """A study's table. In a terminal Polars shows a few columns at each end, and not the means."""

    def __str__(self) -> str:
        results = [x.removesuffix("_mcse") for x in self.columns if x.endswith("_mcse")]
        whole = [x for x in results if all(f"{x}_{y}" in self for y in STATISTICS)]
        hidden = [f"{x}_{y}" for x in whole for y in STATISTICS if y not in ("mean", "mcse")]
        hidden += [x for name in whole if (x := f"{name}_failures") in self and not self[x].sum()]
        brief = pl.DataFrame.__str__(self.drop(hidden))
        more = ", ".join(f"_{y}" for y in STATISTICS if y not in ("mean", "mcse"))
        return f"{brief}\nEach result also has {more} and _failures." if hidden else brief


class Tally:
    """The chunks of one condition so far."""

    def __init__(self) -> None:
        self.n_replicates = 0
        self.totals: defaultdict[str, Total] = defaultdict(Total)

    def add(self, chunk: Chunk) -> None:
        self.n_replicates += chunk.stop - chunk.start
        for name, summary in chunk.summaries.items():
            self.totals[name].add(summary)

    def row(self) -> dict[str, Any]:
        return {"n_replicates": self.n_replicates} | {
            f"{name}_{statistic}": value
            for name in sorted(self.totals)
            for statistic, value in self.totals[name].statistics(self.n_replicates).items()
        }


def _factor(name: str, labels: list[Label]) -> pl.Series:
    """Labels keep their type, unless a factor mixes types that no column can hold."""
    kinds = {type(label) for label in labels} - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        labels = [label if label is None else str(label) for label in labels]
    return pl.Series(name, labels, strict=False)


def _beside(conditions: Sequence[Labels], which: Any, results: pl.DataFrame) -> pl.DataFrame:
    """Put the labels of conditions `which` first. A result gives way to a factor of its name."""
    columns = {
        name: _factor(name, [labels[name] for labels in conditions]).gather(which)
        for name in conditions[0]
    }
    for column in results:
        name = column.name
        while name in columns:
            name += "_result"
        columns[name] = column
    return pl.DataFrame(columns)


def by_condition(conditions: Sequence[Labels], rows: Sequence[dict[str, Any]]) -> pl.DataFrame:
    results = pl.from_dicts(rows, infer_schema_length=None)
    return Conditions(_beside(conditions, np.arange(len(rows)), results))


def rows_of(chunk: Chunk) -> pl.DataFrame:
    rows = {"replicate_result" if x == "replicate" else x: y for x, y in (chunk.rows or {}).items()}
    return pl.DataFrame({"replicate": np.arange(chunk.start, chunk.stop), **rows})


def stacked(parts: Sequence[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(parts, how="diagonal")


def by_replicate(
    conditions: Sequence[Labels], parts: Sequence[tuple[int, pl.DataFrame]]
) -> pl.DataFrame:
    """`parts` holds rows, each with the position of its condition."""
    positions, frames = zip(*parts, strict=True)
    return _beside(conditions, np.repeat(positions, list(map(len, frames))), stacked(frames))
