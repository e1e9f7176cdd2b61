"""Units with far more rolls than most: the best evidence on their die, unless they are strays.

Such a record counts in full for as long as its die fits it. Past that, its weight falls as one over
its deviance, so that a stray moves a die by about that die's standard error at most.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.em import TINY
from jaxmix.dice.frequencies import face_totals
from jaxmix.dice.likelihood import log_saturated
from jaxmix.dice.pairs import typical_aperture
from jaxmix.numerics.elementary import log

_ALWAYS_TRUSTED = 10  # typical records
_SLACK = 10.0  # nats of deviance, for chance and for the log weight of a small type
# Rolls of a face. A record with more of each would, if left out whole, be judged mostly by the
# noise in the rest of its type, and so go to the largest type.
_MOST_LEFT_OUT = 4
# Of the rolls beyond those always trusted, when fits are compared: enough to settle a tie, and too
# little for one stray to take the die of a real type.
_VOTE = 0.1


class LongRecords(NamedTuple):
    """Each field has an entry for each row."""

    least_trust: Array
    left_out: Array
    """The share of a unit's rolls that it is scored without."""
    saturated: Array
    allowed: Array
    """A deviance that a record's own die seldom reaches: about twice its mean."""

    @classmethod
    def of(cls, data: Rolls) -> "LongRecords":
        rolls, totals = jnp.maximum(data.apertures, 1.0), face_totals(data)
        most = typical_aperture(data) * jnp.maximum(_ALWAYS_TRUSTED, jnp.sqrt(data.m) / 10)
        least = jnp.minimum(most / rolls, 1.0)
        shown = data.matrix.row_sums(lambda e: jnp.ones(len(e.values)))
        rarity = totals.sum() / jnp.maximum(totals, 1.0)
        surprise = data.matrix.row_sums(lambda e: log(1 + e.of_column(rarity) / e.of_row(rolls)))
        left_out = jnp.minimum(least, _MOST_LEFT_OUT * shown / rolls)
        return cls(least, left_out, log_saturated(data), shown + surprise + _SLACK)

    def dominate(self, data: Rolls) -> Array:
        """Whether most rolls are beyond those that are always trusted."""
        return jnp.dot(data.counts * data.apertures, self.least_trust - 0.5) < 0

    def _excess(self, rows: Array) -> Array:
        return jnp.maximum((self.saturated - rows) / self.allowed, 1.0)

    def trust(self, rows: Array | None) -> Array:
        """The weight of each row's rolls, given its log chance if that is known yet."""
        if rows is None:
            return self.least_trust
        return jnp.maximum(1 / self._excess(rows), self.least_trust)

    def scores(self, rows: Array) -> Array:
        """Each row's log chance as fits are compared, and as its `trust` weighs it."""
        deviance = self.saturated - rows
        bend = jnp.minimum(self._excess(rows), 1 / jnp.maximum(self.least_trust, TINY))
        trusted = -deviance / bend - self.allowed * log(bend)
        return jnp.stack([_VOTE * trusted - (1 - _VOTE) * self.least_trust * deviance, trusted])
