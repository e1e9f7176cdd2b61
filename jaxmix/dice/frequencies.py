"""The overall chance of each face, smoothed so that new data can be scored."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls

_MOST_FOR_UNSEEN = 0.5  # rolls


def face_totals(data: Rolls) -> Array:
    return data.matrix.transpose_times(data.counts[None])[0]


def rolls_a_face(data: Rolls, k: int) -> Array:
    """The rolls behind each probability of k dice, on average."""
    rolls: Array = data.counts @ data.apertures / (k * data.n_real)
    return rolls


def onto_simplex(dice: Array, data: Rolls) -> Array:
    """Clip face by face at about half a roll, so that a noisy face moves no other by much."""
    totals = face_totals(data)
    clipped = jnp.maximum(dice, (smoothed(totals, data.n_real) / (totals + 1) / 2)[None])
    return clipped / clipped.sum(1, keepdims=True)


def smoothed(totals: Array, n: Any) -> Array:
    """The posterior mean of r."""
    counts = totals + pseudo_counts(totals, n)
    return counts / counts.sum()


def pseudo_counts(totals: Array, n: Any) -> Array:
    """The rolls that a symmetric Dirichlet prior, fitted to the `totals`, adds to each face.

    That prior is all but flat where frequencies are skewed, so faces that were never seen get at
    least their share of the Good-Turing estimate.
    """
    real, rolls = jnp.arange(len(totals)) < n, totals.sum()
    # The squared coefficient of variation of r, less the part that sampling adds.
    variation = n * (totals @ totals - rolls) / jnp.maximum(rolls * (rolls - 1), 1e-300) - 1
    noise = jnp.sqrt(2 * n) / rolls  # its standard error, for one fair die
    prior = 1 / jnp.maximum(variation, noise)
    unseen, once = real & (totals == 0), (totals > 0) & (totals <= 1)
    turing = jnp.minimum((once.sum() + 1) / jnp.maximum(unseen.sum(), 1), _MOST_FOR_UNSEEN)
    counts: Array = jnp.where(unseen, jnp.maximum(prior, turing), prior) * real
    return counts
