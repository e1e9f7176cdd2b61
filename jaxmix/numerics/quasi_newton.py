"""Quasi-Newton acceleration of a slow but sure ascent, such as EM.

The sure step is the gradient times some positive definite matrix. BFGS learns the correction that
turns that matrix into the inverse Hessian: QN2 of Jamshidian and Jennrich (1997).
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.definite import product
from jaxmix.numerics.lanes import lanewise, n_lanes, select, until_done, widen
from jaxmix.numerics.quadrics import outer

_LANES = 32
_SUFFICIENT = 1e-4
_ROUNDING = 1e-14
_GROWTH = 3.0


class Slope(NamedTuple):
    """The objective at a point, its gradient, and the step that is sure to raise it."""

    value: Array
    gradient: Array
    sure_step: Array


class Stopping(NamedTuple):
    """Stop once a step promises less than `tolerance`, or too little ever to reach `rival`."""

    tolerance: Array
    max_steps: Array
    rival: Array | float = -math.inf
    patience: float = 300.0
    """How many times its promise a climb is trusted to gain in the end."""


class Ascent(NamedTuple):
    point: Array
    slope: Slope
    correction: Array
    direction: Array
    length: Array
    sure: Array
    """Whether the next step is the sure one, which needs no test."""
    steps: Array
    converged: Array
    running: Array


def _times(matrix: Array, vector: Array) -> Array:
    return product(matrix, vector[:, None])[:, 0]


def _dot(a: Array, b: Array) -> Array:
    return _times(a[None], b)[0]


def _accept(old: Ascent, move: Array, new: Slope) -> Ascent:
    """Take the move, and make the correction agree with the change that it made in the gradient."""
    change = old.slope.gradient - new.gradient
    curvature = _dot(move, change)
    predicted = old.slope.sure_step - new.sure_step + _times(old.correction, change)
    partner = ((1 + _dot(change, predicted) / curvature) * move / 2 - predicted) / curvature
    partner = jnp.where(curvature > 0, partner, 0.0)
    correction = old.correction + outer(move, partner) + outer(partner, move)

    direction = new.sure_step + _times(correction, new.gradient)
    uphill = _dot(direction, new.gradient) > 0
    return old._replace(
        point=old.point + move,
        slope=new,
        correction=jnp.where(uphill, correction, 0.0),
        direction=jnp.where(uphill, direction, new.sure_step),
        # Negative curvature teaches BFGS nothing, but says that longer steps will pay.
        length=jnp.where(uphill & (curvature < 0), _GROWTH * old.length, 1.0),
        sure=~uphill,
    )


def _retreat(old: Ascent, promised: Array, gained: Array) -> Ascent:
    """Shorten the step to the top of a parabola. If that keeps failing, start afresh."""
    fraction = jnp.fmax(promised / (2 * (promised - gained)), 0.2)
    afresh = old.length < 0.01
    return old._replace(
        correction=jnp.where(afresh, 0.0, old.correction),
        direction=jnp.where(afresh, old.slope.sure_step, old.direction),
        length=jnp.where(afresh, 1.0, old.length * jnp.minimum(fraction, 0.5)),
        sure=afresh,
    )


def _step(evaluate: Callable[..., Slope], old: Ascent, stop: Stopping, inputs: Any) -> Ascent:
    move = old.length * old.direction
    trial = evaluate(old.point + move, *inputs)
    promised, gained = _dot(move, old.slope.gradient), trial.value - old.slope.value
    enough = gained >= _SUFFICIENT * promised - _ROUNDING * jnp.abs(trial.value)
    accepted = jnp.isfinite(trial.value) & (enough | old.sure)
    new = select(accepted, _accept(old, move, trial), _retreat(old, promised, gained))

    promise = new.length * _dot(new.direction, new.slope.gradient)
    # A small promise can come from curvature not yet learned, so the last gain must be small too.
    remaining = jnp.maximum(promise, jnp.where(old.steps > 0, gained / 30, 0.0))
    converged = accepted & (remaining < stop.tolerance)
    hopeless = accepted & (stop.patience * remaining < stop.rival - trial.value)
    broken = old.sure & ~accepted
    running = ~(converged | hopeless | broken) & (old.steps + 1 < stop.max_steps)
    return new._replace(steps=old.steps + 1, converged=converged, running=running)


def ascend(
    evaluate: Callable[..., Slope],
    start: Array,
    correction: Array,
    stop: Stopping,
    *inputs: Any,
    compact: bool,
) -> Ascent:
    """Maximise `evaluate(point, *inputs).value`, which is NaN where a point is not allowed.

    `correction` is zero, or what a similar problem learned. With `compact`, the members of a batch
    stop one by one; that moves their `inputs` about, so these should be small.
    """
    zero = jnp.zeros_like(start)
    state = Ascent(
        point=start,
        slope=Slope(jnp.array(-jnp.inf, float), zero, zero),
        correction=correction,
        direction=zero,
        length=jnp.ones(()),
        sure=jnp.array(True),
        steps=jnp.zeros((), int),
        converged=jnp.array(False),
        running=jnp.isfinite(start).all() & (stop.max_steps > 0),
    )
    step = functools.partial(_step, evaluate)
    if not compact:
        return jax.lax.while_loop(lambda s: s.running, lambda s: step(s, stop, inputs), state)

    def kernel(state: Ascent, *given: Any) -> Ascent:
        # Sums over a member's inputs want them in one piece, so only the state stays in lanes.
        width = n_lanes((state, given))
        members = jax.tree.map(lambda x: jnp.moveaxis(widen(x, width), -1, 0), given)

        def advance(state: Ascent, lanes: Array) -> Ascent:
            own = jax.tree.map(lambda x: x.at[lanes].get(mode="promise_in_bounds"), members)
            return jax.vmap(step, (-1, 0, 0), -1)(state, *own)

        return until_done(advance, lambda s: s.running, state, jnp.arange(width), width=_LANES)

    return lanewise(kernel)(state, stop, inputs)
