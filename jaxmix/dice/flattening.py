"""Dice that span fewer directions than their number allows, as collinear ones do.

EM gives every spare direction to noise, so those directions are taken out again.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.frequencies import onto_simplex
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.spectrum import Spectrum, noise_nats
from jaxmix.numerics.definite import eigh
from jaxmix.numerics.sparse import each

_CLEAR_EVIDENCE = 8.0  # standard errors
_CLEAR_GAP = 2.0


def deviations(mixture: Mixture) -> Array:
    """√w (p - r) / √r. Its squared singular values are the dice's signal in each direction."""
    weights, dice = mixture.weights, mixture.probabilities
    mean = weights @ dice
    return jnp.sqrt(weights)[:, None] * (dice - mean[None]) * jax.lax.rsqrt(mean + 1e-300)[None]


def flattened(mixture: Mixture, data: Rolls, found: Spectrum) -> Mixture:
    """Project the dice on their `found.rank` principal axes, if the spectrum ends sharply there.

    Where it tails off instead, the weak directions are likely to be real, and are kept. So
    are directions that the likelihood shows, as it can for a small type.
    """
    weights, dice, rank = mixture.weights, mixture.probabilities, found.rank

    def project() -> Mixture:
        mean, scaled = weights @ dice, deviations(mixture)
        axes = eigh(scaled @ scaled.T)[1] * (jnp.arange(mixture.k) >= mixture.k - rank)[None]
        kept = axes @ (axes.T @ scaled) * jnp.sqrt(mean)[None]
        kept *= jnp.where(weights > 0, jax.lax.rsqrt(weights), 0.0)[:, None]
        both = jnp.stack([dice, onto_simplex(mean[None] + kept, data)])
        before, after = each(lambda x: mixture.replace(probabilities=x).log_likelihood(data), both)
        real = before - after > noise_nats(data, found, mixture.k - 1 - rank)
        return mixture.replace(probabilities=jnp.where(real, dice, both[1]))

    sharp = found.signal[rank - 1] > _CLEAR_GAP * found.signal[rank]
    sharp &= (rank < mixture.k - 1) & (found.evidence[rank - 1] > _CLEAR_EVIDENCE)
    flat: Mixture = jax.lax.cond(sharp, project, lambda: mixture)
    return flat
