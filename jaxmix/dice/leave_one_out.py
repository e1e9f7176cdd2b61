"""EM that leaves each unit out of its own counts.

A unit that is scored against dice fitted to it agrees with them too well, most of all through its
rare faces, and plain EM then keeps whatever types it began with.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import TINY, Tallies, assign, tally
from jaxmix.dice.frequencies import smoothed
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.pairs import typical_aperture
from jaxmix.numerics.sparse import Entries


class LeaveOneOut(NamedTuple):
    """The steps for a Dirichlet prior, of total `strength` A, on how each face divides among types.

    With N the tallies, ω the types' shares of all rolls and π the prior's mean,

        p[j, f] ∝ r[f] (N[j, f] + A π[j]) / (ω[j] (N[f] + A)),

    so a face that was seen far less than A times says little about the type.
    """

    data: Rolls
    strength: Array
    apertures: Array
    mass: Array
    """The weight of each row's rolls: its count, but less if it would be much of its die."""
    own: Array
    """The part of that weight which is one unit and its copies."""
    totals: Array
    mean: Array

    @classmethod
    def of(cls, data: Rolls, strength: Array) -> "LeaveOneOut":
        most = typical_aperture(data) * jnp.maximum(10, jnp.sqrt(data.m) / 10)
        trust = most / jnp.maximum(data.apertures, most)
        mass, own = trust * data.counts, trust * data.copies
        totals = data.matrix.transpose_times(mass[None])[0]
        return cls(data, strength, data.apertures, mass, own, totals, smoothed(totals, data.n_real))

    def tally(self, types: Array) -> Tallies:
        return tally(self.data, types, self.mass)

    def _shares(self, tallies: Tallies) -> Array:
        return jnp.maximum(tallies.rolls.sum(1) / self.totals.sum(), TINY)

    def _prior(self, tallies: Tallies) -> Array:
        """A π/ω, where π is the types' share of a typical face: shrinking then moves no total."""
        typical = tallies.rolls @ (1 / (self.totals + self.strength))
        return self.strength * jnp.maximum(typical / typical.sum(), TINY) / self._shares(tallies)

    def _dice(self, tallies: Tallies) -> Array:
        counts = tallies.rolls / self._shares(tallies)[:, None] + self._prior(tallies)[:, None]
        return counts * (self.mean / (self.totals + self.strength))[None]

    def mixture(self, tallies: Tallies) -> Mixture:
        dice = self._dice(tallies)
        return Mixture.unchecked(
            weights=tallies.units / tallies.units.sum(),
            probabilities=dice / dice.sum(1, keepdims=True),
        )

    def expect(self, tallies: Tallies, types: Array) -> tuple[Array, Array]:
        """Score each unit without its own rolls or those of its bootstrap copies."""
        type_rolls, all_rolls = tallies.rolls.sum(1), self.totals.sum()

        def chance(e: Entries, rolls: Array, chances: Array, *per_type: Array) -> Array:
            size, prior, scale = per_type
            own, length = e.of_row(self.own), e.of_row(self.apertures)
            held = own * e.of_row(chances)
            left = jnp.maximum(e.of_column(rolls) - held * e.values, 0.0)
            per_share = (all_rolls - own * length) / jnp.maximum(size - held * length, 1e-3)
            return (left * jnp.abs(per_share) + prior) * scale

        weights, scales = tallies.units / tallies.units.sum(), 1 / self._dice(tallies).sum(1)
        per_type = type_rolls, self._prior(tallies), scales
        return assign(self.data, weights, chance, tallies.rolls, types, *per_type)
