"""A mixture of Gaussians."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault, check_size, on_simplex
from jaxmix._core.mixture import BaseMixture
from jaxmix._core.records import array
from jaxmix.gaussians.data import Points
from jaxmix.gaussians.sampling import Draws
from jaxmix.gaussians.total_variation import total_variation
from jaxmix.numerics.definite import eigh, factor, invert, product
from jaxmix.numerics.precision import as_float, namespace
from jaxmix.numerics.quadrics import outer

_MAX_MATCHED = 6


class Mixture(BaseMixture[Points]):
    """A share `weights[j]` of the points is normal with `means[j]` and `covariances[j]`.

    On a line, `means` and `covariances` may each be a plain list of k numbers.

    >>> Mixture(weights=[0.3, 0.7], means=[0, 2], covariances=[1, 4]).covariances.shape
    (2, 1, 1)
    """

    weights: Array = array(1, limits=(0, 1))
    means: Array = array(2)
    covariances: Array = array(3)

    def __init__(self, weights: Any, means: Any, covariances: Any) -> None:
        weights, means = as_float(weights, "weights"), as_float(means, "means")
        covariances = as_float(covariances, "covariances")
        given = f"{weights.shape}, {means.shape} and {covariances.shape}"
        means = means[:, None] if means.ndim == 1 else means
        covariances = covariances[:, None, None] if covariances.ndim == 1 else covariances
        k, d = weights.shape[-1:], means.shape[-1:]
        if not k or 0 in d or means.shape[-2:] != k + d or covariances.shape[-3:] != k + d + d:
            raise ValueError(
                "weights, means and covariances must have shapes (k,), (k, d) and (k, d, d), "
                f"but have {given}"
            )
        infinite = ~namespace(means).isfinite(means)
        faults = [
            *on_simplex("weights", weights),
            Fault("means", "must be finite", infinite, means, 2),
            *_covariance_faults(covariances),
        ]
        self._set_checked(faults, weights=weights, means=means, covariances=covariances)

    @property
    def dimension(self) -> int:
        return self.means.shape[-1]

    @property
    def n_parameters(self) -> int:
        """With a covariance for each component. A tied fit counts its own, in `diagnostics`."""
        return int(count_parameters(self.k, self.dimension, tied=False))

    @classmethod
    def plan(cls, m: Any, aperture: Any) -> Draws:
        return Draws.read(m, aperture)

    def log_joint(self, data: Points) -> Array:
        check_dimension(self, "data", data)

        def log_density(mean: Array, whitening: Array) -> Array:
            squares = jnp.sum(product(data.x - mean[None], whitening.T) ** 2, axis=1)
            return jnp.sum(jnp.log(jnp.diag(whitening) / math.sqrt(2 * math.pi))) - squares / 2

        densities = map(log_density, self.means, factor(self.covariances)[1])
        return jnp.log(self.weights)[None] + jnp.stack(list(densities), axis=1)

    def separation(self, other: Self) -> Array:
        """The squared Hellinger distance of components that are scaled by their weights."""
        check_dimension(self, "the other mixture", other)
        apart, a, b = self.bhattacharyya(other), self.weights[:, None], other.weights[None]
        # Components that do not overlap at all are still matched by nearness.
        return a + b - 2 * jnp.sqrt(a * b) * jnp.exp(-apart) + 1e-6 * jnp.log1p(apart)

    def bhattacharyya(self, other: Self) -> Array:
        """-log ∫ √(pq) for each component p and each q of `other`. Traced, for one member."""
        a, b = jnp.broadcast_arrays(self.covariances[:, None], other.covariances[None])
        precisions, (between, own, others) = invert(jnp.stack([(a + b) / 2, a, b]))
        gap = self.means[:, None] - other.means[None]
        squares = jnp.sum(outer(gap, gap) * precisions[0], (-2, -1))
        return squares / 8 + between / 2 - (own + others) / 4  # type: ignore[no-any-return]

    def sample_like(self, key: Any, data: Points) -> Points:
        return _sample_like(key, self, data, getattr(data, "room", None))

    @entry()
    def distance(self, other: Self) -> Array:
        """The largest error in a weight or, by total variation, in a component.

        Components are matched so as to make it least. The smaller mixture gets spare ones.
        """
        check_dimension(self, "the other mixture", other)
        k = check_size("k, for a distance,", max(self.k, other.k), most=_MAX_MATCHED)
        a, b = self.with_spares(k), other.with_spares(k)
        to_each = jax.vmap(total_variation, (None, None, 0, 0))
        apart = jax.vmap(to_each, (0, 0, None, None))(
            a.means, a.covariances, b.means, b.covariances
        )
        errors = jnp.maximum(apart, jnp.abs(a.weights[:, None] - b.weights[None]))
        matchings = np.array(list(itertools.permutations(range(k))))
        return errors[np.arange(k)[None], matchings].max(1).min()

    def in_order(self) -> Self:
        """By the first mean that differs, or else variance. Traced, for one member with k ≤ 2."""
        keys = jnp.hstack([self.means, self.covariances.diagonal(0, 1, 2)])
        return self.ordered(keys[:, jnp.argmax(keys[0] != keys[-1])])

    def pooled(self) -> Self:
        """Give each component the weighted mean of the covariances. Traced, for one member."""
        mean = jnp.sum(self.weights[:, None, None] * self.covariances, axis=0)
        return self.replace(covariances=jnp.broadcast_to(mean, self.covariances.shape))

    def with_spares(self, k: int) -> Self:
        """Add components of weight 0, up to k in all. Traced, for one member."""
        index = jnp.arange(k)
        copied = self.take(jnp.where(index < self.k, index, jnp.argmax(self.weights)))
        return copied.replace(weights=jnp.pad(self.weights, (0, k - self.k)))


def count_parameters(k: int, d: int, *, tied: Any) -> Any:
    return k - 1 + k * d + (k - tied * (k - 1)) * d * (d + 1) // 2


def check_dimension(mixture: Mixture, name: str, other: Mixture | Points) -> None:
    if mixture.dimension != other.dimension:
        raise ValueError(
            f"the mixture has dimension {mixture.dimension}, but {name} has {other.dimension}"
        )


def _covariance_faults(covariances: Any) -> Iterator[Fault]:
    xp = namespace(covariances)
    finite = xp.isfinite(covariances)
    yield Fault("covariances", "must be finite", ~finite, covariances, 3)
    variances = xp.diagonal(covariances, axis1=-2, axis2=-1)
    yield Fault("covariances", "must have positive variances", variances <= 0, variances, 2)

    # The rest is asked of correlations, so that the columns' units do not matter.
    scale = xp.sqrt(xp.where((variances > 0) & xp.isfinite(variances), variances, 1.0))
    correlations = xp.where(finite, covariances, 0.0) / scale[..., None] / scale[..., None, :]
    uneven = xp.abs(correlations - xp.swapaxes(correlations, -1, -2)) > 1e-6
    yield Fault("covariances", "must be symmetric", uneven, covariances, 3)
    least = (np.linalg.eigh if xp is np else eigh)(correlations)[0][..., 0]
    yield Fault("covariances", "must have positive eigenvalues", least <= 0, least)


@entry()
def _sample_like(key: Any, mixture: Mixture, data: Points, room: int | None) -> Points:
    if room is None:
        raise ValueError("data built under a trace with counts need max_units= to be sampled like")
    check_dimension(mixture, "data", data)
    return Draws(jnp.round(data.m), room).draw(key, mixture)
