"""`coins.bounds`: what the data can say of an expectation, with no assumption on the shape."""

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault
from jaxmix._core.results import Outcome, Status, fail
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Histogram, toss_faults
from jaxmix.coins.distribution import attainable_tolerance, refuse_untossed, where_tossed
from jaxmix.coins.grid import Axis
from jaxmix.coins.likelihood import log_binomial
from jaxmix.coins.npmle import npmle, sharpen
from jaxmix.coins.pearson import Binned, statistic
from jaxmix.coins.region import Region, least_mean, least_ratio, penalized
from jaxmix.numerics import chi_square
from jaxmix.numerics.groups import in_groups
from jaxmix.numerics.precision import as_float, float64

_EVEN_POINTS, _FITTED_POINTS = 192, 62


class Bounds(Outcome):
    """`low` and `high` are NaN where the status is not `OK`."""

    low: Array
    high: Array
    status: Array


def _sharpest_edge(function: Callable[[Array], Array], grid: Array, values: Array) -> Array:
    """Two biases on either side of the function's largest jump, where extremes put their atoms."""

    def halve(_: Array, ends: Array) -> Array:
        points = jnp.array([ends[0], ends.mean(), ends[1]])
        changes = jnp.abs(jnp.diff(jax.vmap(function)(points)))
        return jnp.where(changes[0] >= changes[1], points[:2], points[1:])

    ends = jax.lax.dynamic_slice_in_dim(grid, jnp.argmax(jnp.abs(jnp.diff(values))), 2)
    return jax.lax.fori_loop(0, 50, halve, ends)  # type: ignore[no-any-return]


def _range(
    data: Histogram,
    level: Array,
    heads: Array | None,
    tosses: Array | None,
    function: Callable[[Array], Any],
) -> Bounds:
    shape = jax.eval_shape(function, 0.5).shape  # first, as tracing restarts at a user's function
    cells = Cells.of(data)
    axis = Axis.following(cells)
    tolerance = attainable_tolerance(0.1, data.m)
    pilot = npmle(axis, cells, data.m, 128, tolerance, jnp.array(100))
    pilot = sharpen(pilot, cells, data.m, tolerance)
    # Without the fitted atoms, a large sample of spikes would reject every mixture on the grid.
    fitted = pilot.biases[jax.lax.top_k(pilot.weights, _FITTED_POINTS)[1]]
    grid = jnp.sort(jnp.concatenate([axis.biases(jnp.linspace(0, 1, _EVEN_POINTS)), fitted]))
    binned = Binned.of(data, pilot.weights, pilot.biases)
    observed, expected = binned.observed, binned.expected(grid)
    limit = chi_square.quantile(level, jnp.maximum(binned.freedom, 1))
    centre = penalized(observed, expected, jnp.zeros_like(grid), 1 / data.m, 1e-3 / data.m).weights
    rejected = ~(statistic(observed, expected @ centre) < limit)

    given = () if heads is None or tosses is None else jnp.broadcast_arrays(heads, tosses)

    def least(task: tuple[Array, ...]) -> Array:
        sign, place, output = task

        def signed(bias: Array) -> Array:
            return sign * jnp.ravel(function(bias))[output].astype(float)

        edge = _sharpest_edge(signed, grid, jax.vmap(signed)(grid))
        biases = jnp.concatenate([grid, edge])
        values = jax.vmap(signed)(biases)
        finite = jnp.where(
            jnp.isfinite(values), values, jnp.max(values, where=values < jnp.inf, initial=0)
        )
        region = Region(
            observed, jnp.hstack([expected, binned.expected(edge)]), limit, jnp.pad(centre, (0, 2))
        )
        if given:
            logs = log_binomial(*(x.ravel()[place] for x in given), biases)  # type: ignore[call-arg]
            bound = least_ratio(finite, jnp.exp(logs - logs.max()), region)
        else:
            bound = least_mean(finite, region, accuracy=1e-3)[0]
        # The test always allows a little weight anywhere, so one value of -∞ or NaN decides.
        return jnp.where(values.min() > -jnp.inf, bound, values.min())

    outer = given[0].shape if given else ()
    tasks = jnp.meshgrid(
        jnp.array([1.0, -1.0]), *(jnp.arange(math.prod(x)) for x in (outer, shape)), indexing="ij"
    )
    found = jax.lax.map(
        functools.partial(in_groups, least, ~rejected), tuple(map(jnp.ravel, tasks))
    )
    low, negated = found.reshape(2, *outer, *shape)
    return fail(Bounds(low, 0 - negated, jnp.int32(Status.OK)), rejected, Status.MODEL_REJECTED)


def _faults(
    data: Histogram, heads: Any, tosses: Any, confidence_level: Any, **_: Any
) -> Iterator[Fault]:
    outside = ~((confidence_level > 0) & (confidence_level < 1))
    yield Fault(
        "confidence_level", "must lie strictly between 0 and 1", outside, confidence_level, rank=0
    )
    yield from data.unit_faults()
    if heads is not None:
        yield from toss_faults(heads, tosses)


@entry(arrays=["heads", "tosses", "confidence_level"], faults=_faults, refuse=refuse_untossed)
def _bounds(
    data: Histogram,
    function: Callable[[Array], Any],
    heads: Any,
    tosses: Any,
    confidence_level: Any,
) -> Bounds:
    solve = functools.partial(_range, function=lambda bias: jnp.asarray(function(bias)))
    return where_tossed(solve, data, confidence_level, heads, tosses)


def bounds(
    data: Histogram,
    function: Callable[[Array], Any],
    given: tuple[Any, Any] | None = None,
    confidence_level: Any = 0.95,
) -> Bounds:
    """The range of E[function(bias)] over every mixture that Pearson's test does not reject.

    All bounds from one data set at one level hold together. The status is `MODEL_REJECTED` if no
    mixture of coins fits the data at all.

    Args:
        data: a histogram, or a batch of them.
        function: maps one bias to a number or an array, in `jax.numpy`.
        given: `(heads, tosses)`, for the expectation after seeing a coin do that. Arrays give the
            result their axes, before those of `function`.
        confidence_level: the chance that the true mixture passes the test.
    """
    heads, tosses = (None, None) if given is None else given
    return _bounds(data, function, heads, tosses, confidence_level)


def _at_most(x: Array, bias: Array) -> Array:
    return bias <= x


def cdf_band(data: Histogram, x: Any, confidence_level: Any = 0.95) -> Bounds:
    """Bounds on the share of coins whose bias is at most x, which hold for all x at once."""
    with float64():
        return bounds(data, functools.partial(_at_most, as_float(x, "x")), None, confidence_level)
