"""Drawing points from a mixture."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix._core.mixture import Plan
from jaxmix._core.records import array, static
from jaxmix._core.sizing import bucket
from jaxmix.gaussians.data import Points
from jaxmix.numerics.definite import factor, product
from jaxmix.numerics.precision import as_float, is_concrete, tracing

MAX_COORDINATES = 2**28


class Draws(Plan[Points]):
    """m independent points, at the top of a table of `rows`."""

    m: Array = array(0)
    rows: int = static()

    @classmethod
    def read(cls, m: Any, aperture: Any) -> "Draws":
        if aperture is not None:
            raise ValueError("Gaussians take no aperture: each unit is one point")
        m = as_float(m, "m")
        if not is_concrete(m):
            raise ValueError("m sets the shape of a sample of points, so it must not be traced")
        most = max(check_size("m", size.item(), most=MAX_COORDINATES) for size in np.unique(m))
        return cls(m, most if tracing() else bucket(most))  # nothing trims a traced sample

    def draw(self, key: Array, mixture: Any) -> Points:
        shape = (self.rows, mixture.dimension)
        check_size("the number of coordinates to draw", shape[0] * shape[1], most=MAX_COORDINATES)
        type_key, noise_key = jax.random.split(key)
        quantile = jax.random.uniform(type_key, (self.rows, 1))
        noise = jax.random.normal(noise_key, shape)
        factors = factor(mixture.covariances)[0]
        edges = jnp.cumsum(mixture.weights) - mixture.weights

        x = jnp.full(shape, jnp.nan)
        for edge, mean, lower in zip(edges, mixture.means, factors, strict=True):
            x = jnp.where(quantile >= edge, mean[None] + product(noise, lower.T), x)
        live = jnp.arange(self.rows) < self.m
        counts = jnp.where(self.m <= self.rows, live, jnp.nan)
        return Points(counts, jnp.where(live[:, None], x, 0.0), bucket(self.rows))

    def trimmed(self, data: Points) -> Points:
        rows = slice(int(np.max(self.m)))
        return data.replace(counts=data.counts[..., rows], x=data.x[..., rows, :])
