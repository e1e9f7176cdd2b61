"""A mixture of coins: spikes of probability on [0, 1]."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.display import MOST_ROWS, Page, Table
from jaxmix._core.entry import entry
from jaxmix._core.faults import Fault, check_size, on_simplex
from jaxmix._core.mixture import BaseMixture
from jaxmix._core.records import array
from jaxmix._core.text import number
from jaxmix.coins.data import Histogram, Room, toss_faults
from jaxmix.coins.likelihood import log_binomial, log_choose
from jaxmix.coins.sampling import Tossing, draw_like
from jaxmix.numerics.elementary import largest
from jaxmix.numerics.lane_algebra import running_total, total
from jaxmix.numerics.lanes import settle
from jaxmix.numerics.precision import as_float, float64
from jaxmix.numerics.proportions import score_interval
from jaxmix.numerics.ranking import sort_order

_PAIRS_AT_ONCE = 2**20  # of a record and an atom
_MANY_ATOMS = 20


def _probability_faults(name: str, values: Any) -> Iterator[Fault]:
    yield Fault(name, "must lie in [0, 1]", ~((values >= 0) & (values <= 1)), values)


def _quantile_faults(q: Any, **arguments: Any) -> Iterator[Fault]:
    yield from toss_faults(**arguments)
    yield from _probability_faults("q", q)


class Mixture(BaseMixture[Histogram]):
    """A share `weights[j]` of the coins shows heads with probability `biases[j]`.

    >>> Mixture(weights=[0.5, 0.5], biases=[0.25, 0.75]).moment(2)
    array(0.3125)
    """

    weights: Array = array(1, limits=(0, 1))
    biases: Array = array(1, limits=(0, 1))

    def __init__(self, weights: Any, biases: Any) -> None:
        weights, biases = as_float(weights, "weights"), as_float(biases, "biases")
        if weights.ndim == 0 or weights.shape[-1:] != biases.shape[-1:]:
            raise ValueError(
                "weights and biases must have one entry for each component, "
                f"but have shapes {weights.shape} and {biases.shape}"
            )
        faults = [*on_simplex("weights", weights), *_probability_faults("biases", biases)]
        self._set_checked(faults, weights=weights, biases=biases)

    @property
    def n_parameters(self) -> int:
        return 2 * self.k - 1

    @classmethod
    def plan(cls, m: Any, aperture: Any) -> Tossing:
        return Tossing.read(m, aperture)

    def log_joint(self, data: Histogram) -> Array:
        return jnp.log(self.weights)[None] + log_binomial(data.heads, data.tosses, self.biases)

    def log_chances(self, heads: Array, tails: Array) -> Array:
        """Of records, without their binomial coefficients. Traced, for one member."""
        logs = jnp.log(self.weights), jnp.log(self.biases), jnp.log1p(-self.biases)
        weights, up, down = settle(logs)

        def one(heads: Array, tails: Array) -> Array:
            joint = settle(
                weights
                + jnp.where(heads > 0, heads * up, 0)
                + jnp.where(tails > 0, tails * down, 0)
            )
            top = largest(joint).clip(-1e300)
            return jnp.log(jnp.exp(joint - top).sum()) + top

        return self._each(one, heads, tails)

    def _row_chances(self, data: Histogram) -> Array:
        if self.k <= _MANY_ATOMS:
            return super()._row_chances(data)
        tails = data.tosses - data.heads
        return self.log_chances(data.heads, tails) + log_choose(data.heads, data.tosses)

    def separation(self, other: Self) -> Array:
        return (self.biases[:, None] - other.biases[None]) ** 2

    def matching(self, reference: Self) -> Array:
        if self.k <= _MANY_ATOMS:
            return super().matching(reference)
        # On a line the best matching pairs equal ranks, and the Hungarian method takes k³ steps.
        return sort_order(self.biases)[jnp.argsort(sort_order(reference.biases))]

    def neighbours(self, data: Histogram, z: float) -> Self:
        """Each bias in turn, moved as far as its own tosses would allow if they were labelled.

        Resamples of coins that never showed heads never do either.
        """
        tosses = (data.counts * data.tosses) @ self.posterior(data)
        ends = jnp.stack(score_interval(self.biases, tosses, z))
        biases = jnp.where(
            jnp.eye(self.k, dtype=bool)[None], ends[:, None], self.biases[None, None]
        )
        biases = biases.reshape(-1, self.k)
        return self.replace(weights=jnp.broadcast_to(self.weights, biases.shape), biases=biases)

    def sample_like(self, key: Any, data: Histogram) -> Histogram:
        drawn: Histogram = _sample_like(key, self, data, getattr(data, "room", None))
        return drawn.replace(groups=data.groups)

    def expected(self, m: Any, aperture: Any) -> Histogram:
        """Noise-free data: the expected count of every outcome among m coins."""
        with float64():
            return _expected(self, Tossing.read(m, aperture, by_cell=True))

    @entry()
    def distance(self, other: Self) -> Array:
        """The transportation distance ∫|F - G|, which pairs equal quantiles."""
        if self.k * other.k > _PAIRS_AT_ONCE:
            both = jnp.append(self.biases, other.biases), jnp.append(self.weights, -other.weights)
            biases, steps = jax.lax.sort(both, num_keys=1)
            return jnp.abs(jnp.cumsum(steps)[:-1]) @ jnp.diff(biases)
        a, b = (x.take(sort_order(x.biases)) for x in (self, other))
        top_a, top_b = running_total(a.weights)[:, None], running_total(b.weights)[None]
        bottom = jnp.maximum(top_a - a.weights[:, None], top_b - b.weights[None])
        moved = jnp.maximum(jnp.minimum(top_a, top_b) - bottom, 0.0)
        return total((moved * jnp.abs(a.biases[:, None] - b.biases[None])).ravel())

    @entry(arrays=["x"])
    def cdf(self, x: Any) -> Array:
        """The share of coins whose bias is at most x."""
        return self._each(lambda x: _share_up_to(self.weights, self.biases, x), x)

    @entry(arrays=["order"])
    def moment(self, order: Any) -> Array:
        """E[bias^order]."""
        return self._each(lambda power: self.weights @ self.biases**power, order)

    @entry(arrays=["heads", "tosses"], faults=toss_faults)
    def posterior_weights(self, heads: Any, tosses: Any) -> Array:
        """Each record's chance of each component, on a last axis, in the order given."""
        return self._each(self._given, heads, tosses)

    @entry(arrays=["heads", "tosses"], faults=toss_faults)
    def posterior_mean(self, heads: Any, tosses: Any) -> Array:
        """The expected bias of a coin that showed `heads` in `tosses`."""
        return self._each(lambda *coin: self._given(*coin) @ self.biases, heads, tosses)

    @entry(arrays=["heads", "tosses", "x"], faults=toss_faults)
    def posterior_cdf(self, heads: Any, tosses: Any, x: Any) -> Array:
        """The chance that such a coin's bias is at most x."""

        def one(heads: Array, tosses: Array, x: Array) -> Array:
            return _share_up_to(self._given(heads, tosses), self.biases, x)

        return self._each(one, heads, tosses, x)

    @entry(arrays=["heads", "tosses", "q"], faults=_quantile_faults)
    def posterior_quantile(self, heads: Any, tosses: Any, q: Any) -> Array:
        """The least bias at which such a coin's posterior CDF reaches q."""
        spikes = self.take(sort_order(self.biases))

        def one(heads: Array, tosses: Array, q: Array) -> Array:
            cumulative = jnp.cumsum(spikes._given(heads, tosses))
            return spikes.biases[jnp.argmax((cumulative >= q * cumulative[-1]) & (cumulative > 0))]

        return self._each(one, heads, tosses, q)

    @entry(arrays=["heads", "tosses"], faults=toss_faults)
    def predictive(self, heads: Any, tosses: Any, further: int = 1) -> Array:
        """Such a coin's chances of 0..`further` heads in `further` more tosses, on a last axis."""
        further = check_size("further", further, least=0, most=100_000)
        chances = jnp.exp(
            log_binomial(jnp.arange(further + 1.0), jnp.asarray(float(further)), self.biases)
        )
        return self._each(lambda *coin: chances @ self._given(*coin), heads, tosses)

    def _components(self, items: Any = None) -> Page:
        """Many atoms print as the distribution that they make."""
        weights, biases = np.asarray(self.weights), np.asarray(self.biases)
        if self.k <= MOST_ROWS or not np.isclose(weights.sum(), 1):
            return super()._components()
        levels = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
        quantiles = np.quantile(biases, levels, weights=weights, method="inverted_cdf")
        mean = weights @ biases
        deviation = np.sqrt(weights @ (biases - mean) ** 2)
        return [
            Table(["quantile", *(f"{level:.0%}" for level in levels)], [["bias", *quantiles]]),
            f"Mean bias {number(mean)}, standard deviation {number(deviation)}",
        ]

    def _each(self, function: Callable[..., Array], *arrays: Array) -> Array:
        """Broadcast a function of numbers, a block at a time, since each one meets every spike."""
        shape = np.broadcast_shapes(*(x.shape for x in arrays))
        flat = [jnp.broadcast_to(x, shape).ravel() for x in arrays]
        size = min(max(_PAIRS_AT_ONCE // self.k, 1), 4096)
        values: Array = jax.lax.map(lambda xs: function(*xs), flat, batch_size=size)
        return values.reshape(shape + values.shape[1:])

    def _given(self, heads: Array, tosses: Array) -> Array:
        """Posterior weights. As in `posterior`, an impossible record leaves the weights alone."""
        joint = jnp.log(self.weights) + log_binomial(heads, tosses, self.biases)
        return jnp.where(jnp.all(joint == -jnp.inf), self.weights, jax.nn.softmax(joint))


def _share_up_to(weights: Array, biases: Array, x: Array) -> Array:
    return jnp.where(jnp.isnan(x), jnp.nan, jnp.minimum(weights @ (biases <= x), 1.0))


@entry()
def _sample_like(key: Any, mixture: Mixture, data: Histogram, room: Room | None) -> Histogram:
    return draw_like(key, mixture, data, room)


@entry()
def _expected(mixture: Mixture, plan: Tossing) -> Histogram:
    return plan.expected(mixture)
