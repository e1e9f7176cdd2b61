"""EM for dice: plain, for the maximum likelihood, or leaving each unit out of its own counts.

A unit that is scored against dice fitted to it agrees with them too well, most of all through its
rare faces, and plain EM then keeps whatever types it began with.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.frequencies import smoothed
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.pairs import typical_aperture
from jaxmix.numerics.elementary import log
from jaxmix.numerics.lane_algebra import total
from jaxmix.numerics.sparse import Entries, each

_TINY = 1e-300
_FEW_ROLLS = 16  # whose chances can be multiplied without logarithms, which cost more than the rest
_MOMENTUM = 0.9
_WEIGHTS = 0.01  # the weights are few, and an error in them moves every face
_TRIAL_STEPS = 40
_TRIAL_TOLERANCE = 0.02


class Tallies(NamedTuple):
    """The expected number of units of each type, and of their rolls of each face."""

    units: Array
    rolls: Array


def _assign(
    data: Rolls, weights: Array, chance: Callable[..., Array], *stacks: Array
) -> tuple[Array, Array]:
    """Each row's chance of each type, as k by rows, and its log chance under the mixture.

    Under type j, a roll has `chance(entries, *(stack[j] for stack in stacks))`.
    """

    def product(weight: Array, *own: Array) -> Array:
        powers = data.matrix.row_products(lambda e: _power(chance(e, *own), e.values, data.longest))
        return weight * powers

    def log_product(weight: Array, *own: Array) -> Array:
        return jnp.log(weight) + data.matrix.row_sums(lambda e: e.values * log(chance(e, *own)))

    top: Any = 0.0
    if data.longest <= _FEW_ROLLS:
        joint = each(product, weights, *stacks) + _TINY
    else:
        log_joint = each(log_product, weights, *stacks)
        top = log_joint.max(0)
        joint = jnp.exp(log_joint - top[None])
    mixed = total(joint)
    return joint / mixed[None], top + log(mixed)


def _power(x: Array, exponent: Array, most: int) -> Array:
    """x to a small whole power, by squaring."""
    result = jnp.ones_like(x)
    for bit in range(most.bit_length()):
        result, x = jnp.where(exponent & (1 << bit), result * x, result), x * x
    return result


def _tally(data: Rolls, types: Array, mass: Array) -> Tallies:
    def rolls(chances: Array) -> Array:
        return data.matrix.column_sums(lambda e: e.values * (e.of_row(mass) * e.of_row(chances)))

    return Tallies(types @ data.counts, each(rolls, types))


def responsibilities(data: Rolls, mixture: Mixture) -> tuple[Array, Array]:
    """The E step, with a floor under every chance so that no unit is impossible."""
    dice = mixture.probabilities + _TINY
    return _assign(data, mixture.weights, lambda e, die: e.of_column(die), dice)


class Plain(NamedTuple):
    """The steps that maximise the likelihood."""

    data: Rolls

    def tally(self, types: Array) -> Tallies:
        return _tally(self.data, types, self.data.counts)

    def mixture(self, tallies: Tallies) -> Mixture:
        dice = tallies.rolls / jnp.maximum(tallies.rolls.sum(1, keepdims=True), _TINY)
        return Mixture.unchecked(weights=tallies.units / tallies.units.sum(), probabilities=dice)

    def expect(self, tallies: Tallies, types: Array) -> tuple[Array, Array]:
        return responsibilities(self.data, self.mixture(tallies))


class LeaveOneOut(NamedTuple):
    """The steps for a Dirichlet prior, of total `strength` A, on how each face divides among types.

    With N the tallies, ω the types' shares of all rolls and π the prior's mean,

        p[j, f] ∝ r[f] (N[j, f] + A π[j]) / (ω[j] (N[f] + A)),

    so a face that was seen far less than A times says little about the type.
    """

    data: Rolls
    strength: Array
    apertures: Array
    mass: Array
    """The weight of each row's rolls: its count, but less if it would be much of its die."""
    own: Array
    """The part of that weight which is one unit and its copies."""
    totals: Array
    mean: Array

    @classmethod
    def of(cls, data: Rolls, strength: Array) -> "LeaveOneOut":
        most = typical_aperture(data) * jnp.maximum(10, jnp.sqrt(data.m) / 10)
        trust = most / jnp.maximum(data.apertures, most)
        mass, own = trust * data.counts, trust * data.copies
        totals = data.matrix.transpose_times(mass[None])[0]
        return cls(data, strength, data.apertures, mass, own, totals, smoothed(totals, data.n_real))

    def tally(self, types: Array) -> Tallies:
        return _tally(self.data, types, self.mass)

    def _shares(self, tallies: Tallies) -> Array:
        return jnp.maximum(tallies.rolls.sum(1) / self.totals.sum(), _TINY)

    def _prior(self, tallies: Tallies) -> Array:
        """A π/ω, where π is the types' share of a typical face: shrinking then moves no total."""
        typical = tallies.rolls @ (1 / (self.totals + self.strength))
        return self.strength * jnp.maximum(typical / typical.sum(), _TINY) / self._shares(tallies)

    def _dice(self, tallies: Tallies) -> Array:
        counts = tallies.rolls / self._shares(tallies)[:, None] + self._prior(tallies)[:, None]
        return counts * (self.mean / (self.totals + self.strength))[None]

    def mixture(self, tallies: Tallies) -> Mixture:
        dice = self._dice(tallies)
        return Mixture.unchecked(
            weights=tallies.units / tallies.units.sum(),
            probabilities=dice / dice.sum(1, keepdims=True),
        )

    def expect(self, tallies: Tallies, types: Array) -> tuple[Array, Array]:
        """Score each unit without its own rolls or those of its bootstrap copies."""
        type_rolls, all_rolls = tallies.rolls.sum(1), self.totals.sum()

        def chance(e: Entries, rolls: Array, chances: Array, *per_type: Array) -> Array:
            size, prior, scale = per_type
            own, length = e.of_row(self.own), e.of_row(self.apertures)
            held = own * e.of_row(chances)
            left = jnp.maximum(e.of_column(rolls) - held * e.values, 0.0)
            per_share = (all_rolls - own * length) / jnp.maximum(size - held * length, 1e-3)
            return (left * jnp.abs(per_share) + prior) * scale

        weights, scales = tallies.units / tallies.units.sum(), 1 / self._dice(tallies).sum(1)
        per_type = type_rolls, self._prior(tallies), scales
        return _assign(self.data, weights, chance, tallies.rolls, types, *per_type)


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
    n_starts: int,
    tolerance: Any,
    max_steps: Any,
) -> Refined:
    """Refine `start(0)`, `start(1)`, ... a little, and then the one that scores best in full."""
    if n_starts == 1:
        return refine(steps, start(jnp.zeros((), int)), tolerance, max_steps)

    def attempt(i: Array, best: Refined) -> Refined:
        last = i == n_starts  # the same loop finishes the winner, and so compiles once
        new = refine(
            steps,
            jax.lax.cond(last, lambda: best.types, lambda: start(i)),
            jnp.where(last, tolerance, jnp.maximum(tolerance, _TRIAL_TOLERANCE)),
            jnp.where(last, max_steps, jnp.minimum(max_steps, _TRIAL_STEPS)),
        )
        new = new._replace(steps=new.steps + last * best.steps)
        kept: Refined = jax.lax.cond(
            last | (i == 0) | (new.score > best.score), lambda: new, lambda: best
        )
        return kept

    shapes = jax.eval_shape(lambda: refine(steps, start(jnp.zeros((), int)), 0.0, 0))
    best: Refined = jax.lax.fori_loop(
        0, n_starts + 1, attempt, jax.tree.map(jnp.zeros_like, shapes)
    )
    return best
