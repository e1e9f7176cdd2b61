"""Grids of biases that follow the data.

Distances are measured in the angle arcsin √θ, in which n tosses resolve 1/(2√n) at every bias.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.numerics.elementary import largest, sin
from jaxmix.numerics.interpolation import interpolate
from jaxmix.numerics.lanes import lengthwise, settle

_BINS = 256
_LONG_RECORD = 1000  # tosses from which a coin resolves more than an even grid does


def to_angle(biases: Array) -> Array:
    return jnp.arcsin(jnp.sqrt(biases)) * (2 / jnp.pi)


def from_angle(angles: Array) -> Array:
    # Measured from the nearer end, the biases stay in order and reach 1 exactly.
    near = sin(jnp.minimum(angles, 1 - angles) * (jnp.pi / 2)) ** 2
    return jnp.where(angles > 0.5, 1 - near, near)


def quantiles(edges: Array, mass: Array, levels: Array) -> Array:
    """Invert the distribution that spreads each `mass` evenly between two `edges`."""
    cumulative = jnp.cumulative_sum(mass, include_initial=True)
    return interpolate(levels * cumulative[-1], cumulative, edges)


class Axis(NamedTuple):
    """A map from places in [0, 1] to biases, under which even places suit the data."""

    edges: Array
    mass: Array

    @classmethod
    def following(cls, cells: Cells) -> "Axis":
        """Most places go to the range of the observed rates, and more to where long records lie."""
        tosses = cells.heads + cells.tails
        seen = (cells.shares > 0) & (tosses > 0)
        angles = to_angle(cells.heads / jnp.maximum(tosses, 1))
        margin = 0.3 / jnp.sqrt(jnp.max(jnp.where(seen, tosses, 1)))
        low = jnp.maximum(jnp.min(jnp.where(seen, angles, 1)) - margin, 0)
        high = jnp.minimum(jnp.max(jnp.where(seen, angles, 0)) + margin, 1)

        bins = ((angles - low) / (high - low) * _BINS).astype(int).clip(0, _BINS - 1)
        crowd = (
            jnp.zeros(_BINS + 2)
            .at[bins + 1]
            .add(cells.shares * (tosses / (tosses + _LONG_RECORD)) ** 2)
        )
        inside = (1 - 0.2 * (low + 1 - high)) / _BINS + crowd[:-2] + crowd[1:-1] + crowd[2:]
        edges = jnp.concatenate(
            [jnp.zeros(1), low + (high - low) * jnp.linspace(0, 1, _BINS + 1), jnp.ones(1)]
        )
        return cls(edges, jnp.concatenate([0.2 * low[None], inside, 0.2 * (1 - high[None])]))

    def records(self, cells: Cells) -> tuple[Array, Array]:
        """The place of each cell's rate, and the standard error of that place."""
        tosses = jnp.maximum(cells.heads + cells.tails, 1)
        angles, error = to_angle(cells.heads / tosses), 1 / (jnp.pi * jnp.sqrt(tosses))
        low, places, high = self.places(jnp.stack([angles - error, angles, angles + error]))
        return places, jnp.where(cells.shares > 0, (high - low) / 2, jnp.inf)

    def places(self, angles: Array) -> Array:
        below = jnp.cumulative_sum(self.mass, include_initial=True)
        return interpolate(angles, self.edges, below / below[-1])

    def biases(self, places: Array) -> Array:
        angles = settle(quantiles(self.edges, self.mass, places))
        return settle(jnp.where(places >= 1, 1.0, from_angle(angles)))


def log_kernel(biases: Array, cells: Cells) -> Array:
    """log θ^heads (1-θ)^tails, as cells by biases."""
    up, down = settle((floored_log(biases), floored_log(1 - biases)), uses=len(cells.heads))
    return lengthwise(jnp.outer(cells.heads, up) + jnp.outer(cells.tails, down))


def scaled_kernel(biases: Array, cells: Cells) -> tuple[Array, Array]:
    """The kernel with each row divided by its largest entry, and the logarithms of those."""
    return scaled(log_kernel(biases, cells))


def scaled(logs: Array) -> tuple[Array, Array]:
    peaks = largest(logs, axis=1)
    return lengthwise(jnp.exp(logs - peaks[:, None])), peaks


def mean_log_likelihood(weights: Array, biases: Array, cells: Cells) -> Array:
    """Σ f log p without binomial coefficients, for many atoms, some of which may have no weight."""
    kernel, peaks = scaled_kernel(
        jnp.where(weights > 0, biases, biases[jnp.argmax(weights)]), cells
    )
    return cells.shares @ (floored_log(kernel @ weights) + peaks)
