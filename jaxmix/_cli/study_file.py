"""Read a study from TOML. The file is data: it picks from fixed lists, and nothing is evaluated."""

import difflib
import functools
import inspect
import tomllib
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import jax
from jax import Array

from jaxmix import coins, dice, gaussians
from jaxmix._cli.options import Source
from jaxmix._cli.tables.reading import contents
from jaxmix._cli.tables.text import as_utf8
from jaxmix._core.faults import check_choice, check_size
from jaxmix._core.results import Status
from jaxmix.numerics.precision import float64

MAX_BYTES = 64 * 2**20


class Family(NamedTuple):
    mixture: Any
    functions: dict[str, Callable[..., Any]]
    factors: tuple[str, ...]


FAMILIES = {
    "coins": Family(
        coins.Mixture,
        {"fit": coins.fit, "fit_distribution": coins.fit_distribution},
        ("m", "aperture"),
    ),
    "dice": Family(
        dice.Mixture, {"fit": dice.fit, "fit_segment": dice.fit_segment}, ("m", "aperture")
    ),
    "gaussians": Family(gaussians.Mixture, {"fit": gaussians.fit}, ("m",)),
}


class Study(NamedTuple):
    seed: int
    design: dict[str, Any]
    traced: list[str]
    n_replicates: int
    keep_replicates: bool


def run(key: Array, truth: Any, estimator: Any, m: Any, aperture: Any = None) -> dict[str, Array]:
    """One replicate."""
    fit = estimator(truth.sample(key, m, aperture))
    return {
        "error": fit.mixture.distance(truth),
        "log_likelihood": fit.log_likelihood,
        "fewer_components": fit.status == Status.FEWER_COMPONENTS,
        "not_converged": fit.status == Status.NOT_CONVERGED,
        "not_identified": fit.status == Status.NOT_IDENTIFIED,
    }


@contextmanager
def _inside(place: Any) -> Iterator[None]:
    """Say where a mistake is. A value of the wrong type is one too."""
    try:
        yield
    except (ValueError, TypeError, OverflowError) as error:
        raise ValueError(f"{place}: {error}") from None


def _check_keys(given: Any, required: Collection[str], optional: Collection[str] = ()) -> None:
    if not isinstance(given, dict):
        raise ValueError(f"expected a table of keys, not {given!r}")
    known = [*required, *optional]
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise ValueError(f"unknown key {name!r}; {hint}")
    if missing := [name for name in required if name not in given]:
        raise ValueError(f"the key {missing[0]!r} is missing")


def _call_keys(function: Callable[..., Any], given: Any, *besides: str) -> None:
    """Check `given` against the function's own parameters, apart from those that take arrays."""
    parameters = inspect.signature(function).parameters
    names = [name for name in parameters if name not in ("data", "init")]
    required = [name for name in names if parameters[name].default is inspect.Parameter.empty]
    _check_keys(given, required, [*(name for name in names if name not in required), *besides])


def _truth(family: Family, given: Any) -> Any:
    _call_keys(family.mixture, given)
    truth = family.mixture(**given)
    if truth.batch_shape:
        raise ValueError("this is a batch of mixtures; give each a table of its own")
    return truth


def _estimator(family: Family, given: Any, example: Any) -> Callable[..., Any]:
    name = given.get("function", "fit") if isinstance(given, dict) else "fit"
    check_choice("function", name, list(family.functions))
    _call_keys(family.functions[name], given, "function")
    options = {key: value for key, value in given.items() if key != "function"}
    for key, value in options.items():
        # Under a trace a bad number would not raise, but fail every replicate.
        if not isinstance(value, str) and not (isinstance(value, int | float) and value >= 0):
            raise ValueError(f"{key} must be a name or a number of at least 0, not {value!r}")
    check_size("max_steps", options.get("max_steps", 1))
    estimator = functools.partial(family.functions[name], **options)
    jax.eval_shape(estimator, example)
    return estimator


def _named(study: dict[str, Any], section: str, read: Callable[[Any], Any]) -> dict[str, Any]:
    if not isinstance(study[section], dict) or not study[section]:
        raise ValueError(f"{section} must hold named tables, such as [{section}.first]")
    found = {}
    for name, given in study[section].items():
        with _inside(f"[{section}.{name if name.isidentifier() else repr(name)}]"):
            found[name] = read(given)
    return found


def _sizes(family: Family, design: Any) -> dict[str, list[int]]:
    _check_keys(design, family.factors)
    return {
        name: [check_size(name, x) for x in (levels if isinstance(levels, list) else [levels])]
        for name, levels in design.items()
    }


def read(path: Path) -> Study:
    source = Source(path)
    text = as_utf8(contents(source, MAX_BYTES), source).decode()
    with _inside(path), float64():
        study = tomllib.loads(text)
        required = ["family", "n_replicates", "design", "truths", "estimators"]
        _check_keys(study, required, ["seed", "keep_replicates"])
        check_choice("family", study["family"], list(FAMILIES))
        family = FAMILIES[study["family"]]
        if not isinstance(keep := study.get("keep_replicates", False), bool):
            raise ValueError(f"keep_replicates must be true or false, not {keep!r}")
        seed = check_size("seed", study.get("seed", 0), least=0)
        count = check_size("n_replicates", study["n_replicates"])
        truths = _named(study, "truths", functools.partial(_truth, family))
        with _inside("[design]"):
            sizes = _sizes(family, study["design"])
            if empty := [name for name, levels in sizes.items() if not levels]:
                raise ValueError(f"{empty[0]} has no levels")
            largest = {name: max(levels) for name, levels in sizes.items()}
            example = jax.eval_shape(lambda: next(iter(truths.values())).sample(0, **largest))
        estimators = _named(study, "estimators", lambda x: _estimator(family, x, example))
    traced = ["truth", "m"] if family.mixture is coins.Mixture else ["truth"]
    return Study(seed, {"truth": truths, "estimator": estimators, **sizes}, traced, count, keep)
