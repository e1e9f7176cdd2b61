"""Coins: the distribution of biases, and observed against fitted counts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxmix import coins
from jaxmix._core.results import Status
from jaxmix._core.text import counted, number
from jaxmix.plot._axes import DATA, Axes, axis, legend, literal, note, single

_MOST_SPIKES = 20
_MOST_BARS = 50
_MOST_PAIRS = 10_000


def biases(
    fit: Any,
    intervals: Any = None,
    band: Any = None,
    *,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> Axes:
    """A few biases as spikes with their intervals, or many as a CDF with its band.

    Args:
        fit: a fit or a mixture of coins.
        intervals: a bootstrap of that fit with no statistic, or its `confidence_interval`.
        band: the data, for their 95% band; or `(x, coins.cdf_band(data, x))`.
        label: the mixture's name in the legend, where several share the axis.
        ax: the axis to draw on.
    """
    mixture = single(fit, coins.Mixture, "fit")
    if intervals is not None and band is not None:
        raise ValueError("give intervals, for spikes, or band, for a CDF, but not both")
    name = None if label is None else literal(label)
    if intervals is not None or (band is None and mixture.k <= _MOST_SPIKES):
        ax = _spikes(mixture, intervals, name, ax)
    else:
        ax = _cdf(mixture, band, name, ax)
    ax.set_xlabel("Bias")
    legend(ax)
    return ax


def _spikes(mixture: Any, intervals: Any, name: str | None, ax: "Axes | None") -> Axes:
    ends = getattr(intervals, "confidence_interval", intervals)
    if ends is not None and any(np.shape(getattr(x, "biases", ())) != (mixture.k,) for x in ends):
        raise ValueError(
            "intervals must come from a bootstrap of this fit alone, with no statistic"
        )
    ax, live = axis(ax), mixture.weights > 0
    x, y = mixture.biases[live], mixture.weights[live]
    colour = ax.plot(x, y, "o", markersize=7, label=name, zorder=3, clip_on=False)[0].get_color()
    ax.vlines(x, 0, y, color=colour, linewidth=2)
    if ends is not None:
        (left, bottom), (right, top) = ((end.biases[live], end.weights[live]) for end in ends)
        boxes = ax.bar(
            left, top - bottom, right - left, bottom, align="edge", color=colour, alpha=0.16
        )
        boxes.set_label("" if name else "Intervals of bias and weight")
    ax.use_sticky_edges = False
    ax.margins(0.15)
    ax.autoscale()
    low, high = ax.get_xlim()
    ax.set(xlim=(max(low, -0.02), min(high, 1.02)), ylim=(0, None), ylabel="Share of coins")
    return ax


def _cdf(mixture: Any, band: Any, name: str | None, ax: "Axes | None") -> Axes:
    order = np.argsort(mixture.biases)
    atoms, shares = mixture.biases[order], np.cumsum(mixture.weights[order])
    first, last = atoms[np.searchsorted(shares, [0.002, 0.998])]
    margin = 0.3 * (last - first) or 0.1 * min(first, 1 - first) or 0.1
    left, right = max(first - margin, 0), min(last + margin, 1)
    if isinstance(band, coins.Histogram):
        x = np.linspace(left, right, 64)
        band = x, coins.cdf_band(single(band, coins.Histogram, "band"), x)
    elif band is not None and not (isinstance(band, tuple) and isinstance(band[-1], coins.Bounds)):
        raise ValueError("band must be the data, or the pair (x, coins.cdf_band(data, x))")

    ax = axis(ax)
    name = name or (band and "Estimate")
    line = ax.step(np.r_[0, atoms, 1], np.r_[0, shares, 1], where="post", lw=2, label=name)[0]
    if band is not None and band[1].status != Status.OK:
        note(ax, "No band: no mixture of coins fits these data")
    elif band is not None:
        order = np.argsort(band[0])
        x, low, high = (
            np.asarray(column)[order] for column in (band[0], band[1].low, band[1].high)
        )
        # A CDF never falls, so each bound holds as far as the next x on one side.
        steps = np.r_[0, x.repeat(2), 1], np.r_[0, low].repeat(2), np.r_[high, 1].repeat(2)
        ax.fill_between(*steps, color=line.get_color(), alpha=0.16, lw=0, label="Confidence band")
    ax.set(xlim=(left, right), ylim=(-0.02, 1.02), ylabel="Share of coins up to this bias")
    return ax


def counts(data: coins.Histogram, mixture: Any, *, ax: "Axes | None" = None) -> Axes:
    """Observed against fitted coins, by their heads; with unequal apertures, by share of heads.

    Args:
        data: a histogram.
        mixture: a fit or a mixture of coins, or a dict of them by name.
        ax: the axis to draw on.
    """
    table: Any = single(data, coins.Histogram, "data")
    named = mixture if isinstance(mixture, Mapping) else {"Fitted": mixture}
    mixtures = {name: single(each, coins.Mixture, "mixture") for name, each in named.items()}
    seen = (table.counts > 0) & (table.tosses > 0)
    if not seen.any():
        raise ValueError("data must hold a coin that was tossed, but no coin was")
    heads, tosses, units = table.heads[seen], table.tosses[seen], table.counts[seen]
    apertures, which = np.unique(tosses, return_inverse=True)

    edges = _edges(heads, tosses, units)
    scale = apertures[0] if len(apertures) == 1 else 1
    centres, width = scale * (edges[1:] + edges[:-1]) / 2, scale * (edges[1] - edges[0])
    ax = axis(ax)
    observed = np.histogram(heads / tosses, edges, weights=units)[0]
    ax.bar(centres, observed, 0.9 * width, color=DATA, label="Observed")
    for name, each in mixtures.items():
        fitted = _expected(each, apertures, np.bincount(which, units), edges)
        ax.plot(centres, fitted, "o-", markersize=4, linewidth=1.5, label=literal(name))

    if len(apertures) == 1:
        ax.set_xlabel(f"Heads in {counted(scale, 'toss', 'tosses')}")
        ax.locator_params("x", integer=True)
    else:
        ax.set_xlabel(f"Share of heads in {number(apertures[0])} to {number(apertures[-1])} tosses")
    ax.set_ylabel("Coins")
    legend(ax)
    return ax


def _edges(heads: Any, tosses: Any, units: Any) -> Any:
    """Bins for the share of heads. With one aperture, each holds as many outcomes as the next."""
    longest = tosses.max()
    low, high = (0, 1) if longest <= 20 else ((heads / tosses).min(), (heads / tosses).max())
    bars = np.clip(2 * np.sqrt(units.sum()), 21, _MOST_BARS)
    width = np.ceil(((high - low) * longest + 1) / bars) / longest
    # A shift keeps every share of heads off the edges, where rounding would pick its bin.
    start = low - 0.500001 / longest if np.ptp(tosses) == 0 else low - 0.500001 * width
    return start + width * np.arange(np.ceil((high - start) / width) + 1)


def _expected(mixture: Any, apertures: Any, units: Any, edges: Any) -> Any:
    """The coins that each bin expects, summed over pairs of an aperture and an atom."""
    from scipy import stats  # slow to import

    if len(apertures) * mixture.k <= _MOST_PAIRS:
        row, atom = np.indices((len(apertures), mixture.k)).reshape(2, -1)
        mass = units[row] * mixture.weights[atom]
    else:  # a lattice of pairs is as good to the eye
        levels = (np.arange(_MOST_PAIRS) + 0.5) / _MOST_PAIRS
        row = np.searchsorted(np.cumsum(units) / units.sum(), levels)
        atom = np.searchsorted(np.cumsum(mixture.weights), levels * _MOST_PAIRS * 0.618034 % 1)
        mass = np.full(_MOST_PAIRS, units.sum() / _MOST_PAIRS)
    tosses = apertures[row, None]
    return np.diff(mass @ stats.binom.cdf(edges * tosses, tosses, mixture.biases[atom, None]))
