"""Two Gaussians in the data's units, each measured from its own mean and by its own spread.

The climb works in one frame for both, where a component 10^8 times smaller than the data has no
digits left. Plain EM in these frames is slower, but loses none. It also fits the background of wild
points: a few heavy-tailed halos around the components, whose weights are free.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.gaussians.cloud import Cloud
from jaxmix.gaussians.em import log_sum
from jaxmix.gaussians.isotropic import Position, far
from jaxmix.gaussians.mixture import Mixture
from jaxmix.numerics.definite import factor, product
from jaxmix.numerics.elementary import largest, log
from jaxmix.numerics.lanes import select, settle
from jaxmix.numerics.quadrics import gram, outer, total

# Each halo is a t of 2 degrees, this many times as wide as its component. A narrower one would
# compete for the component's own tail; a ladder keeps far points from thickening the nearest.
HALOS = 8.0 ** np.arange(1, 5)
# From the two components and their halos, to each component, each pair of halos, and all.
_JOIN = np.vstack([np.eye(2, 10), np.repeat(np.eye(5)[1:], 2, axis=1), np.ones(10)])
_MOST_STEPS = 60
_ROUNDING = 1e-15  # of a coordinate
_FLATTEST = 1e-13  # the least share of a column's variance that a covariance matrix can hold


class Frames(NamedTuple):
    """Component j has covariance `factors[j] @ factors[j].T`; `whitenings[j]` undoes the factor."""

    weights: Array
    means: Array
    factors: Array
    whitenings: Array

    @classmethod
    def of(cls, isotropic: Mixture, position: Position) -> Self:
        lower, inverse = factor(isotropic.covariances)
        return cls(
            isotropic.weights,
            position.centre[None] + product(isotropic.means, position.factor.T),
            product(position.factor[None], lower),
            product(inverse, position.whitening[None]),
        )

    def mixture(self) -> Mixture:
        covariances = product(self.factors, self.factors.mT)
        return Mixture.unchecked(
            weights=self.weights, means=self.means, covariances=(covariances + covariances.mT) / 2
        )

    def pooled(self) -> Self:
        lower, inverse = factor(self.mixture().pooled().covariances)
        return self._replace(factors=lower, whitenings=inverse)

    def seen(self, x: Array) -> tuple[list[Array], list[Array]]:
        """A block in each frame, and its squared lengths there."""
        ys = [product(self.whitenings[j], x - self.means[j][:, None]) for j in range(2)]
        return ys, [jnp.sum(y * y, axis=0) for y in ys]

    def log_tops(self) -> Array:
        """The log of each component's weight times its greatest density."""
        heights = self.whitenings.diagonal(0, 1, 2) / math.sqrt(2 * math.pi)
        return jnp.log(self.weights) + jnp.log(heights).sum(1)

    def in_heavier(self, x: Array) -> Array:
        """Each point's chance of the heavier component; 0 for one that is far from it."""
        squares, j = jnp.stack(self.seen(x)[1]), jnp.argmax(self.weights)
        logs = self.log_tops()[:, None] - squares / 2
        return jax.nn.sigmoid(logs[j] - logs[1 - j]) * (squares[j] < far(len(x)))

    def reach(self, m: Array) -> Array:
        """The squared length that no point of a component should pass, if it helped to fit it."""
        d = self.means.shape[1]
        units = jnp.maximum(self.weights * m, d + 2)
        return -(units - 1) * jnp.expm1(-far(d) / (units - d - 1))

    def resolution(self) -> Array:
        """For each component and column, the variance that rounding alone would give."""
        return (_ROUNDING * self.means) ** 2 + _FLATTEST * jnp.sum(self.factors**2, axis=2)


def survey(raw: Cloud, frames: Frames, m: Array) -> tuple[Array, Array, Array]:
    """The log-likelihood, the units beyond the reach of both components, and the kurtosis.

    The last is that about the nearer component, as a multiple of a Gaussian's.
    """
    tops, reach, d = frames.log_tops(), frames.reach(m), raw.dimension

    def sums(x: Array, counts: Array) -> tuple[Array, Array, Array]:
        a, b = frames.seen(x)[1]
        rows = jnp.where(counts > 0, counts * log_sum(tops[0] - a / 2, tops[1] - b / 2), 0.0)
        beyond = jnp.where((a > reach[0]) & (b > reach[1]), counts, 0.0)
        return total(rows), total(beyond), counts @ jnp.minimum(a, b) ** 2 / (m * d * (d + 2))

    return raw.sum(sums)


class Refined(NamedTuple):
    """Two Gaussians and their background."""

    frames: Frames
    halos: Array
    """The share of all units in each halo."""
    log_likelihood: Array
    collapsed: Array
    """For each component, whether it has no spread in some direction, beyond rounding."""

    def chances(self, squares: list[Array]) -> tuple[Array, Array]:
        """Each point's chances of the two components and of each halo, and its log density."""
        d = self.frames.means.shape[1]
        own, tops = jnp.stack(squares), self.frames.log_tops()[:, None]
        heights = jnp.log(self.halos) + math.lgamma(1 + d / 2) - d * np.log(HALOS)
        falls = (1 + d / 2) * log(1 + own[None] / (2 * HALOS**2)[:, None, None])
        around = heights[:, None, None] + tops[None] - falls
        logs = jnp.concatenate([jnp.log1p(-self.halos.sum()) + (tops - own / 2)[None], around])
        logs = settle(logs)
        highest = largest(logs.reshape(-1, logs.shape[-1]))
        joint = _JOIN @ jnp.exp(logs - highest[None, None]).reshape(-1, len(highest))
        return joint[:-1] / joint[-1:], highest + log(joint[-1])


def _step(raw: Cloud, old: Refined, reach: Array, least: Array) -> Refined:
    """One step of EM. Points beyond the `reach` of both components move neither."""
    frames, d = old.frames, raw.dimension

    def sums(x: Array, counts: Array) -> tuple[Array, Array, Array]:
        ys, squares = frames.seen(x)
        chances, logs = old.chances(squares)
        near = (squares[0] <= reach[0]) | (squares[1] <= reach[1])
        grams = jnp.stack([gram(ys[j], counts * near * chances[j]) for j in range(2)])
        return grams, chances[2:] @ counts, total(jnp.where(counts > 0, counts * logs, 0.0))

    grams, wild, log_likelihood = raw.sum(sums)
    units = grams[:, 0, 0]
    shifts, squares = grams[:, 0, 1:] / units[:, None], grams[:, 1:, 1:] / units[:, None, None]
    resolution = frames.resolution() + least
    blur = product(frames.whitenings * resolution[:, None], frames.whitenings.mT)
    blur += _FLATTEST * jnp.trace(squares + blur, axis1=1, axis2=2)[:, None, None] * np.eye(d)[None]
    lower, inverse = factor(squares - outer(shifts, shifts) + blur)
    new = Frames(
        units / units.sum(),
        frames.means + product(frames.factors, shifts[..., None])[..., 0],
        product(frames.factors, lower),
        product(inverse, frames.whitenings),
    )
    collapsed = jnp.sum(new.whitenings**2 * resolution[:, None], axis=(1, 2)) > 0.1
    found = Refined(new, wild / (wild.sum() + units.sum()), log_likelihood, collapsed)
    return select(jnp.isfinite(new.whitenings).all(), found, old)


def refine(
    raw: Cloud, frames: Frames, background: Array, tolerance: Array, *, wanted: Array
) -> Refined:
    """Plain EM from `frames` and a `background` of this weight, which stays 0 if it starts so."""
    # Values tied at 0 have no rounding to stop a collapse.
    least = _ROUNDING**2 * jnp.sum(frames.factors**2, axis=2)
    # A wild point hides behind the spread that it adds, until it is left out once.
    reach = jnp.where(background > 0, frames.reach(raw.counts.sum()), jnp.inf)

    def once(state: tuple[Refined, Array, Array]) -> tuple[Refined, Array, Array]:
        old, steps, _ = state
        new = _step(raw, old, jnp.where(steps == 0, reach, jnp.inf), least)
        moving = jnp.abs(new.log_likelihood - old.log_likelihood) > tolerance
        return new, steps + 1, moving & (steps < _MOST_STEPS)

    halos = background * np.full(len(HALOS), 1 / len(HALOS))
    start = Refined(frames, halos, jnp.array(-jnp.inf, float), jnp.zeros(2, bool))
    return jax.lax.while_loop(lambda state: state[2], once, (start, jnp.array(0), wanted))[0]
