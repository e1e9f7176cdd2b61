"""A population as a density and spikes, which a record of any length can be weighed against."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import ndtr

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.coins.drift import shifted
from jaxmix.coins.grid import from_angle, to_angle
from jaxmix.numerics.elementary import largest
from jaxmix.numerics.interpolation import interpolate, interval
from jaxmix.numerics.lanes import settle

# A record's window, in standard errors: a fifth of one wide at its rate, and out to 15 each way.
_WINDOW = 2.5 * np.sinh(np.linspace(-2.5, 2.5, 62))
_WIDEST_AT = 20  # tosses; a shorter record gets no wider a window, as this one spans nearly all
_TELLING = 10.0  # heads or tails from which a record can outweigh a population that lacks it
_SPACING = 1.5  # standard errors between atoms, at which no posterior mean can feel them


class Posterior(NamedTuple):
    """One record's posterior, in the bins of its window."""

    chances: Array
    biases: Array
    edges: Array
    below: Array
    """The prior's mass below each edge."""
    log_chance: Array
    """Of the record, without its binomial coefficient."""


class Prior(NamedTuple):
    """`masses` lie evenly between `edges`, or as atoms at `centres`; `weights` at `spikes`."""

    edges: Array
    centres: Array
    masses: Array
    spikes: Array
    weights: Array

    def sorted(self) -> "Prior":
        order = jnp.argsort(self.spikes)
        return self._replace(spikes=self.spikes[order], weights=self.weights[order])

    def below(self, x: Array) -> tuple[Array, Array]:
        """The mass at or below x, and its first moment. The spikes must be sorted."""
        mass, moment = self._smooth_below(x)
        if not len(self.spikes):
            return mass, moment
        passed = settle(interval(x, jnp.pad(self.spikes, 1, constant_values=(-1, 2))))
        sums = (_running(y)[passed] for y in (self.weights, self.weights * self.spikes))
        return mass + next(sums), moment + next(sums)

    def _smooth_below(self, x: Array) -> tuple[Array, Array]:
        cell, middles = settle(interval(x, self.edges)), (self.edges[1:] + self.edges[:-1]) / 2
        low, high = self.edges[cell], self.edges[cell + 1]
        part = self.masses[cell] * jnp.where(x < high, (x - low) / (high - low), 1.0).clip(0)
        whole = _running(self.masses)[cell], _running(self.masses * middles)[cell]
        return whole[0] + part, whole[1] + part * (low + jnp.minimum(x, high)) / 2

    def given(self, heads: Array, tails: Array, shift: Array, unseen: Array) -> Posterior:
        """The posterior of a coin whose log odds are moved by `shift`.

        Each bin's prior mass is put at its own mean, so the work is the same for any record, and so
        is the accuracy. A share `unseen` of the coins may have any bias that their record shows.
        """
        tosses = heads + tails
        reach = _WINDOW / (jnp.pi * jnp.sqrt(tosses + _WIDEST_AT))
        angles = (to_angle(heads / jnp.maximum(tosses, 1)) + reach).clip(0, 1)
        angles = settle(jnp.concatenate([jnp.zeros(1), angles, jnp.ones(1)]))
        edges = settle(shifted(from_angle(angles), -shift))
        below, moments = settle(tuple(x.at[0].set(0) for x in self.below(edges)))
        telling = heads * tails / (heads * tails + _TELLING * tosses + 1e-300)
        masses, stray = jnp.diff(below).clip(0), unseen * telling * jnp.diff(angles) + 1e-300
        middles = (edges[1:] + edges[:-1]) / 2
        means = ((jnp.diff(moments) + stray * middles) / (masses + stray)).clip(
            edges[:-1], edges[1:]
        )
        biases = settle(shifted(means, shift))
        logs = settle(heads * floored_log(biases) + tails * floored_log(1 - biases))
        top = largest(jnp.where(masses + stray > 1e-200, logs, -jnp.inf))
        joint = settle((masses + stray) * jnp.exp(jnp.minimum(logs - top, 0)))
        return Posterior(joint / joint.sum(), biases, edges, below, jnp.log(joint.sum()) + top)

    def quantiles(self, posterior: Posterior, levels: Array, shift: Array) -> Array:
        """Those of a posterior, under a prior that has no spikes but cells of no width."""
        levels_at = _running(posterior.chances)
        j = interval(levels, levels_at)
        level = interpolate(levels, levels_at, posterior.below)
        found = interpolate(level, _running(self.masses), self.edges)
        return shifted(found.clip(posterior.edges[j], posterior.edges[j + 1]), shift)

    def blurred(self, blur: Array) -> "Prior":
        """With a normal error added to each angle, and so with no spikes."""
        angles, weights = (
            to_angle(jnp.append(self.centres, self.spikes)),
            jnp.append(self.masses, self.weights),
        )
        below = ndtr((to_angle(self.edges[1:-1])[:, None] - angles[None]) / blur) @ weights
        masses = jnp.diff(below, prepend=0.0, append=weights.sum()).clip(0)
        return self._replace(masses=masses, weights=0 * self.weights)

    def on_cells(self, edges: Array) -> "Prior":
        """The same density between other edges."""
        masses = jnp.diff(self._smooth_below(edges)[0].at[0].set(0)).clip(0)
        return self._replace(edges=edges, centres=(edges[1:] + edges[:-1]) / 2, masses=masses)

    def mixed(self, edges: Array, shifts: Array) -> "Prior":
        """The average of copies that are moved by each of `shifts`, between other edges."""
        own = self.sorted()

        def add(so_far: Array, shift: Array) -> tuple[Array, None]:
            return so_far + own.below(shifted(edges, -shift))[0] / len(shifts), None

        below = jax.lax.scan(add, jnp.zeros_like(edges), shifts)[0].at[0].set(0)
        return self.on_cells(edges)._replace(
            masses=jnp.diff(below).clip(0), weights=0 * self.weights
        )


def _running(x: Array) -> Array:
    return settle(jnp.cumulative_sum(x, include_initial=True))


def finer(edges: Array, cells: Cells, n_more: int) -> Array:
    """`n_more` more edges, in the cells whose records are too long for them."""
    angles, tosses = to_angle(edges), (cells.heads + cells.tails) * (cells.shares > 0)
    own, errors = to_angle(cells.heads / jnp.maximum(tosses, 1)), 1 / (jnp.pi * jnp.sqrt(tosses))
    longest = jnp.zeros(len(edges) - 1)
    for reach in (-4, 0, 4):
        longest = longest.at[interval(own + reach * errors, angles)].max(tosses)
    need = (jnp.diff(angles) * jnp.pi * jnp.sqrt(longest) / _SPACING).clip(1)
    levels = jnp.linspace(0, need.sum(), len(edges) + n_more)
    return from_angle(interpolate(levels, _running(need), angles)).at[-1].set(1)
