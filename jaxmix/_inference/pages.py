"""How the results of inference print."""

from typing import Any

import jax
import numpy as np

from jaxmix._core.display import Page, Table
from jaxmix._core.layouts import by_row
from jaxmix._core.results import tally
from jaxmix._core.text import counted, entries, entry_of, number


def _size(tree: Any) -> int:
    return sum(map(np.size, jax.tree.leaves(tree)))


def bootstrap(result: Any) -> Page | None:
    if not np.ndim(result.status):
        return None
    trees = result.estimate, *result.confidence_interval, result.standard_error
    leaves = list(zip(*map(jax.tree.leaves, trees), strict=True))

    def row(name: str, leaf: int, index: tuple[int, ...]) -> list[Any]:
        *values, error = (entry_of(x, index) for x in leaves[leaf])
        return [name, *(number(x, 100 * error) for x in values), error]

    rows = (row(*entry) for entry in entries(result.estimate))
    return [
        f"Bootstrap of {counted(len(result.status), 'resample')}",
        Table(["", "estimate", "low", "high", "standard_error"], rows, _size(result.estimate)),
        f"Status: {tally(result.status)}",
    ]


def simulation(result: Any) -> Page | None:
    if not np.ndim(result.status):
        return None

    def row(name: str, values: Any) -> list[Any]:
        finite = values[np.isfinite(values)]
        if not len(finite):
            return [name, *[np.nan] * 5]
        return [name, finite.mean(), finite.std(), *np.quantile(finite, [0.05, 0.5, 0.95])]

    trees = {"errors": result.errors}, result.values
    rows = (
        row(name, entry_of(jax.tree.leaves(tree)[leaf], index).astype(float))
        for tree in trees
        for name, leaf, index in entries(tree, first_axis=1)
    )
    count = len(result.status)
    return [
        f"Simulation of {counted(count, 'replicate')}",
        Table(["", "mean", "std", "5%", "median", "95%"], rows, _size(trees) // count),
        f"Status: {tally(result.status)}",
    ]


def selection(result: Any) -> Page | None:
    if shape := np.shape(result.k):
        return [
            f"Selection: a batch of shape {shape}",
            *by_row({"p_value": result.p_value}, shape, k=np.asarray(result.k)),
        ]
    columns = zip(result.log_likelihood, result.bic, result.p_value, strict=True)
    rows = (
        [k, f"{likelihood:,.2f}", f"{bic:,.2f}", "" if np.isnan(p) else p]
        for k, (likelihood, bic, p) in enumerate(columns, 1)
    )
    table = Table(["k", "log_likelihood", "bic", "p_value against k+1"], rows, len(result.bic))
    return [f"Selection: k = {number(result.k)}", table]


def sample_complexity(result: Any) -> Page:
    curve = result.curve
    kept = np.unique(np.linspace(0, len(curve.m) - 1, 8).round().astype(int))
    return [
        f"SampleComplexity: {result.message}",
        f"For an error of at most {result.accuracy:g} with probability {result.probability:g}. "
        f"{len(kept)} of {counted(len(curve.m), 'size')} tried:",
        Table(curve._fields, zip(*(column[kept] for column in curve), strict=True)),
    ]
