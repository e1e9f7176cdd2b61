"""The work of `jaxmix coins`."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxmix import coins
from jaxmix._cli import report, writing
from jaxmix._cli.reading import read_table
from jaxmix._cli.table import Table
from jaxmix._core.results import Status
from jaxmix.coins.each_coin import DEPENDENCE_LEVEL

_LEVELS = np.array([0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


class Records(NamedTuple):
    table: Table
    heads: Any
    tosses: Any
    counts: Any
    data: coins.Histogram

    def describe(self) -> str:
        fewest, most = self.tosses.min(), self.tosses.max()
        tosses = f"{most:,.0f}" if fewest == most else f"{fewest:,.0f} to {most:,.0f}"
        return f"Read {self.table.n_rows:,} rows: {self.data.m:,.15g} coins, {tosses} tosses each."

    def facts(self) -> dict[str, Any]:
        independence = coins.aperture_test(self.data)
        return {
            "rows": self.table.n_rows,
            "units": self.data.m,
            "independence_p_value": independence,
        }

    def warn_of_dependence(self) -> None:
        if np.ptp(self.tosses) == 0:
            return
        p_value = coins.aperture_test(self.data)
        if p_value >= DEPENDENCE_LEVEL:
            report.say(
                f"No sign that the number of tosses depends on the bias (p = {p_value:.2g})."
            )
        else:
            report.say(
                f"The number of tosses depends on the bias (p = {max(p_value, 1e-300):.2g}), so "
                "one mixture misleads. --out gives each stratum of tosses a prior of its own."
            )


def read_coins(file: Path, heads: str | None, tosses: str | None, count: str | None) -> Records:
    heads_names = [heads] if heads else ["heads", "successes"]
    tosses_names = [tosses] if tosses else ["tosses", "trials"]
    table = read_table(file, [*heads_names, *tosses_names, count or "count"])
    fixed = tosses is not None and tosses.isdecimal() and not table.find(tosses)
    heads_column = table.require(*heads_names)
    tosses_column = None if fixed else table.require(*tosses_names)
    count_column = table.require(count) if count else table.find("count")

    shown = table.numbers(heads_column, whole=True)
    tossed = (
        table.numbers(tosses_column, whole=True)
        if tosses_column
        else np.array(float(tosses_names[0]))
    )
    counts = table.numbers(count_column, whole=True) if count_column else None
    with table.blame(heads=heads_column, tosses=tosses_column, counts=count_column):
        return Records(table, shown, tossed, counts, coins.histogram(shown, tossed, counts))


def report_spikes(
    records: Records, asked: str, resamples: int | None, seed: int, json: bool
) -> None:
    k, selection = report.chosen_k(asked, seed, records.data, coins.fit, json)
    estimator = partial(coins.fit, k=k)
    fit = estimator(records.data)
    p_value = coins.goodness_of_fit(records.data, fit.mixture)
    intervals = report.resampled(seed, records.data, estimator, resamples)
    if json:
        report.show_json(fit, intervals, fit_p_value=p_value, **records.facts(), **selection)
        return

    columns: list[tuple[str, Any]] = [("Type", map(str, range(1, k + 1)))]
    for heading, field in [("Weight", "weights"), ("Bias", "biases")]:
        columns.append((heading, map(report.number, getattr(fit.mixture, field))))
        if intervals:
            ends = (getattr(end, field) for end in intervals.confidence_interval)
            columns.append(("95% interval", map(report.span, *ends)))
    headings, cells = zip(*columns, strict=True)
    report.say(records.describe())
    report.show_table(headings, zip(*cells, strict=True))
    report.show_footer(fit, intervals)
    if not np.isnan(p_value):
        poor = " These data need more types, or no --k." if p_value < 0.01 else ""
        report.say(f"Goodness of fit: p = {p_value:.2g}.{poor}")
    records.warn_of_dependence()


def report_distribution(records: Records, json: bool) -> None:
    fit = coins.fit_distribution(records.data)
    quantiles = fit.mixture.posterior_quantile(0, 0, _LEVELS)
    x = np.unique([float(report.number(bias)) for bias in quantiles])
    cdf, band = fit.mixture.cdf(x), coins.cdf_band(records.data, x)
    status = Status(int(band.status))
    if json:
        intervals = {"x": x, "cdf": cdf, "low": band.low, "high": band.high, "status": status.name}
        report.show_json(fit, None, intervals=intervals, **records.facts())
        return

    report.say(records.describe())
    columns = [map(report.number, x), map("{:.3f}".format, cdf)]
    if status == Status.OK:
        columns.append(map("{:.3f} to {:.3f}".format, band.low, band.high))
    headings = ["Bias", "Share of coins up to it", "95% band"][: len(columns)]
    report.show_table(headings, zip(*columns, strict=True))
    mean, square = fit.mixture.moment([1, 2])
    deviation = np.sqrt(max(square - mean**2, 0))
    report.say(f"Mean bias {report.number(mean)}, standard deviation {report.number(deviation)}.")
    report.show_footer(fit, None)
    if status == Status.OK:
        report.say("The band holds every distribution of biases that the data do not reject.")
    else:
        report.say(f"There is no band. {status.message}")
    records.warn_of_dependence()


def write_rows(records: Records, seed: int, out: Path) -> None:
    found = coins.empirical_bayes(seed, records.heads, records.tosses, records.counts)
    columns = {
        "posterior_mean": found.mean,
        "posterior_low": found.low,
        "posterior_high": found.high,
    }
    if found.stratum.any():
        columns["stratum"] = found.stratum
    writing.write_table(out, columns, beside=records.table)
