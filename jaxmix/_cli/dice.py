"""`jaxmix dice`."""

import textwrap
from functools import partial
from typing import Any, NamedTuple

import polars as pl

import jaxmix as jm
from jaxmix import dice
from jaxmix._cli import report
from jaxmix._cli.figures import panels
from jaxmix._cli.options import Request, Source
from jaxmix._cli.tables.reading import read_table
from jaxmix._cli.tables.writing import write_table
from jaxmix._cli.terminal import busy, say, show_table
from jaxmix._core.faults import Fault, raise_first
from jaxmix._core.text import counted, printable, span
from jaxmix.dice.data import MAX_APERTURE
from jaxmix.dice.distinctive import distinctive

_MOST_KEPT = 2 * 10**7  # face probabilities over all resamples
_WIDTH = 44  # of the list of items, so that the table fits 80 columns


class Log(NamedTuple):
    n_rows: int
    data: dice.Rolls

    def describe(self) -> str:
        data = self.data
        return (
            f"Read {counted(self.n_rows, 'row')}: {counted(data.n_rows, 'unit')} showed "
            f"{counted(data.n_faces, 'item')} {counted(data.apertures.sum(), 'time')} in all."
        )


def read(source: Source, unit: str = "unit", item: str = "item", count: str | None = None) -> Log:
    table = read_table(source, [unit, item], optional=[count or "count"], needed=2)
    columns = table.require("--unit", unit), table.require("--item", item)
    count_column = table.count_column(count, columns)
    [repeats] = table.numbers([count_column], whole=True)
    units, items = map(table.labels, columns)
    if (repeated := (units == columns[0]) & (items == columns[1])).any():
        raise table.error(repeated.arg_true()[0], columns[0], "the header comes again; delete it")
    with table.blame(repeats=count_column):
        if repeats is not None:  # the library would name a unit's position, not a line
            rule = f"must be at most {MAX_APERTURE:,}"
            raise_first([Fault("repeats", rule, repeats > float(MAX_APERTURE), repeats)])
        return Log(table.n_rows, dice.from_pairs(units, items, repeats))


def _seconds_to_refit(data: dice.Rolls, k: int, method: str) -> float:
    passes = 20 if method == "mle" else 4 if k > 2 else 1  # more starts, and more steps from each
    return 1.2e-7 * passes * k * (data.faces.size + data.n_faces)


def _kept(mixture: dice.Mixture, faces: bool) -> dict[str, Any]:
    return {"weights": mixture.weights, "probabilities": mixture.probabilities if faces else None}


def run(log: Log, request: Request, method: str, top: int) -> None:
    data = log.data
    k, selection = report.chosen_k(request, data, partial(dice.fit, method=method))
    estimator = partial(dice.fit, k=k, method=method)
    with busy("Fitting"):
        fit = estimator(data)
    count = report.n_resamples(request, _seconds_to_refit(data, k, method))
    kept = partial(_kept, faces=request.json and count * k * data.n_faces <= _MOST_KEPT)
    intervals = report.resampled(request.seed, data, estimator, count, kept)
    faces = distinctive(fit.mixture.weights, fit.mixture.probabilities, top)
    items = [data.items[own].tolist() for own in faces]

    if request.json:
        read = {"items": data.items, "rows": log.n_rows, "units": data.m}
        fields = report.fit_fields(fit, intervals)
        report.show_json(**fields, **read, distinctive=items, selection=selection)
    else:
        say(log.describe())
        report.show_selection(selection)
        _show_types(fit.mixture, intervals and intervals.confidence_interval, items)
        report.show_footer(fit, intervals)
    if request.out:
        units = pl.DataFrame({"unit": data.units.tolist()})
        write_table(request.out, units, report.memberships(fit, data, "type"))
    if request.plot:
        height = 1.2 + 0.21 * sum(len(own) + 1.6 for own in items[:10])
        with panels(request.plot, height=height) as ax:
            jm.plot.items(fit, top, ax=ax)


def _show_types(mixture: dice.Mixture, ends: Any, items: list[list[str]]) -> None:
    rows: list[list[Any]] = []
    for j, own in enumerate(items):
        start: list[Any] = [
            j + 1,
            mixture.weights[j],
            *([span(*(x["weights"][j] for x in ends))] if ends else []),
        ]
        listed = ", ".join(printable(item, _WIDTH - 1) for item in own)
        first, *rest = textwrap.wrap(listed, _WIDTH, break_on_hyphens=False) or [""]
        rows += [[*start, first], *([*[""] * len(start), line] for line in rest)]
    beside = ["95% interval"] if ends else []
    show_table(["Type", "Weight", *beside, "Most distinctive items"], rows)
