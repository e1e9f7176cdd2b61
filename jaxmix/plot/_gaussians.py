"""Gaussians: the components over a histogram or a scatter of the points."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxmix import gaussians
from jaxmix._core.text import counted
from jaxmix.plot._axes import DATA, INK, Axes, axis, legend, literal, note, single

_MOST_DOTS = 5000
_REACH = 6  # standard deviations; a point further from every component would squash the rest


def components(
    data: gaussians.Points,
    mixture: Any,
    columns: Any = None,
    *,
    names: Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """Densities over a histogram of one column, or ellipses over a scatter of two.

    The ellipses hold 50% and 95% of a component.

    Args:
        data: points, with or without counts.
        mixture: a fit or a mixture of Gaussians.
        columns: one or two positions, or entries of `names`. By default, the two columns in which
            the components differ most.
        names: the name of every column of the data.
        ax: the axis to draw on.
    """
    points: Any = single(data, gaussians.Points, "data")
    model: Any = single(mixture, gaussians.Mixture, "mixture")
    d = points.dimension
    if model.dimension != d:
        raise ValueError(f"the mixture has dimension {model.dimension}, but data has {d}")
    default = ["Value"] if d == 1 else [f"Column {i}" for i in range(d)]
    names = default if names is None else list(names)
    if len(names) != d:
        raise ValueError(f"names must name all {d} columns of the data, but has {len(names)}")
    shown = _most_telling(model) if columns is None else _positions(columns, names)

    means, reach = model.means[:, shown], _REACH * _deviations(model)[:, shown]
    x = points.x[:, shown]
    inside = ((x >= (means - reach).min(0)) & (x <= (means + reach).max(0))).all(1)
    if not points.counts @ inside > points.m / 2:  # the mixture is what is far off
        inside[:] = True
    rows = np.flatnonzero(inside & (points.counts > 0))

    ax = axis(ax, height=4.0 if len(shown) == 1 else 4.8)
    if len(shown) == 1:
        notes = _histogram(ax, x[rows, 0], points.counts[rows], points.m, model, shown[0])
    else:
        notes = _scatter(ax, points, rows, model, shown)
        ax.set_ylabel(literal(names[shown[1]]))
    if outside := points.counts @ ~inside:
        notes.append(f"{counted(outside, 'far point')} not shown")
    ax.set_xlabel(literal(names[shown[0]]))
    note(ax, "; ".join(notes))
    legend(ax)
    return ax


def _positions(columns: Any, names: list[str]) -> list[int]:
    given = [columns] if np.ndim(columns) == 0 else list(columns)
    found = [names.index(column) if column in names else column for column in given]
    if len(set(found)) != len(found) or len(found) not in (1, 2):
        raise ValueError(f"columns must be one column or two different ones, not {columns!r}")
    if any(column not in range(len(names)) for column in found):
        raise ValueError(f"columns must be names or positions below {len(names)}, not {columns!r}")
    return list(map(int, found))


def _deviations(mixture: Any) -> Any:
    return np.sqrt(np.diagonal(mixture.covariances, axis1=1, axis2=2))


def _most_telling(mixture: Any) -> list[int]:
    """The two columns with the largest Bhattacharyya distance between the outer components."""
    (a, b), gap = _deviations(mixture)[[0, -1]], mixture.means[0] - mixture.means[-1]
    apart = gap**2 / (a**2 + b**2) / 4 + np.log((a / b + b / a) / 2) / 2
    return sorted(np.argsort(-apart, kind="stable")[:2].tolist())


def _name(j: Any, weight: float) -> str:
    return f"Component {j + 1}: {100 * weight:.3g}%"


def _histogram(ax: Axes, x: Any, units: Any, m: float, mixture: Any, column: int) -> list[str]:
    values = np.unique(x)
    step = np.median(np.diff(values)) if len(values) > 1 else 1.0
    # Rounded or binned values would comb the histogram, unless each bar holds as many of them.
    width = step * np.ceil((np.ptp(x) / step + 1) / np.clip(1.5 * np.sqrt(m), 10, 60))
    start = values[0] - step / 2
    edges = start + width * np.arange((values[-1] - start) // width + 2)
    heights = np.histogram(x, edges, weights=units)[0] / (m * width)
    ax.bar(edges[:-1] + width / 2, heights, 0.94 * width, color=DATA, label="Observed")

    means, deviations = mixture.means[:, column, None], _deviations(mixture)[:, column, None]
    near = means + deviations * np.linspace(-4, 4, 81)
    grid = np.union1d(np.linspace(edges[0] - width, edges[-1] + width, 300), near)
    normal = np.exp(-(((grid - means) / deviations) ** 2) / 2) / (deviations * np.sqrt(2 * np.pi))
    densities, live = mixture.weights[:, None] * normal, np.flatnonzero(mixture.weights)
    for j in live:
        ax.plot(grid, densities[j], color=f"C{j}", lw=2, label=_name(j, mixture.weights[j]))
    if len(live) > 1:
        ax.plot(grid, densities.sum(0), "--", color=INK, linewidth=1.2, label="Mixture")
    # A component on tied values is a needle, which must not flatten the bars.
    top = 1.06 * np.clip(densities.sum(0).max(), heights.max(), 2 * heights.max())
    ax.set(xlim=(edges[0] - width, edges[-1] + width), ylim=(0, top), ylabel="Density")
    return []


def _scatter(ax: Axes, points: Any, rows: Any, mixture: Any, shown: list[int]) -> list[str]:
    from matplotlib.colors import to_rgba_array

    units, notes = points.counts[rows], []
    if len(rows) > _MOST_DOTS:
        drawn = np.random.default_rng(0).choice(rows, _MOST_DOTS, p=units / units.sum())
        rows, units = np.unique(drawn, return_counts=True)
        notes.append(f"A sample of {_MOST_DOTS:,} from {counted(points.m, 'point')}")
    likeliest = mixture.posterior(gaussians.points(points.x[rows])).argmax(1)
    areas = np.minimum(np.clip(1e4 / len(rows), 4, 18) * units / units.mean(), 300)
    colours = to_rgba_array([f"C{j}" for j in range(mixture.k)])[likeliest]
    x, y = points.x[rows][:, shown].T
    ax.scatter(x, y, areas, colours, alpha=0.4, linewidths=0)

    angles = np.linspace(0, 2 * np.pi, 120)
    circle = np.array([np.cos(angles), np.sin(angles)])
    for j in np.flatnonzero(mixture.weights):
        mean = mixture.means[j, shown, None]
        ellipse = np.linalg.cholesky(mixture.covariances[j][np.ix_(shown, shown)]) @ circle
        inner, outer = (mean + np.sqrt(-2 * np.log(1 - share)) * ellipse for share in (0.5, 0.95))
        ax.plot(*inner, color=INK, linewidth=1)
        ax.plot(*outer, color=f"C{j}", linewidth=2, label=_name(j, mixture.weights[j]))
    return notes
