"""Candidate populations: small mixtures of beta densities and spikes, fitted side by side.

A candidate is a lane. It has four slots, each with a weight, a mean and a spread 1/(a + b + 1); a
spike ignores its spread. Betas live on a grid, where their likelihood is one matrix product.
"""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import Axis, log_kernel
from jaxmix.coins.inversion import moment_spikes
from jaxmix.numerics.definite import invert
from jaxmix.numerics.lane_algebra import diagonal
from jaxmix.numerics.newton import Quadratic, ascend

# B is a beta, S a free spike, 0 and 1 spikes fixed there. A repeat has another start.
SHAPES = (
    "S",
    "SS",
    "SSS",
    "SSSS",
    "B",
    "B0",
    "B1",
    "B01",
    "BS",
    "BS",
    "BS",
    "BB",
    "BB",
    "BB0",
    "BSS",
    "BBB",
)
_SLOTS, _BETA_SLOTS = 4, 3
_KINDS = np.array([list(shape.ljust(_SLOTS, "-")) for shape in SHAPES]).T
_IS_BETA = _KINDS == "B"
_IS_SPIKE = np.isin(_KINDS, list("S01"))
_FREE = np.concatenate([_KINDS != "-", np.isin(_KINDS, list("BS")), _IS_BETA])

N_PARAMETERS = _FREE.sum(0) - 1
_PRIOR_SD, _PRIOR_SPREAD = 0.7, 0.02
_MAX_STEPS = 50
_TOLERANCE = 0.02  # nats; far less than the candidates' weights can feel


class BetaGrid(NamedTuple):
    """Cells of [0, 1] and a bias inside each."""

    edges: Array
    biases: Array

    @classmethod
    def along(cls, axis: Axis, n_points: int) -> "BetaGrid":
        points = axis.biases(jnp.linspace(0, 1, 2 * n_points + 1))
        return cls(points[::2], points[1::2])

    def masses(self, means: Array, spreads: Array) -> tuple[Array, Array, Array]:
        """Each beta's mass in each cell, on a last axis, and its slopes by mean and by spread."""
        means, spreads = means.clip(1e-9, 1 - 1e-9)[..., None], spreads[..., None] + 1e-9
        size = 1.02 / spreads - 1
        a, b = means * size, (1 - means) * size
        # A density may be infinite at 0, so the first cell gets ∫θ^(a-1); likewise the last.
        first, last = (np.eye(len(self.biases))[i, None, None] for i in (0, -1))
        log_x = floored_log(self.biases.at[0].set(self.edges[1]))[None, None]
        log_y = floored_log(1 - self.biases.at[-1].set(self.edges[-2]))[None, None]
        logs = (a - 1) * log_x + (b - 1) * log_y + floored_log(jnp.diff(self.edges))[None, None]
        logs = logs - first * floored_log(a) - last * floored_log(b)
        masses = jnp.exp(logs - logs.max(-1, keepdims=True))
        masses = masses / masses.sum(-1, keepdims=True)

        def centred(statistic: Array) -> Array:
            return masses * (statistic - jnp.sum(masses * statistic, -1, keepdims=True))

        by_a, by_b = centred(log_x - first / a), centred(log_y - last / b)
        return (
            masses,
            size * (by_a - by_b),
            -1.02 / spreads**2 * (means * by_a + (1 - means) * by_b),
        )


def _expand(point: Array, grid: BetaGrid, kernel: Array, peaks: Array, cells: Cells) -> Quadratic:
    """Σ f log p - Σ w, with the outer product of the scores for its curvature."""
    weights, means, spreads = jnp.split(point, 3)
    betas = jnp.stack(grid.masses(means[:_BETA_SLOTS], spreads[:_BETA_SLOTS])) @ kernel.T
    betas = jnp.pad(betas, [(0, 0), (0, _SLOTS - _BETA_SLOTS), (0, 0), (0, 0)])

    heads, tails, peaks = (x[None, None] for x in (cells.heads, cells.tails, peaks))
    up, down = (jnp.maximum(x, 1e-100)[..., None] for x in (means, 1 - means))
    spikes = jnp.exp(
        jnp.minimum(heads * floored_log(up) + tails * floored_log(down) - peaks, 200.0)
    )
    spikes = jnp.stack([spikes, spikes * (heads / up - tails / down), jnp.zeros_like(spikes)])
    columns, by_mean, by_spread = jnp.where(_IS_BETA[None, ..., None], betas, spikes)

    weighted = weights[..., None]
    chances = jnp.sum(weighted * columns, axis=0) + 1e-100
    scores = jnp.concatenate([columns, weighted * by_mean, weighted * by_spread]) / chances[None]
    information = jnp.einsum("ilc,jlc->ijl", scores * cells.shares[None, None], scores)
    cost = np.repeat([1.0, 0.0, 0.0], _SLOTS)[:, None]
    return Quadratic(
        value=floored_log(chances) @ cells.shares,
        gradient=scores @ cells.shares - cost,
        curvature=information,
        scale=diagonal(information) * _FREE,
    )


def _normalize(point: Array) -> Array:
    return point.at[:_SLOTS].divide(point[:_SLOTS].sum(0, keepdims=True))


def _starts(weights: Array, biases: Array) -> Array:
    """A point for each shape, from the spikes that share a pilot distribution's moments."""
    certain = Cells(1e12 * biases[:, None], 1e12 * (1 - biases[:, None]), weights[:, None])
    mean = (weights @ biases).clip(1e-9, 1 - 1e-9)
    spread = (weights @ (biases - mean) ** 2 / (mean * (1 - mean))).clip(
        1e-3 * mean * (1 - mean), 0.9
    )
    two, three, four = (
        [(w, x, spread / (2 * k)) for w, x in moment_spikes(certain, k)[0].reshape(2, k).T]
        for k in (2, 3, 4)
    )
    whole, zero, one = (1.0, mean, spread), (0.1, 0.0, 0.0), (0.1, 1.0, 0.0)
    starts: list[Any] = [
        *([whole], two, three, four),
        *([whole], [whole, zero], [whole, one], [whole, zero, one]),
        *([whole, spike] for spike in three),
        *(two, [(1.0, mean, spread / 4), (1.0, mean, jnp.sqrt(spread))], [*two, zero]),
        *([whole, three[0], three[2]], three),
    ]
    padded = [[*start, *[(0.0, 0.5, 0.5)] * (_SLOTS - len(start))] for start in starts]
    return _normalize(jnp.array(padded).T.reshape(3 * _SLOTS, -1))


class Shapes(NamedTuple):
    """Fitted candidates: their weights on a grid, and their spikes, as candidates by atoms."""

    smooth: Array
    spike_weights: Array
    spike_biases: Array
    complexity: Array
    """The nats that each pays for fitting its parameters: the log of its Occam factor."""


def _complexity(point: Array, information: Array) -> Array:
    """½ log det(I + prior covariance × information), from Laplace's approximation.

    Unlike BIC it charges little for what the data leave open, such as the width of a hill that a
    few tosses cannot tell from a spike.
    """
    spreads = point[2 * _SLOTS :]
    prior = _FREE * jnp.concatenate(
        [jnp.full((2 * _SLOTS, len(SHAPES)), _PRIOR_SD), spreads + _PRIOR_SPREAD]
    )
    relative = jnp.moveaxis(information * prior[:, None] * prior[None], -1, 0)
    return invert(relative + jnp.eye(len(point))[None])[1] / 2


def fit_shapes(
    pilot: tuple[Array, Array], coarse: BetaGrid, fine: BetaGrid, cells: Cells, m: Array
) -> Shapes:
    """Fit every shape by Fisher scoring on the `coarse` grid, and lay it out on the `fine` one."""
    logs = log_kernel(coarse.biases, cells)
    peaks = logs.max(1)
    expand = functools.partial(
        _expand, grid=coarse, kernel=jnp.exp(logs - peaks[:, None]), peaks=peaks, cells=cells
    )
    damping = jnp.full(len(SHAPES), 1e-2)
    ascent = ascend(
        expand, _normalize, _starts(*pilot), damping, _TOLERANCE / m, jnp.array(_MAX_STEPS)
    )

    weights, means, spreads = jnp.split(ascent.point, 3)
    masses = fine.masses(means[:_BETA_SLOTS], spreads[:_BETA_SLOTS])[0]
    smooth = jnp.sum((weights * _IS_BETA)[:_BETA_SLOTS, :, None] * masses, axis=0)
    slot, lane = np.nonzero(_IS_SPIKE)
    owner = np.arange(len(SHAPES))[:, None] == lane[None]
    complexity = _complexity(ascent.point, m * expand(ascent.point).curvature)
    return Shapes(smooth, owner * weights[slot, lane][None], means[slot, lane], complexity)
