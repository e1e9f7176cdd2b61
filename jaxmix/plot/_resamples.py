"""Bootstrap distributions."""

import itertools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxmix._core.text import entries, entry_of, number, span
from jaxmix._inference.bootstrap import Bootstrap
from jaxmix.plot._axes import DATA, INK, Axes, axis, legend, literal, note

_MOST_ROWS = 12


def bootstrap(
    result: Bootstrap, quantities: str | Sequence[str] | None = None, *, ax: "Axes | None" = None
) -> Axes:
    """The replicates of each quantity, with its estimate and interval, each on its own scale.

    Args:
        result: a bootstrap of one data set.
        quantities: names as the result prints them, such as `"biases[0]"`, or `"biases"` for all
            of those. By default, all; at most twelve are drawn.
        ax: the axis to draw on.
    """
    if not isinstance(result, Bootstrap) or np.ndim(result.status) != 1:
        raise ValueError("result must be what jm.bootstrap returns for one data set")
    found = _chosen(result.estimate, quantities)
    trees = result.bootstrap_distribution, result.estimate, *result.confidence_interval
    leaves = list(zip(*map(jax.tree.leaves, trees), strict=True))
    rows = {
        literal(name): [entry_of(x, index).astype(float) for x in leaves[position]]
        for name, position, index in found[:_MOST_ROWS]
    }
    ax = axis(ax, height=4.0 if len(rows) == 1 else 0.6 + 0.8 * len(rows))
    if len(rows) == 1:
        _alone(ax, *next(iter(rows.items())))
    else:
        _stacked(ax, list(rows.values()))
        ax.set_yticks(0.3 - np.arange(len(rows)), list(rows))
    failed = max(np.isnan(row[0]).sum() for row in rows.values())
    notes = [f"{len(result.status):,} resamples" + (f", {failed:,} failed" if failed else "")]
    notes += [f"the first {_MOST_ROWS} quantities"] * (len(found) > _MOST_ROWS)
    note(ax, "; ".join(notes))
    return ax


def _chosen(estimate: Any, quantities: str | Sequence[str] | None) -> list[Any]:
    wanted: Any = [quantities] if isinstance(quantities, str) else quantities or [None]
    found = []
    for name in wanted:
        matching = (x for x in entries(estimate) if name in (None, x[0], x[0].partition("[")[0]))
        if not (some := list(itertools.islice(matching, _MOST_ROWS + 1))):
            known = ", ".join(x[0] for x in itertools.islice(entries(estimate), _MOST_ROWS))
            raise ValueError(f"the bootstrap has no quantity {name!r}; its first ones are {known}")
        found += some
    return found


def _bars(replicates: Any, *marks: Any) -> tuple[Any, Any]:
    """A histogram that reaches every finite mark, and that a stray replicate does not squash."""
    finite = replicates[np.isfinite(replicates)]
    reach = [*(np.quantile(finite, [0.001, 0.999]) if len(finite) else []), *marks]
    low, *_, high = sorted(filter(np.isfinite, reach * 2)) or [0.0, 1.0]
    margin = max(0.06 * (high - low), 1e-9 * abs(high)) or 1.0
    bins = int(np.clip(1.5 * np.sqrt(len(finite)), 15, 70))
    return np.histogram(finite, bins, (low - margin, high + margin))


def _alone(ax: Axes, name: str, row: list[Any]) -> None:
    heights, edges = _bars(*row)
    _, estimate, low, high = row
    ax.stairs(heights, edges, fill=True, color=DATA)
    left, right = np.clip([low, high], edges[0], edges[-1])
    ax.axvspan(
        left, right, ymax=0.84, color="C0", alpha=0.16, lw=0, label=f"Interval: {span(low, high)}"
    )
    ax.axvline(estimate, ymax=0.84, color="C0", linewidth=2, label=f"Estimate: {number(estimate)}")
    ax.set(xlabel=name, ylabel="Resamples", ylim=(0, 1.25 * max(heights.max(), 1)))
    legend(ax)


def _stacked(ax: Axes, rows: list[list[Any]]) -> None:
    for i, row in enumerate(rows):
        heights, edges = _bars(*row)
        at = np.interp(row[1:], edges[[0, -1]], [0, 1])
        tops = 0.6 * heights / max(heights.max(), 1) - i
        ax.stairs(tops, np.linspace(0, 1, len(edges)), baseline=-i, fill=True, color=DATA)
        ax.plot(at[1:], [-i, -i], color="C0", linewidth=3, solid_capstyle="butt")
        ax.plot(at[0], -i, "o", color="C0", markeredgecolor="white", markersize=8)
        spread = 10 * (row[3] - row[2])
        places = [(at[0], 0.13, "center"), (at[1], -0.2, "right"), (at[2], -0.2, "left")]
        for value, (x, y, side) in zip(row[1:], places, strict=True):
            if not np.isnan(value):
                text = number(value, spread)
                ax.text(x, y - i, text, ha=side, va="center", fontsize="small", color=INK)
    ax.set(xlim=(-0.08, 1.08), ylim=(0.6 - len(rows), 0.7), xticks=[])
    ax.set_xlabel("Estimates and intervals, each on its own scale")
    ax.tick_params(axis="y", length=0)
    ax.spines[:].set_visible(False)
