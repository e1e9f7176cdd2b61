"""What every command prints: tables for people, or one JSON object."""

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jaxmix._core.records import Record
from jaxmix._core.results import Fit, Status
from jaxmix._inference.bootstrap import Bootstrap, bootstrap, default_resamples
from jaxmix._inference.select_k import select_k

_MOST_TRIED = 5


def _inert(text: str) -> Text:
    """Text in which a label can be neither markup nor a terminal control sequence."""
    return Text("".join(c if c.isprintable() else repr(c)[1:-1] for c in text))


def say(text: str = "") -> None:
    Console().print(_inert(text), soft_wrap=True)


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(_inert(heading), overflow="fold")
    for row in rows:
        table.add_row(*map(_inert, row))
    # A pipe has no width, and wrapping would only get in the way there.
    Console(width=None if sys.stdout.isatty() else 10_000).print(table)


def number(value: Any) -> str:
    """Four significant digits, or as many as it takes to keep a value apart from 1."""
    digits = 4 if not 0.999 < value < 1 else min(3 - int(np.log10(1 - value)), 16)
    return f"{value:#.{digits}g}" if value != int(np.nan_to_num(value)) else f"{value:,.0f}"


def span(low: Any, high: Any) -> str:
    return f"{number(low)} to {number(high)}"


def resampled(
    seed: int,
    data: Any,
    estimator: Callable[[Any], Any],
    resamples: int | None,
    statistic: Any = None,
) -> Bootstrap | None:
    """The default bootstrap, with a bar where someone is watching; None for 0 resamples."""
    if resamples == 0:
        return None
    return bootstrap(
        seed, data, estimator, statistic, n_resamples=resamples, progress=sys.stderr.isatty()
    )


def chosen_k(
    asked: str, seed: int, data: Any, fit: Callable[..., Any], json: bool
) -> tuple[int, dict[str, Any]]:
    """The k that `--k` asks for, and what to add to the JSON. `auto` shows its tests."""
    if asked != "auto":
        return int(asked), {}
    count = min(default_resamples(data), 199)
    found = select_k(
        seed, data, fit, max_k=_MOST_TRIED, n_resamples=count, progress=sys.stderr.isatty()
    )
    if not json:
        rows = enumerate(zip(found.log_likelihood, found.bic, found.p_value, strict=True), 1)
        show_table(
            ["k", "Log-likelihood", "BIC", "p against k+1"],
            (
                [str(k), f"{value:,.2f}", f"{bic:,.2f}", f"{p:.3f}".replace("nan", "")]
                for k, (value, bic, p) in rows
            ),
        )
        last = ", the most that were tried" if found.k == len(found.bic) else ""
        say(f"Tests at the 5% level choose k={found.k}{last}.")
    return int(found.k), {"selection": found}


def _tally(status: Any) -> dict[str, int]:
    codes, counts = np.unique(status, return_counts=True)
    return {Status(code).name: int(count) for code, count in zip(codes, counts, strict=True)}


def show_footer(fit: Fit[Any], intervals: Bootstrap | None) -> None:
    """The likelihood, the status, and how the resamples went."""
    status = Status(int(fit.status))
    say(f"Log-likelihood {fit.log_likelihood:,.4f}. {status.message}")
    if intervals is not None:
        others = [f"{n:,} {name}" for name, n in _tally(intervals.status).items() if name != "OK"]
        ended = f" ({', '.join(others)})" if others else ""
        say(f"95% intervals from {len(intervals.status):,} bootstrap resamples{ended}.")


def plain(value: Any) -> Any:
    """Records, named tuples and arrays as JSON values. NaN and infinity become null."""
    if isinstance(value, Record):
        value = {field.name: getattr(value, field.name) for field in value.fields()}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return None if isinstance(value, float) and not np.isfinite(value) else value


def show_json(fit: Fit[Any], resamples: Bootstrap | None, **more: Any) -> None:
    """One object with `mixture`, `log_likelihood`, `status`, `intervals` and anything `more`."""
    result = {
        "mixture": fit.mixture,
        "log_likelihood": fit.log_likelihood,
        "status": np.array([status.name for status in Status])[fit.status],
        "intervals": resamples and resamples.confidence_interval,
        "resamples": resamples and _tally(resamples.status),
    }
    print(json.dumps(plain(result | more)))
