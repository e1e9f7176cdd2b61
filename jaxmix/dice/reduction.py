"""Theorem 1.3: find the line, map the dice to coins, learn the coins, and map them back."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix import coins
from jaxmix._core.entry import entry
from jaxmix._core.faults import STOPPING, Fault, check_choice, check_size, stopping_faults
from jaxmix._core.results import Fit, Status, fail, fit_status
from jaxmix.coins.spikes import MAX_K
from jaxmix.dice.collinearity import MOST_OFF_LINE, off_line
from jaxmix.dice.continuum import fit_continuum
from jaxmix.dice.data import MAX_CELLS, Rolls
from jaxmix.dice.frequencies import onto_simplex
from jaxmix.dice.lines import Line, bucket_line, count_buckets, global_line
from jaxmix.dice.segment import Segment
from jaxmix.dice.sets import are_sets
from jaxmix.dice.shrinkage import shrunk_direction
from jaxmix.dice.spectrum import ROUGH, Spectrum, spectrum
from jaxmix.dice.stopping import or_defaults
from jaxmix.dice.tossing import count_heads, toss
from jaxmix.dice.widening import widened
from jaxmix.numerics.devices import in_turn

# Each method's relative residual and most steps.
_DEFAULTS = {"global": (1e-4, 200), "buckets": (1e-2, 500)}
_UNIDENTIFIED = (
    "K rolls identify only K moments of the positions on a segment, so a bootstrap of its atoms "
    "and ends has no valid interval. Give k, or pass a statistic such as the mean die."
)


def _faults(data: Rolls, **options: Any) -> Iterator[Fault]:
    yield from stopping_faults(**options)
    yield from data.unit_faults()


def _refuse(data: Rolls, k: Any, **_: Any) -> None:
    aperture = int(data.aperture)
    if aperture < 2:
        raise ValueError("a segment needs some unit with two rolls, but none has more than one")
    if k is not None and 2 < aperture < 2 * check_size("k", k) - 1:
        raise ValueError(
            f"k={k} dice on a line need some unit with {2 * k - 1} rolls, "
            f"but none has more than {aperture}"
        )


@widened
@entry(arrays=STOPPING, faults=_faults, refuse=_refuse)
def fit_segment(
    data: Rolls,
    k: int | None = None,
    method: str = "global",
    *,
    tolerance: Any = None,
    max_steps: Any = None,
) -> Fit[Segment]:
    """Fit dice that lie on one line, by reducing them to coins.

    `diagnostics` holds the paper's r and v as `mean` and `direction`, and the `variance` of the
    positions. Two rolls a unit give these and the ends, but weights need three: the positions are
    then NaN and the status is `NOT_IDENTIFIED`.

    The status is `MODEL_REJECTED` if the dice vary off the line by more than chance allows, or if
    the data are sets. The segment is then only the nearest one, and `fit` is the call to use.

    Args:
        data: from `rolls`, `from_counts` or `from_pairs`.
        k: the number of dice, which needs 2k-1 rolls of some unit; None for any distribution.
        method: `"global"` finds the line from one regularised eigenvector, and `"buckets"` by the
            paper's steps 1 to 7. Both give one die unless held-out units show more.
        tolerance: the eigenvectors' relative residual: 1e-4, or 1e-2 for `"buckets"`.
        max_steps: the most steps towards them.
    """
    check_choice("method", method, _DEFAULTS)
    k = None if k is None else check_size("k", k, most=MAX_K)
    if method == "buckets":
        cells = data.n_rows * count_buckets(data.n_faces)
        check_size("the number of units times that of buckets", cells, most=3 * MAX_CELLS)
    stopping = or_defaults(_DEFAULTS[method], tolerance, max_steps)
    return in_turn(functools.partial(_fit, k=k, method=method))(data, stopping)


def _fit(data: Rolls, stopping: Any, *, k: int | None, method: str) -> Fit[Segment]:
    if method == "global":
        found = spectrum(data, 1, *stopping)
        line = global_line(found)
    else:
        found = spectrum(data, 1)
        line = bucket_line(found.pairs, *stopping)
    learn = fit_continuum if k is None else functools.partial(coins.fit, k=k)
    result = reduce_to_coins(data, found, line, learn, k)
    off = off_line(data, found, stopping[0] if method == "global" else ROUGH)
    rejected = (off > MOST_OFF_LINE) & found.converged | are_sets(data, found.pairs)
    result = result.replace(
        status=jnp.where(rejected, jnp.int32(Status.MODEL_REJECTED), result.status),
        diagnostics=result.diagnostics | {"off_line": off},
        unidentified=_UNIDENTIFIED if k is None else None,
    )
    needed = 2 if k is None else jnp.where(data.aperture == 2, 2, 2 * k - 1)
    return fail(result, data.aperture < jnp.maximum(needed, 2), Status.NOT_IDENTIFIED)


def reduce_to_coins(
    data: Rolls,
    found: Spectrum,
    line: Line,
    learn: Callable[..., Fit[coins.Mixture]],
    k: int | None,
) -> Fit[Segment]:
    """The dice on `line`, from the coins that `learn` finds; one die unless `found` shows more."""
    shown = count_heads(data, line)
    learnt = learn(toss(data, shown, least=2 * (k or 1) - 1))
    weights, biases = learnt.mixture.weights, learnt.mixture.biases

    r, heads = line.pairs.mean, line.direction > 0
    v = shrunk_direction(data, line) if line.n_buckets == 1 else line.direction
    v -= v.sum() * r  # a die stays a die only if v sums to 0
    gap = v @ heads
    several = (found.rank > 0) & (gap > 0) & (len(weights) > 1)
    v = jnp.where(several, v, 0.0)

    # φ: the die r + αv has the bias r(T⁺) + α v(T⁺). r weighs units by their rolls, so its bias is
    # not the coins' mean if some types roll more.
    alphas = (biases - line.pairs.weights @ (shown * (data.apertures - 1))) / gap
    low, high = alphas.min(), alphas.max()

    weighed = data.aperture > 2
    low, high = jnp.where(weighed, jnp.stack([low, high]), _reach(data, r, v))
    length = jnp.where(several & (high > low), high - low, jnp.inf)
    positions = jnp.clip((alphas - low) / length, 0.0, 1.0)
    weights = jnp.where(several, weights, jnp.arange(len(weights)) == 0)
    positions = jnp.where(several, positions, 0.0)
    unknown = jnp.where(several & ~weighed, jnp.nan, 0.0)

    ends = r[None] + jnp.where(several, jnp.stack([low, high]), 0.0)[:, None] * v[None]
    spikes = coins.Mixture.unchecked(weights=weights + unknown, biases=positions + unknown)
    flip = several & (low + high < 0)  # the first end is the one nearer to r
    segment = Segment.unchecked(ends=onto_simplex(ends, data), positions=spikes).flipped(flip)

    variance = weights @ (positions - weights @ positions) ** 2
    diagnostics = {
        "mean": r,
        "direction": jnp.where(flip, -v, v),
        "variance": jnp.where(weighed, variance, length**-2.0),
        "evidence": found.evidence[0],
    }
    status = jnp.where(line.converged, learnt.status, Status.NOT_CONVERGED)
    status = jnp.where(weighed, status, Status.NOT_IDENTIFIED)
    status = jnp.where(several, status, fit_status(weights)).astype(jnp.int32)
    return Fit(segment, segment.log_likelihood(data), status, diagnostics)


def _reach(data: Rolls, r: Array, v: Array) -> Array:
    """The α at which r + αv leaves the simplex, each way, by more than noise could explain."""
    slack = 0.1 * jnp.sqrt(jnp.sum(r > 0) / (data.counts @ data.apertures))

    def step(_: Array, alphas: Array) -> Array:
        """Newton's method on the mass below 0, which is convex in α."""
        dice = r[None] + alphas[:, None] * v[None]
        return alphas - (jnp.maximum(-dice, 0.0).sum(1) - slack) / -((dice < 0) @ v)

    far = jnp.array([-1.0, 1.0]) * (1 + slack) / (jnp.abs(v).sum() / 2)
    reached: Array = jax.lax.fori_loop(0, 20, step, far)
    return reached
