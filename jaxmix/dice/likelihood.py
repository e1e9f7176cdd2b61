"""The multinomial chance of a unit's rolls."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import gammaln

from jaxmix.dice.data import Rolls
from jaxmix.numerics.elementary import log


def log_orderings(data: Rolls) -> Array:
    """The log of each unit's multinomial coefficient, K! / Π c!."""

    def log_factorial(x: Array) -> Array:
        if data.longest < 256:  # a table is many times faster
            return gammaln(jnp.arange(data.longest + 1) + 1.0)[x.astype(jnp.int32)]
        return gammaln(x + 1.0)

    return log_factorial(data.apertures) - data.matrix.row_sums(lambda e: log_factorial(e.values))


def log_saturated(data: Rolls) -> Array:
    """For each unit, the most that `log_sequence` can be: that of its own frequencies."""
    rolls = data.apertures
    return data.matrix.row_sums(lambda e: e.values * log(e.values / e.of_row(rolls)))


def log_sequence(data: Rolls, die: Array) -> Array:
    """For each unit, the log of the chance that `die` gives its rolls in one given order."""
    check_faces(len(die), data)
    return data.matrix.times(jnp.log(die)[None])[0]


def check_faces(n_faces: int, data: Rolls) -> None:
    if n_faces != data.n_faces:
        raise ValueError(
            f"the dice have {n_faces:,} faces but the data have {data.n_faces:,}. "
            "Build the data with n_faces= or like=."
        )
