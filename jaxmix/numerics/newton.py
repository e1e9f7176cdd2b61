"""Damped Newton ascent inside the unit box, in lanes."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.lane_algebra import diagonal, fold, identity, positive_inverse, total
from jaxmix.numerics.lanes import select, settle


class Quadratic(NamedTuple):
    """An objective to second order at one point."""

    value: Array
    gradient: Array
    curvature: Array
    """Minus the Hessian."""
    scale: Array
    """A positive stand-in for its diagonal; 0 holds a coordinate fixed."""


class Ascent(NamedTuple):
    point: Array
    value: Array
    damping: Array
    converged: Array
    steps: Array
    variance: Array
    """The diagonal of the inverse curvature; infinite away from a strict maximum."""


class _State(NamedTuple):
    ascent: Ascent
    model: Quadratic
    trial: Array
    retreat: Array
    """The damping that would about halve the step to `trial`."""


def _direction(point: Array, model: Quadratic, damping: Array) -> tuple[Array, ...]:
    """The Levenberg step on the free coordinates, its gain, `retreat`, the variances, and
    whether the damping was too small to matter."""
    pressed = ((point <= 0) & (model.gradient <= 0)) | ((point >= 1) & (model.gradient >= 0))
    free = (model.scale > 0) & ~pressed
    unit = jnp.where(free, 1 / jnp.sqrt(model.scale), 0.0)
    ridge = jnp.where(free, damping[None], 1.0)
    inverse, definite = positive_inverse(
        model.curvature * unit[:, None] * unit[None] + identity(len(point)) * ridge[None]
    )
    gradient = model.gradient * unit
    step = total(inverse * gradient[:, None])
    gain = total(step * gradient)
    spread = diagonal(inverse)
    undamped = ~(damping * total(spread * free) > 0.1)  # else it may hide a flat direction
    variance = jnp.where((definite & undamped)[None], spread * unit * unit, jnp.inf)
    return step * unit, gain / 2, gain / (total(step * step) + 1e-300), variance, undamped


def _within_box(point: Array, step: Array) -> Array:
    """Follow `step` to the first new bound that it meets; clipping would bend it off its ridge."""
    room = jnp.where(step > 0, 1 - point, point)
    reach = jnp.where(room > 0, room / jnp.abs(step), jnp.inf)
    length = jnp.minimum(fold(jnp.minimum, reach), 1.0)[None]
    return jnp.where(reach <= length, 1.0 * (step > 0), jnp.clip(point + length * step, 0, 1))


def ascend(
    expand: Callable[[Array], Quadratic],
    normalize: Callable[[Array], Array],
    point: Array,
    damping: Array,
    tolerance: Array,
    max_steps: Array,
    enough: Callable[[Ascent, Array], Array],
) -> tuple[Ascent, Quadratic]:
    """Climb from `point` until a step promises less than `tolerance`; and the model there.

    It returns early if `enough(ascent, lanes still climbing)`.
    `normalize` maps a point to one that is at least as good. The first step evaluates `point`.
    """

    def step(state: _State) -> _State:
        old, first = state.ascent, state.ascent.steps == 0
        reached = settle(expand(state.trial))
        resting = old.converged | (old.steps >= max_steps)
        better = first | (~resting & (reached.value > old.value))
        point, model = select(better, (state.trial, reached), (old.point, state.model))
        damping = jnp.where(better, old.damping / 5, jnp.maximum(4 * old.damping, state.retreat))
        damping = jnp.where(first | resting, old.damping, damping)
        move, gain, retreat, variance, undamped = _direction(point, model, damping)
        # Damping understates the gain, so a small one counts only undamped or after a failed step.
        flat = ~(gain > tolerance) & (~better | undamped)
        converged = jnp.where(resting, old.converged, flat)
        ascent = Ascent(point, model.value, damping, converged, old.steps + ~resting, variance)
        return _State(ascent, model, normalize(_within_box(point, move)), retreat)

    def climbing(state: _State) -> Array:
        active = ~state.ascent.converged & (state.ascent.steps < max_steps)
        return jnp.any(active) & ~enough(state.ascent, active)

    lane = jnp.zeros(point.shape[-1])
    start = Ascent(point, lane, damping, lane > 0, lane.astype(int), point)
    blank = Quadratic(lane, point, jnp.zeros((len(point), *point.shape)), point)
    end = jax.lax.while_loop(climbing, step, _State(start, blank, point, lane))
    return end.ascent, end.model
