"""What the commands for the three families do alike: choose k, resample, and report a fit."""

import json
from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from jaxmix._cli.options import Request
from jaxmix._cli.terminal import busy, is_watched, note, say, show_table
from jaxmix._core.records import Record
from jaxmix._core.results import Fit, Status
from jaxmix._inference.bootstrap import Bootstrap, bootstrap, default_resamples
from jaxmix._inference.select_k import Selection, select_k

MOST_TRIED = 5
"""The largest k that `--k auto` considers."""

_RESAMPLES = (39, 99, 199, 499, 999)  # fewer than 39 give no 95% interval
_PATIENCE = 30  # seconds of one core

# The library's own advice for these names arguments that the command line does not have.
_MESSAGES = {
    Status.NOT_CONVERGED: "The solver stopped early, so this may not be the best fit.",
    Status.INVALID_DATA: "There are no units to fit.",
}


def message(status: Any) -> str:
    return _MESSAGES.get(Status(int(status)), Status(int(status)).message)


def status_names(status: Any) -> Any:
    return np.array([each.name for each in Status])[status]


def tally(status: Any) -> dict[str, int]:
    codes, counts = np.unique(status, return_counts=True)
    return dict(zip(status_names(codes).tolist(), counts.tolist(), strict=True))


def chosen_k(request: Request, data: Any, fit: Callable[..., Any]) -> tuple[int, Selection | None]:
    """The k that `--k` asks for, and for `auto` the tests that chose it."""
    if request.k != "auto":
        return int(str(request.k)), None
    count = min(default_resamples(data), 199)
    with busy("Testing each k"):
        found = select_k(
            request.seed, data, fit, max_k=MOST_TRIED, n_resamples=count, progress=is_watched()
        )
    return int(found.k), found


def n_resamples(request: Request, seconds_each: float) -> int:
    """What `--resamples` asks for, or else as many as are quick, from a rough cost of each."""
    if request.resamples is not None:
        return request.resamples
    count = max((n for n in _RESAMPLES if n * seconds_each <= _PATIENCE), default=0)
    if not count:
        note("No intervals, since they would be slow on these data; ask with --resamples.")
    return count


def resampled(
    seed: int, data: Any, estimator: Callable[[Any], Any], count: int | None, statistic: Any = None
) -> Bootstrap | None:
    """The default bootstrap; None for 0 resamples."""
    if count == 0:
        return None
    with busy("Resampling"):
        return bootstrap(seed, data, estimator, statistic, n_resamples=count, progress=is_watched())


def memberships(fit: Fit[Any], data: Any, heading: str) -> pl.DataFrame:
    """Each row's likeliest component, counted from 1, and the chance of each."""
    chances = np.asarray(fit.mixture.posterior(data))
    columns = {f"chance_{j}": column for j, column in enumerate(chances.T, 1)}
    return pl.DataFrame({heading: chances.argmax(1) + 1, **columns})


def show_selection(found: Selection | None) -> None:
    if found is None:
        return
    rows = enumerate(zip(found.log_likelihood, found.bic, found.p_value, strict=True), 1)
    show_table(
        ["k", "Log-likelihood", "BIC", "p against k+1"],
        (
            [str(k), f"{value:,.2f}", f"{bic:,.2f}", "" if np.isnan(p) else f"{p:.3f}"]
            for k, (value, bic, p) in rows
        ),
    )
    last = ", the most that were tried" if found.k == len(found.bic) else ""
    say(f"Tests at the 5% level choose k={found.k}{last}.")


def show_resamples(count: int, ended: dict[str, int]) -> None:
    others = ", ".join(f"{n:,} {name}" for name, n in ended.items() if name != "OK")
    say(f"95% intervals from {count:,} bootstrap resamples{others and f' ({others})'}.")
    if count < _RESAMPLES[0]:
        say(f"Fewer than {_RESAMPLES[0]} resamples are too few for 95%.")


def show_footer(fit: Fit[Any], intervals: Bootstrap | None) -> None:
    """The likelihood, the status, and how the resamples went."""
    say(f"Log-likelihood {fit.log_likelihood:,.4f}. {message(fit.status)}")
    if intervals is not None:
        show_resamples(len(intervals.status), tally(intervals.status))


def _plain(value: Any) -> Any:
    """Records, named tuples and arrays as JSON values. NaN and infinity become null."""
    if isinstance(value, Record):
        value = {field.name: getattr(value, field.name) for field in value.fields()}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        array = np.asarray(value)
        if array.dtype.kind == "f" and not np.isfinite(array).all():
            array = np.where(np.isfinite(array), array, np.array(None))
        return array.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value


def show_json(**fields: Any) -> None:
    say(json.dumps(_plain(fields)))


def fit_fields(fit: Fit[Any], intervals: Bootstrap | None) -> dict[str, Any]:
    """What the JSON of every fit begins with."""
    return {
        "mixture": fit.mixture,
        "log_likelihood": fit.log_likelihood,
        "status": status_names(fit.status),
        "intervals": intervals and intervals.confidence_interval,
        "resamples": intervals and tally(intervals.status),
    }
