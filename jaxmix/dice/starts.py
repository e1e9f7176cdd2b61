"""Where EM starts: a mixture, or each row's chance of each type as k by rows."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import TINY, responsibilities
from jaxmix.dice.likelihood import log_saturated
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.pairs import Pairs, influence, typical_aperture
from jaxmix.dice.spectrum import Spectrum, widest_direction
from jaxmix.numerics.eigenvectors import arbitrary
from jaxmix.numerics.elementary import log

_DOUBT = 0.1  # the share of a start that is spread evenly, so that EM can overrule it
_LLOYD_STEPS = 10
_SPLIT_STEPS = 8
_SEED_PRIOR = 3  # rolls of the old die, beside a unit's own, in a die that starts from that unit
_SEED_SHARE = 0.2


def from_mixture(data: Rolls, found: Spectrum, mixture: Mixture, doubt: Any) -> Array:
    return responsibilities(data, blurred(mixture, found, doubt))[0]


def blurred(mixture: Mixture, found: Spectrum, share: Any) -> Mixture:
    """Move the mixture by this `share` towards equal copies of the mean die."""
    return Mixture.unchecked(
        weights=(1 - share) * mixture.weights + share / mixture.k,
        probabilities=(1 - share) * mixture.probabilities + share * found.pairs.mean[None],
    )


def usual_doubt(data: Rolls) -> Array:
    """Long records would feel more than a roll or two of it."""
    return jnp.minimum(_DOUBT, 2 / typical_aperture(data))


def shaken(mixture: Mixture, noise: Any, seed: Array) -> Mixture:
    """Scale each face of each die at random, by up to all of it if `noise` is 1."""
    dice = mixture.probabilities
    dice *= 1 - noise + noise * (arbitrary(*dice.shape, seed=seed) + 0.5) ** 2
    return mixture.replace(probabilities=dice / dice.sum(1, keepdims=True))


def merge_and_split(data: Rolls, found: Spectrum, mixture: Mixture, seed: Array) -> Mixture:
    """Merge two dice that are alike, and use the one that this frees to split another.

    The die to split is that of a unit which fits badly. It parts either towards that unit, which
    finds small types and those of long records, or along the widest spread of its units.
    """
    power, way = arbitrary(2, seed=-seed) + 0.5
    types, rows = responsibilities(data, mixture)
    kept, freed = _alike(mixture, found.pairs.mean, seed + 1)
    weights, dice = mixture.weights + TINY, mixture.probabilities
    both = weights[kept] + weights[freed]
    dice = dice.at[kept].set((weights[kept] * dice[kept] + weights[freed] * dice[freed]) / both)
    weights, types = weights.at[kept].set(both), types.at[kept].add(types[freed])

    misfit = jnp.maximum(log_saturated(data) - rows, 1e-9) ** (4 * power)
    unit = _choose(data.counts * misfit, seed)
    host = jnp.argmax(types[:, unit].at[freed].set(-1.0))
    rolls = data.matrix.transpose_times((jnp.arange(data.n_rows) == unit)[None] * 1.0)[0]
    die = dice[host]
    towards = (rolls - rolls.sum() * die) / (rolls.sum() + _SEED_PRIOR)

    def along() -> tuple[Array, Array]:
        pairs = Pairs.of(data, influence(data) * types[host])
        start = towards + 1e-3 * die * arbitrary(data.n_faces)
        v = widest_direction(pairs, start, _SPLIT_STEPS)
        return jnp.stack([-v, v]), jnp.full(2, 0.5)

    moves, shares = jax.lax.cond(
        way < 0.5,
        along,
        lambda: (jnp.stack([0 * towards, towards]), jnp.array([1 - _SEED_SHARE, _SEED_SHARE])),
    )
    halves, places = jnp.maximum(die[None] + moves, die[None] / 10), jnp.stack([host, freed])
    return Mixture.unchecked(
        weights=weights.at[places].set(weights[host] * shares),
        probabilities=dice.at[places].set(halves / halves.sum(1, keepdims=True)),
    )


def _choose(odds: Array, seed: Array) -> Array:
    """An index at random, by exponential clocks. JAX's keys take far longer to compile."""
    return jnp.argmax(odds / -log(arbitrary(len(odds), seed=seed) + 0.5))


def _alike(mixture: Mixture, mean: Array, seed: Array) -> tuple[Array, Array]:
    """A pair of dice, with a chance inversely proportional to Ward's cost of merging them."""
    weights, scaled = (
        mixture.weights + 1e-12,
        mixture.probabilities * jax.lax.rsqrt(mean + 1e-12)[None],
    )
    scaled = jnp.where(mean[None] > 0, scaled, 0.0)
    gram = scaled @ scaled.T
    gaps = jnp.diag(gram)[:, None] + jnp.diag(gram)[None] - 2 * gram
    odds = (1 / weights[:, None] + 1 / weights[None]) / jnp.maximum(gaps, 1e-12)
    pair = _choose(jnp.triu(odds, 1).ravel(), seed)
    return pair // mixture.k, pair % mixture.k


def from_clusters(data: Rolls, found: Spectrum, seed: Array) -> Array:
    """k-means on the units' mean scores. Unlike the third moments, it suits collinear dice."""
    k, weights = len(found.scores) + 1, influence(data)
    scores = found.pairs.standardised(found.scores) * found.signal[:, None]
    points = data.matrix.times(scores) / jnp.maximum(data.apertures, 1.0)[None]

    def place(gaps: Array, seed: Array) -> tuple[Array, Array]:
        """k-means++: a point, the likelier the further it is from those before."""
        centre = points[:, _choose(weights * gaps, seed)]
        return jnp.minimum(gaps, jnp.sum((points - centre[:, None]) ** 2, axis=0)), centre

    def members(centres: Array) -> Array:
        nearness = centres @ points - jnp.sum(centres**2, axis=1, keepdims=True) / 2
        return jax.nn.one_hot(jnp.argmax(nearness, axis=0), k, axis=0, dtype=float)

    def lloyd(_: Array, centres: Array) -> Array:
        mass = members(centres) * weights[None]
        sizes = mass.sum(1, keepdims=True)
        return jnp.where(sizes > 0, mass @ points.T / sizes, centres)

    centres = jax.lax.scan(place, jnp.full(data.n_rows, 1e100), seed + jnp.arange(k))[1]
    return (1 - _DOUBT) * members(jax.lax.fori_loop(0, _LLOYD_STEPS, lloyd, centres)) + _DOUBT / k
