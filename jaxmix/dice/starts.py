"""Where EM starts: each row's chance of each type, as k by rows."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import responsibilities
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.pairs import influence
from jaxmix.dice.spectrum import Spectrum
from jaxmix.dice.triples import independent_dice

_DOUBT = 0.1  # the share of a start that is spread evenly, so that EM can overrule it
_LLOYD_STEPS = 10


Start = Callable[[Rolls, Spectrum, Array], Array]


def numbered_start(data: Rolls, found: Spectrum, others: Sequence[Start], number: Array) -> Array:
    """Start 0 is from the third moments. Then come the `others`, by turns."""

    def from_triples() -> Array:
        return from_mixture(data, found, independent_dice(data, found, jnp.sum(found.signal > 0)))

    kinds = [functools.partial(start, data, found, jax.random.key(number)) for start in others]
    kind = jnp.where(number > 0, 1 + (number - 1) % len(others), 0)
    types: Array = jax.lax.switch(kind, [from_triples, *kinds])
    return types


def from_mixture(data: Rolls, found: Spectrum, mixture: Mixture, doubt: float = _DOUBT) -> Array:
    dice = (1 - doubt) * mixture.probabilities + doubt * found.pairs.mean[None]
    weights = (1 - doubt) * mixture.weights + doubt / mixture.k
    return responsibilities(data, Mixture.unchecked(weights=weights, probabilities=dice))[0]


def at_random(data: Rolls, found: Spectrum, key: Array) -> Array:
    k, mean = len(found.scores) + 1, found.pairs.mean
    dice = mean[None] * jax.random.uniform(key, (len(mean), k)).T ** 2
    dice /= dice.sum(1, keepdims=True)
    return from_mixture(data, found, Mixture.unchecked(weights=jnp.ones(k) / k, probabilities=dice))


def from_clusters(data: Rolls, found: Spectrum, key: Array) -> Array:
    """k-means on the units' mean scores. Unlike the third moments, it suits collinear dice."""
    k, weights = len(found.scores) + 1, influence(data)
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
    return (1 - _DOUBT) * members(jax.lax.fori_loop(0, _LLOYD_STEPS, lloyd, centres)) + _DOUBT / k
