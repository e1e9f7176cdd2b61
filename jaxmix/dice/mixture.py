"""A mixture of dice, and the methods that it shares with a segment of them."""

import abc
from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.display import Page
from jaxmix._core.entry import check_data, entry
from jaxmix._core.faults import on_simplex
from jaxmix._core.mixture import BaseMixture
from jaxmix._core.records import array
from jaxmix.dice.data import Rolls
from jaxmix.dice.distinctive import listed
from jaxmix.dice.likelihood import log_orderings, log_sequence
from jaxmix.dice.prediction import Prediction, likeliest
from jaxmix.dice.sampling import Rolling, draw_from
from jaxmix.numerics.devices import over
from jaxmix.numerics.precision import as_float, is_concrete
from jaxmix.numerics.proportions import score_interval
from jaxmix.numerics.sparse import each
from jaxmix.numerics.transport import transport_cost

_RARE = 3  # rolls


class Dice(BaseMixture[Rolls]):
    """Any distribution on dice with finitely many components."""

    @property
    @abc.abstractmethod
    def n_faces(self) -> int:
        """The number of faces of each die."""

    @abc.abstractmethod
    def die(self, j: Array) -> Array:
        """The face probabilities of component j. Traced, for one member."""

    @abc.abstractmethod
    def roll(self, key: Array, components: Array) -> Array:
        """One face for each element of `components`. Traced, for one member."""

    @abc.abstractmethod
    def expected_dice(self, data: Rolls) -> tuple[Array, Array]:
        """Two factors whose product is each row's posterior mean die. Traced, for one member."""

    @classmethod
    def plan(cls, m: Any, aperture: Any) -> Rolling:
        return Rolling.read(m, aperture)

    def log_joint(self, data: Rolls) -> Array:
        sequences = each(lambda j: log_sequence(data, self.die(j)), jnp.arange(self.k))
        return (jnp.log(self._weights)[:, None] + sequences + log_orderings(data)[None]).T

    @entry()
    def log_likelihood(self, data: Rolls) -> Array:
        """Σ count × log(chance of the row), holding one component at a time."""
        order = jnp.argsort(self._weights == 0, stable=True)

        def add(i: Array, total: Array) -> Array:
            own = jnp.log(self._weights[order[i]]) + log_sequence(data, self.die(order[i]))
            return jnp.logaddexp(total, own)

        none = jnp.full(data.n_rows, -jnp.inf)
        rows = jax.lax.fori_loop(0, jnp.sum(self._weights != 0), add, none) + log_orderings(data)
        return jnp.sum(jnp.where(data.counts > 0, data.counts * rows, 0.0))

    def separation(self, other: "Dice") -> Array:
        """The total variation distance between each pair of dice."""
        if self.n_faces != other.n_faces:
            raise ValueError(f"other has {other.n_faces:,} faces, not {self.n_faces:,}")

        def from_die(i: Array) -> Array:
            die = self.die(i)
            return over(lambda j: jnp.abs(die - other.die(j)).sum() / 2, jnp.arange(other.k))

        return each(from_die, jnp.arange(self.k))

    @entry()
    def distance(self, other: "Dice") -> Array:
        """The exact transportation distance, with total variation between dice."""
        return transport_cost(self._weights, other._weights, self.separation(other))

    def sample_like(self, key: Any, data: Rolls) -> Rolls:
        check_data(data, Rolls)
        units, room = data.design()
        if room is None:
            raise ValueError("data built under a trace need max_rolls= to be sampled like")
        plan = Rolling(data.apertures, units, data.longest, room)
        drawn: Rolls = _draw(key, self, plan)
        return plan.trimmed(drawn).replace(items=data.items) if is_concrete(drawn) else drawn

    @entry(returns="rows")
    def predict(self, data: Rolls, top: int, exclude_seen: bool = True) -> Prediction:
        """Each unit's `top` likeliest next faces, and the chance that its next roll shows each.

        With `exclude_seen`, the faces that a unit has shown are passed over.
        """
        return likeliest(data, *self.expected_dice(data), top, exclude_seen)


class Mixture(Dice):
    """A share `weights[j]` of the units shows face f with probability `probabilities[j, f]`.

    >>> Mixture([1], [[0.5, 0.5, 0]]).distance(Mixture([1], [[0.5, 0.25, 0.25]]))
    array(0.25)
    """

    weights: Array = array(1, limits=(0, 1))
    probabilities: Array = array(2, limits=(0, 1))

    def __init__(self, weights: Any, probabilities: Any) -> None:
        weights, dice = as_float(weights, "weights"), as_float(probabilities, "probabilities")
        if weights.ndim == 0 or weights.shape[-1:] != dice.shape[-2:-1]:
            raise ValueError(
                "weights and probabilities must have an entry and a row for each component, "
                f"but have shapes {weights.shape} and {dice.shape}"
            )
        faults = [*on_simplex("weights", weights), *on_simplex("probabilities", dice, rank=2)]
        self._set_checked(faults, weights=weights, probabilities=dice)
        vars(self)["probabilities"] = self.probabilities / self.probabilities.sum(-1, keepdims=True)

    @property
    def n_faces(self) -> int:
        return self.probabilities.shape[-1]

    @property
    def n_parameters(self) -> int:
        return self.k * self.n_faces - 1

    def die(self, j: Array) -> Array:
        return self.probabilities[j]

    def roll(self, key: Array, components: Array) -> Array:
        return draw_from(key, self.probabilities, components)

    def expected_dice(self, data: Rolls) -> tuple[Array, Array]:
        return self.posterior(data), self.probabilities

    def neighbours(self, data: Rolls, z: float) -> Self:
        """These dice, and the same with their rare faces as rare as their rolls allow.

        Smoothing lifts such a face in every resample alike. The others are not scaled up to make
        good the loss, since each of them would then be far from its estimate.
        """
        rolls = data.matrix.transpose_times(self.posterior(data).T * data.counts[None])
        totals = jnp.maximum(rolls.sum(1, keepdims=True), 1.0)
        least = jnp.minimum(score_interval(rolls / totals, totals, z)[0], self.probabilities)
        lowered = jnp.where(rolls < _RARE, least, self.probabilities)
        return self.replace(
            weights=jnp.stack([self.weights] * 2),
            probabilities=jnp.stack([self.probabilities, lowered]),
        )

    def in_order(self) -> Self:
        """Heaviest first, then by mean face. Traced, for one member."""
        return self.ordered(-self.weights, self.probabilities @ jnp.arange(float(self.n_faces)))

    def _components(self, items: Any = None) -> Page:
        if items is None and self.n_faces <= 12:
            return super()._components()
        return [listed("weights", self.weights, self.probabilities, items)]


@entry()
def _draw(key: Any, mixture: Dice, plan: Rolling) -> Rolls:
    return plan.draw(key, mixture)
