"""The model behind the default distribution and each coin's estimate.

Records lose their drift and are sketched; the sketch gets an average of shapes, which is the shared
prior; and the population is that prior, moved as each coin's number of tosses moves it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.adaptive import FINE_GRID, NEGLIGIBLE, average_of_shapes
from jaxmix.coins.betas import BetaGrid
from jaxmix.coins.cells import Cells
from jaxmix.coins.data import Design
from jaxmix.coins.drift import Drift
from jaxmix.coins.grid import Axis
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.npmle import npmle
from jaxmix.coins.prior import Prior, finer
from jaxmix.coins.sketch import MOST_ATOMS, MOST_ROWS, Sketch
from jaxmix.numerics.ranking import merged_order

PILOT_TOLERANCE = 2.0
"""Nats. As a pilot, the NPMLE need only be as close as its own noise."""

_MANY_ATOMS_NOISE = 10.0  # nats; the standard deviation of the gain from a hundred atoms
_COPIES = 64  # of the prior, at quantiles of the shifts
_EXACT_UP_TO = 2**28  # rows times atoms
_AT_ONCE = 256


class Shared(NamedTuple):
    prior: Prior
    value: Array
    """The mean log chance of a coin of the sketch."""
    converged: Array
    diagnostics: dict[str, Array]


def _is_sketched(cells: Cells, design: Design) -> bool:
    return len(cells.shares) > (MOST_ATOMS if design.detail else MOST_ROWS)


def sketched(cells: Cells, m: Array, design: Design) -> tuple[Sketch, Drift]:
    drift = Drift.none()
    if design.unequal:
        drift = Drift.of(cells, m)
        cells = jax.lax.cond(drift.moves, drift.undone, lambda same: same, cells)
    if _is_sketched(cells, design):
        return Sketch.of(cells, m), drift
    return Sketch.whole(cells, m, long=design.detail > 0), drift


def fit_prior(sketch: Sketch, n_points: int, tolerance: Array, max_steps: Array) -> Shared:
    cells, m = sketch.cells, jnp.minimum(sketch.m, sketch.trusted)
    axis = Axis.following(cells)
    tolerance = jnp.maximum(tolerance, _MANY_ATOMS_NOISE * (sketch.blur > 0))
    pilot = npmle(axis, cells, m, n_points, tolerance, max_steps, loose=True)
    prior, value, tilted, fallback = average_of_shapes(pilot, axis, cells, m, sketch.long)
    if sketch.long:
        prior = jax.lax.cond(sketch.blur > 0, prior.blurred, lambda _: prior, sketch.blur)
    gain = sketch.m * (pilot.value - value)
    diagnostics = {"tilted_share": tilted, "npmle_share": fallback, "npmle_gain": gain}
    return Shared(prior, value, (pilot.gap <= tolerance) | (fallback < NEGLIGIBLE), diagnostics)


def _typical_shifts(drift: Drift, cells: Cells) -> Array:
    """The mean shift in each of `_COPIES` equal shares of the coins, which ascend by tosses."""
    tosses = cells.heads + cells.tails
    shares = cells.shares * (tosses > 0)
    passed, sums = (
        jnp.cumulative_sum(x, include_initial=True) / shares.sum()
        for x in (shares, shares * drift.shifts(tosses))
    )
    return _COPIES * jnp.diff(jnp.interp(np.linspace(0, 1, _COPIES + 1), passed, sums))


def _atoms(prior: Prior) -> Mixture:
    order = merged_order(prior.centres, prior.spikes)
    weights, biases = (
        jnp.append(prior.masses, prior.weights),
        jnp.append(prior.centres, prior.spikes),
    )
    return Mixture.unchecked(weights=weights[order], biases=biases[order])


def _mean_log_chance(mixture: Mixture, cells: Cells) -> Array:
    """Exact, or for very many rows and atoms, from each record's own window."""
    if len(cells.shares) * mixture.k <= _EXACT_UP_TO:
        return cells.shares @ mixture.log_chances(cells.heads, cells.tails)
    none, zero = jnp.zeros(1), jnp.zeros(())
    prior = Prior(jnp.arange(2.0), none, none, mixture.biases, mixture.weights)
    rows: Array = jax.lax.map(
        lambda x: prior.given(x[0], x[1], zero, zero).log_chance, cells[:2], batch_size=_AT_ONCE
    )
    return cells.shares @ rows


def whole_population(
    shared: Shared, drift: Drift, cells: Cells, design: Design
) -> tuple[Mixture, Array]:
    """The biases of all the coins, in atoms that their records cannot resolve; and its value."""

    def resolved(edges: Array) -> Array:
        return finer(edges, cells, design.detail) if design.detail else edges

    def still() -> Prior:
        return (
            shared.prior.on_cells(resolved(shared.prior.edges)) if design.detail else shared.prior
        )

    def moving() -> Prior:
        edges = BetaGrid.along(Axis.following(cells), cells, FINE_GRID).edges
        return shared.prior.mixed(resolved(edges), _typical_shifts(drift, cells))

    prior = jax.lax.cond(drift.moves, moving, still) if design.unequal else still()
    mixture = _atoms(prior)
    if design.detail or _is_sketched(cells, design):
        return mixture, _mean_log_chance(mixture, cells)
    if not design.unequal:
        return mixture, shared.value
    return mixture, jax.lax.cond(
        drift.moves, _mean_log_chance, lambda *_: shared.value, mixture, cells
    )
