"""EM that leaves each unit out of its own counts.

A unit that is scored against dice fitted to it agrees with them too well, most of all through its
rare faces, and plain EM then keeps whatever types it began with.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import FEW_ROLLS, TINY, Tallies, assign, tally
from jaxmix.dice.frequencies import pseudo_counts
from jaxmix.dice.long_records import LongRecords
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.sets import chance_in_set, hidden_rolls, with_repeats
from jaxmix.numerics.elementary import log
from jaxmix.numerics.sparse import Entries

T = TypeVar("T")


def _either(sets: Array | bool, of_sets: Callable[[], T], of_rolls: Callable[[], T]) -> T:
    found: T = of_rolls() if sets is False else jax.lax.cond(sets, of_sets, of_rolls)
    return found


class LeaveOneOut(NamedTuple):
    """The steps for a Dirichlet prior, of total `strength` A, on how each face divides among types.

    With N the tallies, ω the types' shares of all rolls and π the prior's mean,

        p[j, f] ∝ r[f] (N[j, f] + A π[j]) / (ω[j] (N[f] + A)),

    so a face that was seen far less than A times says little about the type.
    """

    data: Rolls
    strength: Array
    apertures: Array
    own: Array
    """The weight with which a row's rolls are left out: that of one unit and its copies."""
    pseudo_counts: Array
    long: LongRecords | None
    sets: Array | bool
    hidden: Array
    """If the data are `sets`, the rolls behind each."""

    @classmethod
    def of(cls, data: Rolls, strength: Array, sets: Array | bool) -> "LeaveOneOut":
        long = LongRecords.of(data) if data.longest > FEW_ROLLS else None
        own, mass = data.copies, data.counts
        if long is not None:
            own, mass = own * long.left_out, mass * long.least_trust
        totals = data.matrix.transpose_times(mass[None])[0]
        hidden = _either(
            sets,
            lambda: hidden_rolls(data, totals / totals.sum()).astype(jnp.float32),
            lambda: jnp.zeros(data.n_rows, jnp.float32),
        )
        added = pseudo_counts(totals, data.n_real)
        return cls(data, strength, data.apertures, own, added, long, sets, hidden)

    def tally(
        self, types: Array, before: Tallies | None = None, rows: Array | None = None
    ) -> Tallies:
        """`rows` are the log chances that `expect` found under the tallies `before`."""
        mass = self.data.counts * (1.0 if self.long is None else self.long.trust(rows))
        if before is None:
            return tally(self.data, types, mass)

        def worth(e: Entries, die: Array) -> Array:
            return with_repeats(e.of_row(self.hidden) * e.of_column(die))

        return _either(
            self.sets,
            lambda: tally(self.data, types, mass, worth, self.mixture(before).probabilities),
            lambda: tally(self.data, types, mass),
        )

    def scores(self, rows: Array) -> Array:
        by_row = jnp.stack([rows, rows]) if self.long is None else self.long.scores(rows)
        return by_row @ self.data.counts

    def _parts(self, tallies: Tallies) -> tuple[Array, Array, Array]:
        """The dice before they are normalised, A π/ω, and r / (N + A)."""
        totals = tallies.rolls.sum(0)
        shares = jnp.maximum(tallies.rolls.sum(1) / totals.sum(), TINY)
        # π is the types' share of a typical face: shrinking then moves no total.
        typical = tallies.rolls @ (1 / (totals + self.strength))
        prior = self.strength * jnp.maximum(typical / typical.sum(), TINY) / shares
        common = (totals + self.pseudo_counts) / ((totals + self.strength) * totals.sum())
        return (tallies.rolls / shares[:, None] + prior[:, None]) * common[None], prior, common

    def mixture(self, tallies: Tallies) -> Mixture:
        dice = self._parts(tallies)[0]
        return Mixture.unchecked(
            weights=tallies.units / tallies.units.sum(),
            probabilities=dice / dice.sum(1, keepdims=True),
        )

    def expect(self, tallies: Tallies, types: Array) -> tuple[Array, Array]:
        """Score each unit without its own rolls or those of its bootstrap copies."""
        data, type_rolls = self.data, tallies.rolls.sum(1)
        dice, priors, common = self._parts(tallies)
        all_rolls = type_rolls.sum()

        def relative(e: Entries, rolls: Array, chances: Array, *per_type: Array) -> Array:
            """A roll's chance, but for the factor that is `common` to all types."""
            size, prior, scale = per_type
            held = e.of_row(self.own) * e.of_row(chances)
            left = jnp.maximum(e.of_column(rolls) - held * e.values, 0.0)
            per_share = all_rolls / jnp.maximum(size - held * e.of_row(self.apertures), 1e-3)
            return (left * per_share + prior) * scale

        def in_set(e: Entries, *per_type: Array) -> Array:
            chance = relative(e, *per_type) * e.of_column(common)
            return chance_in_set(chance, e.of_row(self.hidden))

        weights = tallies.units / tallies.units.sum()
        stacks = tallies.rolls, types, type_rolls, priors, 1 / dice.sum(1)

        def of_rolls() -> tuple[Array, Array]:
            target, rows = assign(data, weights, relative, *stacks)
            if self.long is not None:  # otherwise the common factor never changes
                rows += data.matrix.times(log(common + TINY)[None])[0]
            return target, rows

        def of_sets() -> tuple[Array, Array]:
            once = data.replace(repeats=jnp.minimum(data.repeats, 1))
            return assign(once, weights, in_set, *stacks)

        return _either(self.sets, of_sets, of_rolls)
