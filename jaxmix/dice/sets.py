"""Sets, such as baskets: a unit lists each face once, however often it came up.

Read as rolls, a face would seem to repel itself, which hides the likeness of one unit's faces that
types give. So the repeats are treated as missing data. If a unit rolled about t times, face f came
up Poisson(t p[f]) times, and the chance of its set is in proportion to Π (exp(t p[f]) - 1) / t.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import TINY
from jaxmix.dice.pairs import Pairs
from jaxmix.numerics.devices import over

# Dice that should give this many repeats give under half of them in about 0.3% of samples, and to
# read such rolls as sets loses little. Sets with fewer lose as little by being read as rolls.
_LEAST_REPEATS = 25.0
_STEPS = 10
_LARGEST_RATE = 30.0  # a face that is rolled this often is in every set


def are_sets(data: Rolls, pairs: Pairs) -> Array:
    """Whether units repeat faces under half as often as the mean die. A mixture repeats more."""
    rolls = data.apertures
    repeats = pairs.weights @ data.matrix.row_sums(lambda e: e.values * (e.values - 1.0))
    noise = pairs.weights**2 / jnp.maximum(data.independent, TINY) * rolls * (rolls - 1)
    expected = pairs.mean @ pairs.mean - noise @ (rolls - 1)  # less what noise adds to a square
    few: Array = repeats < expected / 2
    return few & jnp.greater(expected, 2 * noise.sum() * _LEAST_REPEATS)


def with_repeats(rate: Array) -> Array:
    """The expected rolls of a face that came up at all."""
    rate = jnp.clip(rate, 1e-6, _LARGEST_RATE)
    return rate / (1 - jnp.exp(-rate))


def chance_in_set(chance: Array, rolls: Array) -> Array:
    """(exp(t p) - 1) / t, which is p where repeats are rare."""
    rate = jnp.clip(rolls * chance, 1e-6, _LARGEST_RATE)
    return chance * (jnp.exp(rate) - 1) / rate


def hidden_rolls(data: Rolls, die: Array) -> Array:
    """Each row's t: the rolls that the mean die takes before it shows the last of so many faces."""
    sizes = data.matrix.row_sums(lambda e: jnp.ones(len(e.values)))
    grid = jnp.append(0.0, 2 ** jnp.arange(0.0, 28.0, 0.5))

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        die, _ = state
        shown = over(lambda t: jnp.sum(1 - jnp.exp(-t * die)), grid)
        rolls = jnp.maximum(jnp.interp(sizes - 0.5, shown, grid) - 0.5, 0.0)
        totals = data.matrix.column_sums(
            lambda e: e.of_row(data.counts) * with_repeats(e.of_row(rolls) * e.of_column(die))
        )
        return totals / totals.sum(), rolls

    found: Array = jax.lax.fori_loop(0, _STEPS, step, (die, sizes))[1]
    return found
