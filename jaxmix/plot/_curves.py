"""Curves on log axes: a search for the sample complexity, and the table of a study."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxmix._core.text import number
from jaxmix._inference.crossing import SampleComplexity
from jaxmix.plot._axes import INK, Axes, axis, legend, literal


def sample_complexity(
    result: SampleComplexity | Mapping[Any, SampleComplexity], *, ax: "Axes | None" = None
) -> Axes:
    """The error at each m that was tried, and the m at which it meets the accuracy.

    Args:
        result: what `jm.sample_complexity` returns, or a dict of those by name.
        ax: the axis to draw on.
    """
    named = result if isinstance(result, Mapping) else {None: result}
    if not named or not all(isinstance(each, SampleComplexity) for each in named.values()):
        raise ValueError("result must be what jm.sample_complexity returns, or a dict of those")
    ax = axis(ax)
    for name, each in named.items():
        curve = each.curve
        needed = f"m = {number(each.m)}" if each.reached else "not reached"
        label = needed if name is None else f"{literal(name)}: {needed}"
        colour = ax.plot(curve.m, curve.error, ".-", lw=1, alpha=0.7, label=label)[0].get_color()
        if each.reached:
            ends = np.minimum(each.confidence_interval, 3 * curve.m[-1])
            ax.plot(ends, [each.accuracy] * 2, "|-", color=colour, lw=3, ms=14, mew=2, zorder=3)
    for accuracy in {each.accuracy for each in named.values()}:
        ax.axhline(accuracy, color=INK, ls="--", linewidth=1, label=f"Accuracy {accuracy:g}")
    shares = " or ".join(sorted({f"{100 * each.probability:g}%" for each in named.values()}))
    ax.set(xlabel="Units, m", ylabel=f"Error that {shares} of replicates stay within")
    _logarithmic(ax, "x")
    _logarithmic(ax, "y")
    legend(ax)
    return ax


def study(
    table: Any, x: str, y: str, by: str | Sequence[str] | None = None, *, ax: "Axes | None" = None
) -> Axes:
    """A result against a factor. Axes are logarithmic where all that they show is positive.

    Args:
        table: what `jm.study` returns, or some of its rows.
        x: a factor.
        y: a column, or a result's name for its mean. Means get bars of two Monte Carlo errors.
        by: the factors that tell curves apart; by default, all others that vary.
        ax: the axis to draw on.
    """
    import polars as pl

    table = pl.DataFrame(table)
    y = f"{y}_mean" if y not in table and f"{y}_mean" in table else y
    if by is None:
        factors = table.columns[
            : table.columns.index("n_replicates") if "n_replicates" in table else 0
        ]
        by = [name for name in factors if name != x and table[name].n_unique() > 1]
    by = [by] if isinstance(by, str) else list(by)
    if missing := [name for name in (x, y, *by) if name not in table]:
        raise ValueError(f"the table has no column {missing[0]!r}, only {', '.join(table.columns)}")
    if not table[y].dtype.is_numeric():
        raise ValueError(f"y must be a column of numbers, but {y!r} holds {table[y].dtype}")
    if table.select(*{x, *by}).is_duplicated().any():
        raise ValueError(f"a curve has several rows at one {x}; filter the table, or add to by")

    ax, numeric = axis(ax), table[x].dtype.is_numeric()
    levels = table[x].unique(maintain_order=True).to_list()
    noise = y.removesuffix("_mean") + "_mcse"
    curves = table.group_by(by, maintain_order=True) if by else [((), table)]
    markers = (marker for marker in itertools.cycle("os^Dv") for _ in range(10))
    for (labels, rows), marker in zip(curves, markers, strict=False):
        rows = rows.sort(x) if numeric else rows
        at = rows[x].to_numpy() if numeric else list(map(levels.index, rows[x]))
        bars = 2 * rows[noise].to_numpy() if noise in rows else None
        style, name = marker + "-" * numeric, ", ".join(map(literal, labels))
        ax.errorbar(at, rows[y].to_numpy(), bars, fmt=style, markersize=4.5, label=name)

    if not numeric:
        ax.set_xticks(range(len(levels)), list(map(literal, levels)))
        ax.margins(x=0.2)
    elif (table[x] > 0).all():
        _logarithmic(ax, "x", table[x].drop_nulls().unique().to_list())
    lowest = table[y] - 2 * table[noise].fill_nan(0) if noise in table else table[y]
    if len(drawn := lowest.drop_nulls().drop_nans()) and (drawn > 0).all():
        _logarithmic(ax, "y")
    ax.set(xlabel=literal(x), ylabel=literal(y))
    legend(ax, ", ".join(map(literal, by)))
    return ax


def _logarithmic(ax: Axes, which: str, levels: Sequence[float] = ()) -> None:
    """A log scale with plain numbers: at a factor's `levels`, if those are few and apart."""
    from matplotlib import ticker

    ax.set(**{f"{which}scale": "log"})
    scale = getattr(ax, f"{which}axis")
    decades, gaps = np.ptp(np.log10(scale.get_view_interval())), np.diff(np.log10(sorted(levels)))
    if levels and all(gaps > decades / 12):
        scale.set_ticks(levels)
        scale.set_minor_locator(ticker.NullLocator())
    elif decades < 1:
        scale.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
        scale.set_minor_locator(ticker.NullLocator())
    elif decades < 2.5:
        scale.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
    if decades < 6:
        scale.set_major_formatter(
            lambda value, _: f"{value:,.0f}" if value >= 1e3 else f"{value:g}"
        )
    scale.set_minor_formatter(ticker.NullFormatter())
    ax.grid(True, axis=which, color="0.92")  # type: ignore[arg-type]
    ax.set_axisbelow(True)
