"""EM with momentum."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.em import Plain, Tallies
from jaxmix.dice.leave_one_out import LeaveOneOut
from jaxmix.numerics.lane_algebra import total

Steps = Plain | LeaveOneOut

_MOMENTUM = 0.9
_HORIZON = 50  # steps at its present pace, within which a start must be able to reach its goal
_GRACE = 10  # steps before it is held to that
_WEIGHTS = 0.01  # the weights are few, and an error in them moves every face


class Refined(NamedTuple):
    tallies: Tallies
    scores: Array
    """What fits are compared by, and what the steps raise. Up to a constant, both are the
    log-likelihood or its leave-one-out form; the first gives very long records less say."""
    steps: Array
    converged: Array

    @classmethod
    def at(cls, tallies: Tallies) -> "Refined":
        return cls(tallies, jnp.full(2, -jnp.inf, float), jnp.zeros((), int), jnp.bool(False))


_State = tuple[Refined, Array, Array, Array, Array]


def _distance(a: Tallies, b: Tallies) -> Array:
    """The mean square of the difference in standard errors, for faces or weights if more."""

    def mean_square(x: Array, y: Array) -> Array:
        return jnp.sum((x - y) ** 2 / (x + 1)) / jnp.maximum(jnp.sum(x > 0), 1)

    return jnp.maximum(mean_square(a.rolls, b.rolls), _WEIGHTS * mean_square(a.units, b.units))


def refine(steps: Steps, types: Array, stopping: Any, goal: Any = -jnp.inf) -> Refined:
    """Iterate from each row's chance of each type, as k by rows, until a step is small.

    Heavy-ball momentum builds up while successive steps agree. When they do not, it is dropped and
    the step is halved, since two units that share a rare face can swap types for ever. The steps
    also end once they have no hope of reaching the `goal` for either score.
    """
    counts, (tolerance, max_steps) = steps.data.counts, stopping

    def step(state: _State) -> _State:
        old, before, velocity, momentum, _ = state
        target, rows = steps.expect(old.tallies, before)
        agree = total((target - before) * velocity) @ counts >= 0
        # Past `_MOMENTUM` it grows as Nesterov's does, for the long valleys of close dice.
        growth = (1 - momentum) / 3 * jnp.where(momentum < _MOMENTUM, 1.0, 1 - momentum)
        momentum = jnp.where(agree, momentum + growth, 0.0)
        # The floor is because a chance that reached 0 would never leave it.
        types = jnp.maximum(target + momentum * velocity, target / 4)
        types = jnp.where(agree, types / total(types)[None], (before + target) / 2)
        tallies = steps.tally(types, old.tallies, rows)
        # A halved step is short however far there is to go. NaN also ends the loop.
        converged = ~(_distance(tallies, old.tallies) > jnp.where(agree, 1, 1 / 16) * tolerance**2)
        scores = steps.scores(rows)
        reach = scores + _HORIZON * jnp.abs(scores - old.scores)
        hopeless = (old.steps > _GRACE) & jnp.any(reach < goal)
        new = Refined(tallies, scores, old.steps + 1, converged)
        return new, types, types - before, momentum, hopeless

    first = Refined.at(steps.tally(types))
    return jax.lax.while_loop(
        lambda state: ~state[0].converged & ~state[-1] & (state[0].steps < max_steps),
        step,
        (first, types, jnp.zeros_like(types), jnp.zeros(()), jnp.bool(False)),
    )[0]
