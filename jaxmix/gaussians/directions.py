"""Directions along which isotropic data look least like one Gaussian."""

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.pearson import hermite
from jaxmix.numerics.definite import eigh
from jaxmix.numerics.quadrics import gram

_ITERATIONS = 8


def unit(directions: Array) -> Array:
    """Rows of length 1. A row of zeros, as exact symmetry gives, becomes the diagonal."""
    directions = jnp.where(jnp.any(directions != 0, axis=-1, keepdims=True), directions, 1.0)
    return directions / jnp.sqrt(jnp.sum(directions**2, axis=-1, keepdims=True))


def first_guesses(cloud: Cloud) -> Array:
    """The most skewed, the flattest and the most peaked direction, roughly.

    They are E[|z|² z] and the extreme eigenvectors of E[|z|² zzᵀ], less what a Gaussian would give.
    """
    d = cloud.dimension
    moments = cloud.mean(lambda z, counts: gram(z, counts * (jnp.sum(z * z, axis=0) - d - 4)))
    axes = eigh(moments[1:, 1:])[1]
    return unit(jnp.stack([moments[0, 1:], axes[:, 0], axes[:, -1]]))


def _pull(cloud: Cloud, directions: Array) -> tuple[Array, Array]:
    """E[z y²] and E[z y³] - 3r for y = r·z: the gradients of κ₃/3 and κ₄/4."""

    def sums(z: Array, counts: Array) -> Array:
        return jnp.stack(hermite(directions @ z, order=3)[2:]) @ (z * counts[None]).T

    skew, kurtosis = cloud.mean(sums)
    return skew, kurtosis


def sharpen(cloud: Cloud, directions: Array) -> tuple[Array, Array, Array]:
    """Climb κ₃²/6 + κ₄²/24 from each direction by power iteration. Returns them with κ₃ and κ₄."""

    def iterate(_: int, state: tuple[Array, ...]) -> tuple[Array, ...]:
        r = state[0]
        skew, kurtosis = _pull(cloud, r)
        k3, k4 = jnp.sum(skew * r, axis=1), jnp.sum(kurtosis * r, axis=1)
        return unit(k3[:, None] * skew + k4[:, None] * kurtosis / 3), r, k3, k4

    blank = jnp.zeros(len(directions))
    return jax.lax.fori_loop(0, _ITERATIONS, iterate, (directions, directions, blank, blank))[1:]  # type: ignore[no-any-return]


def most_telling(directions: Array, k3: Array, k4: Array) -> Array:
    return directions[jnp.argmax(k3**2 / 6 + k4**2 / 24)]
