"""EM with momentum, from one start or the best of several."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.em import Plain, Tallies
from jaxmix.dice.leave_one_out import LeaveOneOut
from jaxmix.numerics.lane_algebra import total
from jaxmix.numerics.lanes import select

_MOMENTUM = 0.9
_WEIGHTS = 0.01  # the weights are few, and an error in them moves every face


class Refined(NamedTuple):
    tallies: Tallies
    score: Array
    """What the steps raise, up to a constant: the likelihood, or the leave-one-out likelihood."""
    steps: Array
    converged: Array

    @classmethod
    def at(cls, tallies: Tallies) -> "Refined":
        return cls(tallies, jnp.zeros(()), jnp.zeros((), int), jnp.bool(False))


_State = tuple[Refined, Array, Array, Array]


def _distance(a: Tallies, b: Tallies) -> Array:
    """The mean square of the difference in standard errors, for faces or weights if more."""

    def mean_square(x: Array, y: Array) -> Array:
        return jnp.sum((x - y) ** 2 / (x + 1)) / jnp.maximum(jnp.sum(x > 0), 1)

    return jnp.maximum(mean_square(a.rolls, b.rolls), _WEIGHTS * mean_square(a.units, b.units))


def refine(steps: Plain | LeaveOneOut, types: Array, tolerance: Any, max_steps: Any) -> Refined:
    """Iterate from each row's chance of each type, as k by rows, until a step is small.

    Heavy-ball momentum builds up while successive steps agree. When they do not, it is dropped and
    the step is halved, since two units that share a rare face can swap types for ever.
    """
    counts = steps.data.counts

    def step(state: _State) -> _State:
        old, before, velocity, momentum = state
        target, scores = steps.expect(old.tallies, before)
        agree = total((target - before) * velocity) @ counts >= 0
        momentum = jnp.where(agree, jnp.minimum(momentum + (1 - momentum) / 3, _MOMENTUM), 0.0)
        # The floor is because a chance that reached 0 would never leave it.
        types = jnp.maximum(target + momentum * velocity, target / 4)
        types = jnp.where(agree, types / total(types)[None], (before + target) / 2)
        tallies = steps.tally(types)
        # A halved step is short however far there is to go. NaN also ends the loop.
        converged = ~(_distance(tallies, old.tallies) > jnp.where(agree, 1, 1 / 16) * tolerance**2)
        new = Refined(tallies, scores @ counts, old.steps + 1, converged)
        return new, types, types - before, momentum

    return jax.lax.while_loop(
        lambda state: ~state[0].converged & (state[0].steps < max_steps),
        step,
        (Refined.at(steps.tally(types)), types, jnp.zeros_like(types), jnp.zeros(())),
    )[0]


def refine_best(
    steps: Plain | LeaveOneOut,
    k: int,
    start: Callable[[Array], Array],
    go_on: Callable[[Array, Refined], Array],
    *stopping: Any,
) -> Refined:
    """Refine `start(0)`, `start(1)`, ... for as long as `go_on(number done, best so far)`."""

    def attempt(state: tuple[Array, Refined]) -> tuple[Array, Refined]:
        number, best = state
        new = refine(steps, start(number), *stopping)
        return number + 1, select((number == 0) | (new.score > best.score), new, best)

    none = Refined.at(Tallies(jnp.zeros(k), jnp.zeros((k, steps.data.n_faces))))
    return jax.lax.while_loop(
        lambda state: (state[0] == 0) | go_on(*state), attempt, (jnp.zeros((), int), none)
    )[1]
