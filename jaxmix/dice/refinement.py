"""EM with momentum, from one start or the best of several."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.em import Plain, Tallies
from jaxmix.dice.leave_one_out import LeaveOneOut
from jaxmix.numerics.lane_algebra import total

_MOMENTUM = 0.9
_WEIGHTS = 0.01  # the weights are few, and an error in them moves every face
_TRIAL_STEPS = 40
_TRIAL_TOLERANCE = 0.02


class Refined(NamedTuple):
    types: Array
    """Each row's chance of each type, as k by rows."""
    tallies: Tallies
    score: Array
    """What the steps raise, up to a constant: the likelihood, or the leave-one-out likelihood."""
    steps: Array
    converged: Array


def _distance(a: Tallies, b: Tallies) -> Array:
    """The mean square of the difference in standard errors, for faces or weights if more."""

    def mean_square(x: Array, y: Array) -> Array:
        return jnp.sum((x - y) ** 2 / (x + 1)) / jnp.maximum(jnp.sum(x > 0), 1)

    return jnp.maximum(mean_square(a.rolls, b.rolls), _WEIGHTS * mean_square(a.units, b.units))


def refine(steps: Plain | LeaveOneOut, types: Array, tolerance: Any, max_steps: Any) -> Refined:
    """Iterate from each row's chance of each type, until a step is under `tolerance`.

    Heavy-ball momentum builds up while successive steps agree. When they do not, it is dropped and
    the step is halved, since two units that share a rare face can swap types for ever.
    """
    counts = steps.data.counts

    def step(state: tuple[Refined, Array, Array]) -> tuple[Refined, Array, Array]:
        old, velocity, momentum = state
        target, scores = steps.expect(old.tallies, old.types)
        agree = total((target - old.types) * velocity) @ counts >= 0
        momentum = jnp.where(agree, jnp.minimum(momentum + (1 - momentum) / 3, _MOMENTUM), 0.0)
        # The floor is because a chance that reached 0 would never leave it.
        types = jnp.maximum(target + momentum * velocity, target / 4)
        types = jnp.where(agree, types / total(types)[None], (old.types + target) / 2)
        tallies = steps.tally(types)
        # A halved step is short however far there is to go. NaN also ends the loop.
        converged = ~(_distance(tallies, old.tallies) > jnp.where(agree, 1, 1 / 16) * tolerance**2)
        new = Refined(types, tallies, scores @ counts, old.steps + 1, converged)
        return new, types - old.types, momentum

    first = Refined(types, steps.tally(types), jnp.zeros(()), jnp.zeros((), int), jnp.bool(False))
    return jax.lax.while_loop(
        lambda state: ~state[0].converged & (state[0].steps < max_steps),
        step,
        (first, jnp.zeros_like(types), jnp.zeros(())),
    )[0]


def refine_best(
    steps: Plain | LeaveOneOut,
    start: Callable[[Array], Array],
    n_starts: Any,
    tolerance: Any,
    max_steps: Any,
) -> Refined:
    """Refine `start(0)`, `start(1)`, ... a little, and then the one that scores best in full."""
    if isinstance(n_starts, int) and n_starts == 1:
        return refine(steps, start(jnp.zeros((), int)), tolerance, max_steps)
    trials = jnp.where(n_starts > 1, n_starts, 0)

    def attempt(i: Array, best: Refined) -> Refined:
        last = i == trials  # the same loop finishes the winner, and so compiles once
        new = refine(
            steps,
            jax.lax.cond(last & (i > 0), lambda: best.types, lambda: start(i)),
            jnp.where(last, tolerance, jnp.maximum(tolerance, _TRIAL_TOLERANCE)),
            jnp.where(last, max_steps, jnp.minimum(max_steps, _TRIAL_STEPS)),
        )
        new = new._replace(steps=new.steps + last * best.steps)
        kept: Refined = jax.lax.cond(
            last | (i == 0) | (new.score > best.score), lambda: new, lambda: best
        )
        return kept

    shapes = jax.eval_shape(lambda: refine(steps, start(jnp.zeros((), int)), 0.0, 0))
    best: Refined = jax.lax.fori_loop(0, trials + 1, attempt, jax.tree.map(jnp.zeros_like, shapes))
    return best
