"""The map ψ from dice to coins, for the units that the line was learnt from."""

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import ndtri

from jaxmix import coins
from jaxmix.dice.data import Rolls
from jaxmix.dice.lines import Line, bucket_mates
from jaxmix.dice.pairs import typical_aperture
from jaxmix.dice.segment import LISTED_UP_TO, tally_coins
from jaxmix.numerics.eigenvectors import arbitrary
from jaxmix.numerics.sparse import Entries

_NEVER_THINNED = 16


def toss(data: Rolls, heads: Array, least: int) -> coins.Histogram:
    """A coin for each unit.

    A record far longer than is typical would claim a spike of its own, so it is thinned, though
    never to fewer than `least` tosses.
    """
    rolls = data.apertures
    least = max(least, _NEVER_THINNED)
    if data.longest <= least:
        return tally_coins(data, heads, rolls)
    most = jnp.maximum(jnp.ceil(3 * typical_aperture(data)), least)
    if data.n_rows > LISTED_UP_TO**2:  # so many coins need few tosses, and then fit in a table
        most = jnp.minimum(most, LISTED_UP_TO)
        data = data.replace(longest=min(data.longest, LISTED_UP_TO))
    tosses = jnp.minimum(rolls, most)
    return tally_coins(data, _thinned(heads, rolls, tosses), tosses)


def count_heads(data: Rolls, line: Line) -> Array:
    """Each unit's rolls in T⁺, the faces with v > 0.

    A unit's own pairs are first taken out of v. Rolls that helped to choose T⁺ agree with it, and
    would make the coins look further apart than they are.
    """
    mates = bucket_mates(line.pairs, line.scores, line.buckets, line.n_buckets)
    own = line.pairs.weights * data.copies / jnp.maximum(data.counts, 1e-300)
    rounding = 1e-9 * line.pairs.mean

    def heads(e: Entries) -> Array:
        others = e.of_column(line.direction - rounding) - e.of_row(own) * e.values * mates(e)
        return e.values * (others > 0)

    return data.matrix.row_sums(heads)


def _thinned(heads: Array, rolls: Array, tosses: Array) -> Array:
    """The heads among `tosses` of the rolls, by the normal approximation to the hypergeometric."""
    bias = heads / jnp.maximum(rolls, 1.0)
    variance = tosses * bias * (1 - bias) * (rolls - tosses) / jnp.maximum(rolls - 1, 1.0)
    noise = jnp.sqrt(variance) * ndtri(arbitrary(2, len(heads))[1] + 0.5)
    return jnp.clip(jnp.round(tosses * bias + noise), 0.0, tosses)
