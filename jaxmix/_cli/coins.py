"""`jaxmix coins`, for one population."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import jaxmix as jm
from jaxmix import coins
from jaxmix._cli import report
from jaxmix._cli.figures import panels
from jaxmix._cli.options import Request, Source
from jaxmix._cli.tables.reading import read_table
from jaxmix._cli.tables.table import Table
from jaxmix._cli.tables.writing import check_columns, write_table
from jaxmix._cli.terminal import busy, note, say, show_table
from jaxmix._core.results import Status
from jaxmix._core.text import counted, number, span

_LEVEL = 0.01
_REAL_GAIN = 2.0  # nats that a further type must bring
_LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


class Records(NamedTuple):
    table: Table
    heads: Any
    tosses: Any
    counts: Any
    by: str | None
    data: coins.Histogram

    def describe(self) -> str:
        fewest, most = self.tosses.min(), self.tosses.max()
        tosses = counted(most, "toss", "tosses")
        return (
            f"Read {counted(self.table.n_rows, 'row')}: {counted(self.data.m.sum(), 'coin')}, "
            f"{tosses if fewest == most else f'{number(fewest)} to {tosses}'} each."
        )


def read(
    source: Source,
    heads: str | None = None,
    tosses: str | None = None,
    count: str | None = None,
    by: str | None = None,
) -> Records:
    heads_names = [heads] if heads else ["heads", "successes"]
    tosses_names = [tosses] if tosses else ["tosses", "trials"]
    table = read_table(
        source, [by] if by else [], [*heads_names, *tosses_names], optional=[count or "count"]
    )
    fixed = tosses is not None and tosses.isdecimal() and not table.find(tosses)
    columns = [
        table.require("--heads", *heads_names),
        None if fixed else table.require("--tosses, which also takes a number", *tosses_names),
    ]
    by = None if by is None else table.require("--by", by)
    columns.append(table.count_column(count, [*columns, by]))

    shown, tossed, counts = table.numbers(columns, whole=True)
    tossed = np.float64(tosses) if fixed else tossed
    with table.blame(heads=columns[0], tosses=columns[1], counts=columns[2]):
        data = coins.histogram(shown, tossed, counts, by and table.labels(by))
    return Records(table, shown, tossed, counts, by, data)


def run(records: Records, request: Request) -> None:
    check_columns(request.out, records.table.frame)
    (_distribution if request.k is None else _spikes)(records, request)
    if request.out:
        with busy("Estimating each coin"):
            rows = _each_row(records, request.seed)
        write_table(request.out, records.table.frame, rows)


def _spikes(records: Records, request: Request) -> None:
    data = records.data
    k, selection = report.chosen_k(request, data, coins.fit)
    estimator = partial(coins.fit, k=k)
    with busy("Fitting"):
        fit = estimator(data)
        p_value, facts = coins.goodness_of_fit(data, fit.mixture), _facts(records)
    intervals = report.resampled(request.seed, data, estimator, request.resamples)

    if request.json:
        fields = report.fit_fields(fit, intervals)
        report.show_json(**fields, **facts, fit_p_value=p_value, selection=selection)
    else:
        say(records.describe())
        report.show_selection(selection)
        _show_types(fit.mixture, intervals and intervals.confidence_interval)
        report.show_footer(fit, intervals)
        if not np.isnan(p_value):
            poor = f" {_misfit(data, fit)}" if p_value < _LEVEL else ""
            say(f"Goodness of fit: {_p(p_value)}.{poor}")
        _show_dependence(records, facts, "so these types mislead. A fit with no --k allows")
    if request.plot:
        with panels(request.plot, 2) as (left, right):
            jm.plot.biases(fit, intervals, ax=left)
            jm.plot.counts(data, fit, ax=right)


def _misfit(data: coins.Histogram, fit: Any) -> str:
    """More types can only add variation, so they do not mend every misfit."""
    free = coins.fit_distribution(data)
    if free.log_likelihood + free.diagnostics["npmle_gain"] > fit.log_likelihood + _REAL_GAIN:
        return "These data need more types, or no --k."
    _, mean, square = coins.moments(data, 2)
    less = "These data vary less than one coin would. " if square < mean**2 else ""
    return less + report.message(Status.MODEL_REJECTED)


def _show_types(mixture: coins.Mixture, ends: Any) -> None:
    headings, columns = ["Type"], [map(str, range(1, mixture.k + 1))]
    for heading, field in [("Weight", "weights"), ("Bias", "biases")]:
        headings.append(heading)
        columns.append(map(number, getattr(mixture, field)))
        if ends:
            headings.append("95% interval")
            columns.append(map(span, *(getattr(end, field) for end in ends)))
    show_table(headings, zip(*columns, strict=True))


def _distribution(records: Records, request: Request) -> None:
    data = records.data
    if request.resamples:
        note("Without --k, the band takes the place of intervals, and needs no --resamples.")
    with busy("Fitting"):
        fit, facts = coins.fit_distribution(data), _facts(records)
        x = np.array([float(number(x)) for x in fit.mixture.posterior_quantile(0, 0, _LEVELS)])
        cdf, band = fit.mixture.cdf(x), coins.cdf_band(data, x)
    # Repeats go only now, so that every data set shares one compilation.
    x, first = np.unique(x, return_index=True)
    cdf, low, high = cdf[first], band.low[first], band.high[first]
    mean, deviation = mean_and_deviation(fit.mixture)

    if request.json:
        ends = {"low": low, "high": high, "status": report.status_names(band.status)}
        fields = report.fit_fields(fit, None) | {"intervals": {"x": x, "cdf": cdf, **ends}}
        report.show_json(**fields, **facts, mean=mean, deviation=deviation)
    else:
        say(records.describe())
        table = {"Bias": map(number, x), "Share of coins up to it": map("{:.3f}".format, cdf)}
        if band.status == Status.OK:
            table["95% band"] = map("{:.3f} to {:.3f}".format, low, high)
        show_table(list(table), zip(*table.values(), strict=True))
        say(f"Mean bias {number(mean)}, standard deviation {number(deviation)}.")
        report.show_footer(fit, None)
        if band.status == Status.OK:
            say("The band holds every distribution of biases that the data do not reject.")
        else:
            say(f"There is no band. {report.message(band.status)}")
        _show_dependence(records, facts, "so the band misleads. The fitted shares allow")
    if request.plot:
        with panels(request.plot, 2) as (left, right):
            jm.plot.biases(fit, band=data, ax=left)
            jm.plot.counts(data, fit, ax=right)


def mean_and_deviation(mixture: coins.Mixture) -> tuple[Any, Any]:
    mean = np.sum(mixture.weights * mixture.biases, -1)
    variance = np.sum(mixture.weights * (mixture.biases - mean[..., None]) ** 2, -1)
    return mean, np.sqrt(variance)


def _facts(records: Records) -> dict[str, Any]:
    p_value = coins.aperture_test(records.data) if np.ptp(records.tosses) else 1.0
    return {"rows": records.table.n_rows, "units": records.data.m, "independence_p_value": p_value}


def _p(value: Any) -> str:
    return f"p = {value:.2g}" if value >= 1e-10 else "p < 1e-10"


def _show_dependence(records: Records, facts: dict[str, Any], effect: str) -> None:
    if (p_value := facts["independence_p_value"]) < _LEVEL:
        say(
            f"The number of tosses depends on the bias ({_p(p_value)}), {effect} for that, "
            "as do the estimates that --out writes."
        )
    elif np.ptp(records.tosses):
        say(f"No sign that the number of tosses depends on the bias ({_p(p_value)}).")


def _each_row(records: Records, seed: int) -> pl.DataFrame:
    found = coins.empirical_bayes(seed, records.heads, records.tosses, records.counts)
    columns = {f"posterior_{name}": getattr(found, name) for name in ("mean", "low", "high")}
    return pl.DataFrame(columns | ({"stratum": found.stratum} if found.stratum.any() else {}))
