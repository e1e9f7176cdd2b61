"""What inference needs of any family's mixtures, and the methods that they share."""

import abc
from collections.abc import Iterable
from typing import Any, Generic, Self, TypeVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.data import Data
from jaxmix._core.display import Page
from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault, faulty, raise_first
from jaxmix._core.layouts import by_component, by_row, public_name, spread_out
from jaxmix._core.records import Record
from jaxmix.numerics.assignment import best_matching
from jaxmix.numerics.precision import is_concrete
from jaxmix.numerics.ranking import sort_order

D = TypeVar("D", bound=Data)


class Plan(Record, abc.ABC, Generic[D]):
    """How a data set is collected. Static fields fix its shapes; array fields compile nothing."""

    @abc.abstractmethod
    def draw(self, key: Array, mixture: Any) -> D:
        """One data set from one mixture, under a trace."""

    def trimmed(self, data: D) -> D:
        """Remove, on the host, the padding that `draw` adds."""
        return data


class BaseMixture(Record, abc.ABC, Generic[D]):
    """A mixture has `weights`, and a first axis of components on each of its fields."""

    @classmethod
    @abc.abstractmethod
    def plan(cls, m: Any, aperture: Any) -> Plan[D]:
        """Check the arguments of `sample`, and fix the shapes of the data that it returns."""

    @abc.abstractmethod
    def log_joint(self, data: D) -> Array:
        """log(weight × chance of the row), as rows by components. Traced, for one member."""

    @abc.abstractmethod
    def separation(self, other: Self) -> Array:
        """The cost of matching each component with each of `other`. Traced, for one member."""

    @abc.abstractmethod
    def sample_like(self, key: Any, data: D) -> D:
        """Draw a data set with as many units as `data`, each observed as often."""

    @abc.abstractmethod
    def distance(self, other: Self) -> Array:
        """How far apart two mixtures are, whatever the order of their components."""

    @property
    @abc.abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters."""

    @property
    def k(self) -> int:
        """The number of components, spare ones included."""
        return int(self._weights.shape[-1])

    @property
    def _weights(self) -> Array:
        return self.weights  # type: ignore[attr-defined, no-any-return]

    def sample(self, key: Any, m: Any, aperture: Any = None) -> D:
        """Draw m units, each observed `aperture` times: an integer, or `{times: share}`."""
        plan = self.plan(m, aperture)
        data: D = _draw(key, self, plan)
        return plan.trimmed(data) if is_concrete(data) else data

    @entry()
    def log_likelihood(self, data: D) -> Array:
        """Σ count × log(chance of the row)."""
        return jnp.sum(jnp.where(data.counts > 0, data.counts * self._row_chances(data), 0.0))

    def _row_chances(self, data: D) -> Array:
        """The log chance of each row. Traced, for one member."""
        return jax.nn.logsumexp(self.log_joint(data), axis=1)

    @entry(returns="rows")
    def posterior(self, data: D) -> Array:
        """Each row's chance of each component. A row that none can produce keeps the weights."""
        joint = self.log_joint(data)
        impossible = jnp.all(joint == -jnp.inf, axis=1, keepdims=True)
        return jnp.where(impossible, self._weights[None], jax.nn.softmax(joint, axis=1))

    @entry()
    def align(self, reference: Self) -> Self:
        """Reorder the components to match those of `reference`, if it has as many."""
        return self.take(self.matching(reference)) if self.k == reference.k else self

    def neighbours(self, data: D, z: float) -> Self:
        """On a new first axis, mixtures within about z standard errors that resamples may miss.

        Traced, for one member.
        """
        same: Self = jax.tree.map(lambda x: x[None], self)
        return same

    def matching(self, reference: Self) -> Array:
        """Our component for each of `reference`. Traced, for one member."""
        # A spare component fits anywhere, and so takes the place that is left.
        live = (self._weights > 0)[:, None] & (reference._weights > 0)[None]
        return best_matching(jnp.where(live, self.separation(reference), 0.0))

    def take(self, order: Array) -> Self:
        """The components at `order`. Traced, for one member."""
        taken: Self = jax.tree.map(lambda x: x[order], self)
        return taken

    def ordered(self, *keys: Array) -> Self:
        """Sort by `keys`, first key first. Spare components go last and copy the heaviest."""
        weights = self._weights
        order = sort_order(weights == 0, *keys)
        spare = weights[order] == 0
        copied = self.take(jnp.where(spare, jnp.argmax(weights), order))
        return copied.replace(weights=weights[order])

    def _page(self) -> Page:
        shape = self.batch_shape
        return [self._title(), *(by_row(spread_out(self), shape) if shape else self._components())]

    def _title(self) -> str:
        batch = f", a batch of shape {shape}" if (shape := self.batch_shape) else ""
        return f"{public_name(type(self))}, k = {self.k:,}{batch}"

    def _components(self, items: Any = None) -> Page:
        """What one mixture prints under its title. `items` are the labels of a die's faces."""
        return by_component(self)

    def _set_checked(self, faults: Iterable[Fault], **values: Any) -> None:
        """Finish a constructor: faults raise where values are known, and give NaN where traced."""
        if is_concrete(values):
            raise_first(faults)
        else:
            bad = faulty(faults)
            ranks = {
                field.name: field.metadata["rank"]
                for field in self.fields()
                if field.name in values
            }
            values = {
                name: jnp.where(jnp.expand_dims(bad, range(-ranks[name], 0)), jnp.nan, x)
                for name, x in values.items()
            }
        values["weights"] = values["weights"] / values["weights"].sum(-1, keepdims=True)
        vars(self).update(values)


@entry()
def _draw(key: Any, mixture: BaseMixture[D], plan: Plan[D]) -> D:
    return plan.draw(key, mixture)
