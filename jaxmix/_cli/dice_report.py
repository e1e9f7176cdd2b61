"""The work of `jaxmix dice`."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxmix import dice
from jaxmix._cli import report, writing
from jaxmix._cli.reading import read_table

# By default, the most resamples among these whose work, in slots times types, is within a budget
# of about half a minute of one core. Fewer than 39 give no 95% interval.
_RESAMPLES = (999, 499, 199, 99, 39)
_WORK_BUDGET = 2.5e8
_MOST_KEPT = 2 * 10**7  # face probabilities over all resamples


class Log(NamedTuple):
    n_lines: int
    data: dice.Rolls

    def describe(self) -> str:
        data = self.data
        return (
            f"Read {self.n_lines:,} rows: {data.n_rows:,} units showed {data.n_faces:,} items "
            f"{data.apertures.sum():,.0f} times in all."
        )


def read_log(file: Path, unit: str, item: str, count: str | None) -> Log:
    table = read_table(file, [unit, item, count or "count"])
    units, items = (table.labels(table.require(name)) for name in (unit, item))
    count_column = table.require(count) if count else table.find("count")
    repeats = table.numbers(count_column, whole=True) if count_column else None
    with table.blame(repeats=count_column):
        return Log(table.n_rows, dice.from_pairs(units, items, repeats))


def default_resamples(data: dice.Rolls, k: int, method: str) -> int:
    passes = 20 if method == "mle" else 4 if k > 2 else 1  # more starts, and more steps from each
    work = passes * k * (data.faces.size + data.n_faces)
    return next((n for n in _RESAMPLES if n * work <= _WORK_BUDGET), 0)


def distinctive(mixture: dice.Mixture, top: int) -> list[Any]:
    """For each type, the faces that add most to its divergence from the whole population.

    A type that is the whole population has no such faces, and gets its likeliest ones.
    """
    overall = mixture.weights @ mixture.probabilities
    alone = np.count_nonzero(mixture.weights) == 1
    chosen = []
    for weight, die in zip(mixture.weights, mixture.probabilities, strict=True):
        lift = np.divide(die, overall, out=np.ones(len(die)), where=die > overall)
        score = die if alone else die * np.log(lift)
        faces = np.argsort(-score, kind="stable")[:top]
        chosen.append(faces[(score[faces] > 0) & (weight > 0)])
    return chosen


def _kept(mixture: dice.Mixture, faces: bool) -> dict[str, Any]:
    return {"weights": mixture.weights, "probabilities": mixture.probabilities if faces else None}


def report_types(
    log: Log,
    asked: str,
    method: str,
    top: int,
    resamples: int | None,
    seed: int,
    out: Path | None,
    json: bool,
) -> None:
    k, selection = report.chosen_k(asked, seed, log.data, partial(dice.fit, method=method), json)
    data, estimator = log.data, partial(dice.fit, k=k, method=method)
    fit = estimator(data)
    count = default_resamples(data, k, method) if resamples is None else resamples
    kept = partial(_kept, faces=json and count * k * data.n_faces <= _MOST_KEPT)
    intervals = report.resampled(seed, data, estimator, count, kept)
    items = [data.items[faces].tolist() for faces in distinctive(fit.mixture, top)]
    if out is not None:
        chances = np.asarray(fit.mixture.posterior(data))
        columns = {f"chance_{j + 1}": chances[:, j] for j in range(k)}
        writing.write_table(out, {"unit": data.units, "type": chances.argmax(1) + 1, **columns})
    if json:
        more = {"items": data.items, "distinctive": items, "rows": log.n_lines, "units": data.m}
        report.show_json(fit, intervals, **more, **selection)
        return

    table: dict[str, Any] = {
        "Type": map(str, range(1, k + 1)),
        "Weight": map(report.number, fit.mixture.weights),
    }
    if intervals:
        ends = (end["weights"] for end in intervals.confidence_interval)
        table["95% interval"] = map(report.span, *ends)
    table["Most distinctive items"] = map(", ".join, items)
    report.say(log.describe())
    report.show_table(list(table), zip(*table.values(), strict=True))
    report.show_footer(fit, intervals)
    if resamples is None and not count:
        report.say("No intervals, since they would be slow on these data; ask with --resamples.")
