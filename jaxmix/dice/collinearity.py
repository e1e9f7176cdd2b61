"""Whether the dice lie on one line, in which case M - rrᵀ has one eigenvalue that is not 0.

The others sum to its trace less the top one. The trace counts the faces that units repeat, so it
needs no second eigenvector, and shows one about as soon as that could be found.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.spectrum import Spectrum, face_scale

# Standard errors. Dice on a line pass it in under 1% of random worlds, since the top eigenvalue
# takes its share of the noise and the variance is an upper bound.
MOST_OFF_LINE = 3.0


def off_line(data: Rolls, found: Spectrum, tolerance: Any) -> Array:
    """The dice's variance off the line, in standard errors. `tolerance` is the eigenvector's."""
    pairs, rolls = found.pairs, data.apertures
    scale = face_scale(pairs) ** 2

    def repeats(worth: Array) -> Array:
        return data.matrix.row_sums(lambda e: e.values * (e.values - 1.0) * e.of_column(worth))

    top = scale @ found.directions[0] ** 2 * (1 + tolerance**2)
    rest = pairs.weights @ repeats(scale) - scale @ pairs.mean**2 - top
    # Half the variance for Poisson counts: from the repeats that one die would give, or, if the
    # verdict hangs on it, from those seen, which are more.
    squares = pairs.weights**2 / jnp.maximum(data.independent, 1e-300)
    least = squares @ (rolls * (rolls - 1)) * (scale**2 @ pairs.mean**2) + 1e-300
    half = jax.lax.cond(
        rest > MOST_OFF_LINE * jnp.sqrt(2 * least),
        lambda: jnp.maximum(least, squares @ repeats(scale**2)),
        lambda: least,
    )
    errors: Array = rest / jnp.sqrt(2 * half)
    return errors
