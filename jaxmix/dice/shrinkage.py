"""Empirical Bayes for the direction v: each face's lean v/r moves towards those of other faces.

Rare faces then lean less, and a group of faces that lean alike, such as the neutral ones, is
estimated together.
"""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.lines import Line, bucket_mates

_BUMPS = 32
_SAMPLE = 4096  # faces that the prior is learnt from
_EM_STEPS = 30


def shrunk_direction(data: Rolls, line: Line) -> Array:
    """The posterior mean of v, under a prior of normal bumps on a grid that is fitted to it."""
    r = line.pairs.mean
    seen = r > 0
    lean = jnp.where(seen, line.direction / r, 0.0)
    noise = _noise(data, line) / jnp.where(seen, r, 1.0)

    sure = jnp.sign(lean) * jnp.maximum(jnp.abs(lean) - jnp.sqrt(noise), 0.0)
    centres = jnp.linspace(sure.min(), sure.max(), _BUMPS)
    bump = (centres[1] - centres[0]) ** 2 / 4
    spread = noise + bump + 1e-300

    def log_chance(centre: Array, faces: Array | slice = slice(None)) -> Array:
        return -((lean[faces] - centre) ** 2) / (2 * spread[faces])

    sample = jnp.searchsorted(jnp.cumsum(seen), (jnp.arange(_SAMPLE) + 0.5) / _SAMPLE * seen.sum())
    chances = jax.nn.softmax(jax.vmap(log_chance, (0, None))(centres, sample), axis=0)
    prior = jax.lax.fori_loop(
        0, _EM_STEPS, lambda _, w: w * (chances @ (1 / (w @ chances))) / _SAMPLE, jnp.ones(_BUMPS)
    )

    def add(j: Array, sums: tuple[Array, Array]) -> tuple[Array, Array]:
        joint = (prior[j] + 1e-12) * jnp.exp(log_chance(centres[j])) + 1e-300
        return sums[0] + joint, sums[1] + joint * centres[j]

    mass, moment = jax.lax.fori_loop(0, _BUMPS, add, (jnp.zeros_like(r), jnp.zeros_like(r)))
    shrunk: Array = r * (lean + noise / spread * (moment / mass - lean))
    return shrunk


def _noise(data: Rolls, line: Line) -> Array:
    """The sampling variance of v, summed over the faces. A face has the share r of it."""
    mates = bucket_mates(line.pairs, line.scores, line.buckets, line.n_buckets)
    squares = line.pairs.weights**2 / jnp.maximum(data.independent, 1e-300)
    return squares @ data.matrix.row_sums(lambda e: e.values * mates(e) ** 2)
