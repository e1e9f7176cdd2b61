"""A start that needs no independence: k-means on the units' mean scores."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.pairs import influence
from jaxmix.dice.spectrum import Spectrum

_LLOYD_STEPS = 10


def cluster(data: Rolls, found: Spectrum, k: int, key: Array) -> Array:
    """A type for each row, as k by rows. Clusters along a line suit dice that are collinear."""
    weights = influence(data)
    scores = found.pairs.standardised(found.scores) * found.signal[:, None]
    points = data.matrix.times(scores) / jnp.maximum(data.apertures, 1.0)[None]

    def seed(gaps: Array, key: Array) -> tuple[Array, Array]:
        """k-means++: a point, the likelier the further it is from those before."""
        centre = points[:, jax.random.choice(key, data.n_rows, p=weights * gaps)]
        return jnp.minimum(gaps, jnp.sum((points - centre[:, None]) ** 2, axis=0)), centre

    def members(centres: Array) -> Array:
        nearness = centres @ points - jnp.sum(centres**2, axis=1, keepdims=True) / 2
        return jax.nn.one_hot(jnp.argmax(nearness, axis=0), k, axis=0, dtype=float)

    def lloyd(_: Array, centres: Array) -> Array:
        mass = members(centres) * weights[None]
        sizes = mass.sum(1, keepdims=True)
        return jnp.where(sizes > 0, mass @ points.T / sizes, centres)

    centres = jax.lax.scan(seed, jnp.full(data.n_rows, 1e100), jax.random.split(key, k))[1]
    return members(jax.lax.fori_loop(0, _LLOYD_STEPS, lloyd, centres))
