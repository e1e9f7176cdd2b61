"""`jaxmix coins --by`: every group in one batch, and a row for each."""

import sys
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import polars as pl

from jaxmix import coins
from jaxmix._cli import report
from jaxmix._cli.coins import Records, mean_and_deviation
from jaxmix._cli.figures import panels
from jaxmix._cli.options import Request
from jaxmix._cli.tables.writing import write_table
from jaxmix._cli.terminal import busy, is_watched, note, say, show_table
from jaxmix._core.progress import progress_bar
from jaxmix._core.results import Status
from jaxmix._core.text import counted, number, span
from jaxmix._inference.select_k import select_k
from jaxmix.plot._axes import axis, literal

_SECONDS_A_ROW = 3e-6  # in a refit
_AT_ONCE = 256  # distributions between two steps of the progress bar
_MOST_SHOWN = 40  # groups that a terminal lists, and that a figure names


class Fits(NamedTuple):
    """Arrays with a first axis of groups. A group's k may leave the last components NaN."""

    mixture: coins.Mixture
    log_likelihood: Any
    status: Any
    intervals: Any


def run(records: Records, request: Request) -> None:
    data = _in_natural_order(records.data)
    resamples: Counter[str] = Counter()
    if request.k is None:
        if request.resamples:
            note("Groups get intervals only with --k, so --resamples is not used.")
        fits, count = _distributions(data), 0
        mean, deviation = mean_and_deviation(fits.mixture)
        spread_shows = (data.m > 1) & (data.aperture > 1)
        deviation = np.where(spread_shows, deviation, np.nan)
        more = columns = {"mean": mean, "deviation": deviation}
    else:
        count = report.n_resamples(request, _SECONDS_A_ROW * data.counts.size)
        ks = _chosen_ks(request, data)
        fits = _spikes(request.seed, data, ks, count, resamples)
        more, columns = {"k": ks}, dict(_component_columns(fits))
    status = report.status_names(fits.status)

    if request.json:
        fields = fits._asdict() | {"status": status, "resamples": resamples or None}
        read = {"groups": data.groups, "rows": records.table.n_rows, "units": data.m}
        report.show_json(**fields, **read, **more)
    else:
        say(records.describe())
        _show_rows(str(records.by), data, columns, status)
        _show_footer(fits, request, count, resamples)
    if request.out:
        table = {"coins": data.m, **columns, "log_likelihood": fits.log_likelihood}
        labels = pl.DataFrame({str(records.by): data.groups.tolist()})
        write_table(request.out, labels, pl.DataFrame(table | {"status": status}).fill_nan(None))
    if request.plot:
        with panels(request.plot, height=2 + 0.2 * min(len(status), _MOST_SHOWN)) as ax:
            _draw(ax, str(records.by), data.groups, fits.mixture, spikes=request.k is not None)


def _in_natural_order(data: coins.Histogram) -> coins.Histogram:
    """Labels sort as text, which would put group 10 before group 2."""
    if not all(label.isdecimal() for label in data.groups):
        return data
    return data[np.argsort([len(label.lstrip("0")) for label in data.groups], kind="stable")]


def _distributions(data: coins.Histogram) -> Fits:
    parts, size = [], len(data.groups)
    with progress_bar(size, is_watched()) as advance:
        for start in range(0, size, _AT_ONCE):
            fit = coins.fit_distribution(data[start : start + _AT_ONCE])
            parts.append(Fits(fit.mixture, fit.log_likelihood, fit.status, None))
            advance(len(fit.status))
    return _joined(parts)


def _chosen_ks(request: Request, data: coins.Histogram) -> Any:
    if request.k != "auto":
        return np.full(data.batch_shape, int(str(request.k)))
    with busy("Fitting each k"):  # tests would refit every group hundreds of times
        return select_k(0, data, coins.fit, max_k=report.MOST_TRIED, criterion="bic").k


def _spikes(seed: int, data: coins.Histogram, ks: Any, count: int, resamples: Counter[str]) -> Fits:
    """Fit together the groups that share a k, and add to the tally of `resamples`."""

    def widened(x: Any) -> Any:
        return np.pad(x, [(0, 0), (0, ks.max() - x.shape[1])], constant_values=np.nan)

    parts = []
    for k in sorted(set(ks.tolist())):
        own, estimator = data[ks == k], partial(coins.fit, k=k)
        with busy("Fitting"):
            fit = estimator(own)
        ends, answered = None, fit.status < Status.NOT_IDENTIFIED
        if found := report.resampled(seed, own, estimator, count):
            resamples.update(report.tally(found.status[:, answered]))
            blanked = partial(np.where, ~answered[:, None], np.nan)
            ends = jax.tree.map(blanked, found.confidence_interval)
        mixture, ends = jax.tree.map(widened, (fit.mixture, ends))
        parts.append(Fits(mixture, fit.log_likelihood, fit.status, ends))
    place = np.argsort(np.argsort(ks, kind="stable"))
    return jax.tree.map(lambda x: x[place], _joined(parts))  # type: ignore[no-any-return]


def _joined(parts: list[Fits]) -> Fits:
    return jax.tree.map(lambda *x: np.concatenate(x), *parts)  # type: ignore[no-any-return]


def _component_columns(fits: Fits) -> Iterator[tuple[str, Any]]:
    parts = dict(zip(["", "_low", "_high"], [fits.mixture, *(fits.intervals or ())], strict=False))
    for j in range(fits.mixture.k):
        for name, field in [("weight", "weights"), ("bias", "biases")]:
            for suffix, mixture in parts.items():
                yield f"{name}_{j + 1}{suffix}", getattr(mixture, field)[:, j]


def _show_rows(by: str, data: coins.Histogram, columns: dict[str, Any], status: Any) -> None:
    """A line for each group, with its intervals on another."""
    names = [name for name in columns if not name.endswith(("_low", "_high"))]
    shown = min(len(status), _MOST_SHOWN) if sys.stdout.isatty() else len(status)

    def cells(i: int, write: Any, *suffixes: str) -> list[str]:
        rows = ([columns[name + suffix][i] for suffix in suffixes] for name in names)
        return ["" if np.isnan(row[0]) else write(*row) for row in rows]

    rows = []
    for i, units in enumerate(data.m[:shown]):
        rows.append([data.groups[i], number(units), *cells(i, number, ""), status[i]])
        if len(names) < len(columns) and any(spans := cells(i, span, "_low", "_high")):
            rows.append(["", "", *spans, ""])
    headings = (name.replace("_", " ").capitalize() for name in names)
    show_table([by, "Coins", *headings, "Status"], rows)
    if shown < len(status):
        say(f"These are the first {shown} of {len(status):,} groups. --out writes them all.")


def _show_footer(fits: Fits, request: Request, count: int, resamples: Counter[str]) -> None:
    for name, n in report.tally(fits.status).items():
        say(f"{name}, {counted(n, 'group')}: {report.message(Status[name])}")
    if request.k is None:
        say("The mean and standard deviation are those of the biases within each group.")
    if request.k == "auto":
        say(f"Each group has the k with the lowest BIC, up to {report.MOST_TRIED}.")
    if count:
        report.show_resamples(count, resamples)


def _draw(ax: Any, by: str, labels: Any, mixture: coins.Mixture, *, spikes: bool) -> None:
    """Groups from the lowest mean bias up, each as its spikes or as its mean and deviation."""
    weights, biases = np.nan_to_num(mixture.weights), np.nan_to_num(mixture.biases)
    mean, deviation = mean_and_deviation(mixture.replace(weights=weights, biases=biases))
    fitted = np.flatnonzero(weights.any(1))
    order = fitted[np.argsort(mean[fitted], kind="stable")]
    rows, named = np.arange(len(order)), len(order) <= _MOST_SHOWN
    scale = min(1, 3 * _MOST_SHOWN / max(len(order), 1)) ** 0.7
    axis(ax)
    if spikes:
        for x, area in zip(biases[order].T, weights[order].T, strict=True):
            ax.scatter(x, rows, 120 * scale * area, linewidths=0, rasterized=not named)
        ax.set_xlabel("Bias of each type, with its weight as area")
    else:
        low, high = mean[order] - deviation[order], mean[order] + deviation[order]
        ax.hlines(rows, low.clip(0), high.clip(max=1), alpha=0.4, lw=2 * scale)
        ax.scatter(mean[order], rows, 30 * scale, linewidths=0, rasterized=not named)
        ax.set_xlabel("Mean bias, and one standard deviation each way")
    if named:
        ax.set_yticks(rows, list(map(literal, labels[order])))
        ax.set_ylim(-0.6, max(len(order), 1) - 0.4)
    ax.set_ylabel(literal(by) + ("" if named else ", ranked by mean bias"))
    if unfitted := len(labels) - len(order):
        ax.set_title(f"{counted(unfitted, 'group')} with no fit", loc="right", color="grey")
