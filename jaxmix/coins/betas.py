"""Beta densities on a grid, where their likelihood is one matrix product."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.grid import Axis, log_kernel, scaled, to_angle
from jaxmix.numerics.elementary import largest
from jaxmix.numerics.interpolation import interval
from jaxmix.numerics.lanes import lengthwise, settle

_NARROWEST = 0.75  # a standard deviation, in typical cells
_MARGIN = 0.1  # the least share of the cells on each side of the pooled rate
_STEEPEST = 4.0
_LEAST_ERROR = 0.5  # of a cell; a sum over the cells then errs by 1% at most
_WIDEST = 1.02  # keeps a + b positive at a spread of 1


class Betas(NamedTuple):
    """Beta(a, b), for each entry."""

    a: Array
    b: Array

    @classmethod
    def of(cls, means: Array, spreads: Array) -> "Betas":
        """A spread is about 1/(a + b + 1), the share of the most variance that the mean allows."""
        means, size = means.clip(1e-9, 1 - 1e-9), _WIDEST / (spreads + 1e-9) - 1
        return cls(means * size, (1 - means) * size)

    def by_mean_and_spread(self, by_a: Array, by_b: Array) -> tuple[Array, Array]:
        """The chain rule, for derivatives with a further axis."""
        a, b = self.a[:, None], self.b[:, None]
        return (a + b) * (by_a - by_b), -((a + b + 1) ** 2) / (_WIDEST * (a + b)) * (
            a * by_a + b * by_b
        )


def _squared_area(heads: Array, tails: Array) -> Array:
    """Of θ^heads (1-θ)^tails over its peak, up to a factor, by Stirling's formula."""
    return (heads + 0.5 / jnp.pi) * (tails + 0.5 / jnp.pi) / (heads + tails + 1) ** 3


class BetaGrid(NamedTuple):
    """Cells of [0, 1], each with a bias inside."""

    edges: Array
    biases: Array
    logs: Array
    """log θ, log(1 - θ) and the log of the width."""
    least_spread: Array
    """A narrower beta would sit in one cell, where no slope could move it or widen it again."""

    @classmethod
    def along(cls, axis: Axis, cells: Cells, n_points: int) -> "BetaGrid":
        """The cells crowd towards an end where the pooled rate would fall within the first few."""
        rate = (cells.shares @ cells.heads) / (cells.shares @ (cells.heads + cells.tails))
        place, even = axis.places(to_angle(rate)[None]), np.linspace(0, 1, 2 * n_points + 1)
        power = (floored_log(jnp.minimum(place, 1 - place)) / np.log(_MARGIN)).clip(1, _STEEPEST)
        crowded = jnp.exp(power * np.log(even.clip(1e-300)))
        points = axis.biases(jnp.where(place < 0.5, crowded, 1 - crowded[::-1]))
        edges, biases = points[::2], points[1::2]
        # A density may be infinite at 0, so the first cell gets ∫θ^(a-1) = edge^a/a; so the last.
        # Both factors are read at that edge, or a wide end cell would swallow a narrow beta.
        read = biases.at[0].set(edges[1]).at[-1].set(edges[-2])
        up, down, width = logs = settle(
            floored_log(settle(jnp.stack([read, 1 - read, jnp.diff(edges)])))
        )
        return cls(edges, biases, logs, _NARROWEST**2 * jnp.exp(jnp.mean(2 * width - up - down)))

    def betas(self, means: Array, spreads: Array) -> Betas:
        """Betas that this grid resolves, even at a spread of 0."""
        return Betas.of(means, spreads + self.least_spread)

    def masses(self, betas: Betas) -> Array:
        """Each beta's mass in each cell, up to a factor."""
        first, last = (np.eye(1, len(self.biases), i) for i in (0, len(self.biases) - 1))
        a, b = (x[:, None] for x in betas)
        up, down, width = self.logs[:, None]
        a, b, log_a, log_b = settle((a, b, floored_log(a), floored_log(b)), uses=len(self.biases))
        logs = settle((a - 1) * up + (b - 1) * down + width - first * log_a - last * log_b)
        return settle(jnp.exp(logs - largest(logs, axis=1)[:, None]))

    def kernel(self, cells: Cells, spikes: Array, long: bool) -> tuple[Array, Array]:
        """As `scaled_kernel`, for the cells and then for `spikes`.

        A cell stands for all the biases in it. A `long` record could fall between two centres, and
        is therefore widened to half a cell, and lowered to keep its area.
        """
        logs = log_kernel(jnp.append(self.biases, spikes), cells)
        if not long:
            return scaled(logs)
        tosses = cells.heads + cells.tails
        rates = cells.heads / jnp.maximum(tosses, 1e-9)
        widths = jnp.diff(to_angle(self.edges))[interval(rates, self.edges)]
        kept = 1 / jnp.maximum(tosses * (jnp.pi * _LEAST_ERROR * widths) ** 2, 1)
        peaks = cells.heads * floored_log(rates) + cells.tails * floored_log(1 - rates)
        areas = _squared_area(cells.heads, cells.tails) / _squared_area(
            kept * cells.heads, kept * cells.tails
        )
        kept, offsets = settle(
            (kept, (1 - kept) * peaks + floored_log(areas) / 2), uses=len(self.biases)
        )
        is_cell = np.arange(logs.shape[1])[None] < len(self.biases)
        return scaled(lengthwise(logs + is_cell * ((kept - 1)[:, None] * logs + offsets[:, None])))

    def statistics(self, kernel: Array) -> Array:
        """What `expectations` needs of a kernel, cells by biases."""
        rows = jnp.vstack([kernel, jnp.ones_like(kernel[:1])])
        return settle(jnp.vstack([rows, rows * self.logs[0, None], rows * self.logs[1, None]]).T)

    def expectations(self, betas: Betas, statistics: Array) -> tuple[Array, Array, Array]:
        """E[kernel] under each beta, as betas by cells, and its slopes by mean and by spread."""
        masses = self.masses(betas)
        plain, by_a, by_b = jnp.split(masses @ statistics, 3, axis=1)
        by_a = by_a - jnp.outer(masses[:, 0] / betas.a, statistics[0, : plain.shape[1]])
        by_b = by_b - jnp.outer(masses[:, -1] / betas.b, statistics[-1, : plain.shape[1]])
        # The last column holds the total mass and its slopes.
        scale = 1 / plain[:, -1:]
        means = plain[:, :-1] * scale
        slopes = ((x[:, :-1] - means * x[:, -1:]) * scale for x in (by_a, by_b))
        return means, *betas.by_mean_and_spread(*slopes)
