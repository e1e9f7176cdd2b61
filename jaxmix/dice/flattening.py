"""Dice that span fewer directions than their number allows, as collinear ones do.

EM gives every spare direction to noise, so those directions are taken out again.
"""

import jax
import jax.numpy as jnp

from jaxmix.dice.data import Rolls
from jaxmix.dice.frequencies import onto_simplex
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.spectrum import Spectrum
from jaxmix.numerics.definite import eigh

_CLEAR_EVIDENCE = 8.0  # standard errors
_CLEAR_GAP = 2.0


def flattened(mixture: Mixture, data: Rolls, found: Spectrum) -> Mixture:
    """Project the dice on their `found.rank` principal axes, if the spectrum ends sharply there.

    Where it tails off instead, the weak directions are likely to be real, and are kept.
    """
    weights, dice, rank = mixture.weights, mixture.probabilities, found.rank

    def project() -> Mixture:
        mean = weights @ dice
        scaled = (
            jnp.sqrt(weights)[:, None] * (dice - mean[None]) * jax.lax.rsqrt(mean + 1e-300)[None]
        )
        axes = eigh(scaled @ scaled.T)[1] * (jnp.arange(mixture.k) >= mixture.k - rank)[None]
        kept = axes @ (axes.T @ scaled) * jnp.sqrt(mean)[None]
        kept *= jnp.where(weights > 0, jax.lax.rsqrt(weights), 0.0)[:, None]
        return mixture.replace(probabilities=onto_simplex(mean[None] + kept, data))

    sharp = found.signal[rank - 1] > _CLEAR_GAP * found.signal[rank]
    sharp &= (rank < mixture.k - 1) & (found.evidence[rank - 1] > _CLEAR_EVIDENCE)
    flat: Mixture = jax.lax.cond(sharp, project, lambda: mixture)
    return flat
