"""The two steps of EM for dice."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.mixture import Mixture
from jaxmix.numerics.elementary import log
from jaxmix.numerics.lane_algebra import total
from jaxmix.numerics.sparse import each

TINY = 1e-300
FEW_ROLLS = 16  # whose chances can be multiplied without logarithms, which cost more than the rest


class Tallies(NamedTuple):
    """The expected number of units of each type, and of their rolls of each face."""

    units: Array
    rolls: Array


def assign(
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
    if data.longest <= FEW_ROLLS:
        joint = each(product, weights, *stacks) + TINY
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


def tally(
    data: Rolls,
    types: Array,
    mass: Array,
    worth: Callable[..., Array] = lambda e: e.values,
    *stacks: Array,
) -> Tallies:
    """Under type j, an entry is `worth(entries, *(stack[j] for stack in stacks))` rolls."""

    def rolls(chances: Array, *own: Array) -> Array:
        return data.matrix.column_sums(
            lambda e: worth(e, *own) * (e.of_row(mass) * e.of_row(chances))
        )

    return Tallies(types @ data.counts, each(rolls, types, *stacks))


def responsibilities(data: Rolls, mixture: Mixture) -> tuple[Array, Array]:
    """The E step, with a floor under every chance so that no unit is impossible."""
    dice = mixture.probabilities + TINY
    return assign(data, mixture.weights, lambda e, die: e.of_column(die), dice)


class Plain(NamedTuple):
    """The steps that maximise the likelihood."""

    data: Rolls

    def tally(self, types: Array, *_: Any) -> Tallies:
        return tally(self.data, types, self.data.counts)

    def scores(self, rows: Array) -> Array:
        return jnp.full(2, rows @ self.data.counts)

    def mixture(self, tallies: Tallies) -> Mixture:
        dice = tallies.rolls / jnp.maximum(tallies.rolls.sum(1, keepdims=True), TINY)
        return Mixture.unchecked(weights=tallies.units / tallies.units.sum(), probabilities=dice)

    def expect(self, tallies: Tallies, types: Array) -> tuple[Array, Array]:
        return responsibilities(self.data, self.mixture(tallies))
