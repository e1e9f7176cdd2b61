"""Dice on a line: two ends, and a mixture of coins for the positions between them."""

from typing import Any, Self

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix import coins
from jaxmix._core.display import Page
from jaxmix._core.entry import entry
from jaxmix._core.faults import faulty, on_simplex, raise_first
from jaxmix._core.records import array
from jaxmix.dice.data import Rolls
from jaxmix.dice.distinctive import end_weights, listed
from jaxmix.dice.likelihood import check_faces
from jaxmix.dice.mixture import Dice
from jaxmix.dice.sampling import draw_from
from jaxmix.numerics.precision import as_float, is_concrete

LISTED_UP_TO = 64  # rolls for which a traced histogram lists every outcome, not every unit


def tally_coins(data: Rolls, heads: Array, tosses: Array) -> coins.Histogram:
    bound = data.longest if data.longest <= LISTED_UP_TO else None
    return coins.histogram(heads, tosses, data.counts, max_tosses=bound)


class Segment(Dice):
    """A unit at position x, drawn from `positions`, rolls the die (1-x) `ends[0]` + x `ends[1]`.

    >>> Segment([[1, 0], [0, 1]], coins.Mixture([0.5, 0.5], [0.25, 1])).probabilities
    array([[0.75, 0.25],
           [0.  , 1.  ]])
    """

    ends: Array = array(2, limits=(0, 1))
    positions: coins.Mixture

    def __init__(self, ends: Any, positions: coins.Mixture) -> None:
        ends = as_float(ends, "ends")
        if ends.shape[-2:-1] != (2,):
            raise ValueError(f"ends must be two dice, of shape (2, n_faces), not {ends.shape}")
        if not isinstance(positions, coins.Mixture):
            raise ValueError(f"positions must be a coins.Mixture, not {type(positions).__name__}")
        faults = [*on_simplex("ends", ends, rank=2)]
        if is_concrete(ends):
            raise_first(faults)
        else:
            ends = jnp.where(jnp.expand_dims(faulty(faults), (-2, -1)), jnp.nan, ends)
        vars(self).update(ends=ends / ends.sum(-1, keepdims=True), positions=positions)

    @property
    def weights(self) -> Array:
        return self.positions.weights

    @property
    def probabilities(self) -> Array:
        """The die at each position."""
        x = self.positions.biases[..., None]
        return (1 - x) * self.ends[..., :1, :] + x * self.ends[..., 1:, :]

    @property
    def n_faces(self) -> int:
        return self.ends.shape[-1]

    @property
    def n_parameters(self) -> int:
        """A line takes two dice, less the two freedoms of sliding them along it."""
        return self.n_faces - 1 if self.k == 1 else 2 * self.n_faces + 2 * self.k - 5

    def die(self, j: Array) -> Array:
        x = self.positions.biases[j]
        return (1 - x) * self.ends[0] + x * self.ends[1]

    def roll(self, key: Array, components: Array) -> Array:
        end_key, face_key = jax.random.split(key)
        end = jax.random.bernoulli(end_key, self.positions.biases[components])
        return draw_from(face_key, self.ends, end.astype(int))

    def expected_dice(self, data: Rolls) -> tuple[Array, Array]:
        x = self.posterior(data) @ self.positions.biases
        return jnp.stack([1 - x, x], axis=1), self.ends

    def to_coins(self, data: Rolls) -> coins.Histogram:
        """The paper's map ψ: a roll is heads if its face is likelier under `ends[1]`, else tails.

        A coin's bias then moves with its die's position, by as much as the die moves.
        """
        return tally_coins(data, *_heads_and_tosses(self, data))

    @entry()
    def align(self, reference: Dice) -> Self:
        """Swap the ends if that brings them nearer to those of `reference`, another segment."""
        if not isinstance(reference, Segment):
            return self
        return self.flipped((self.ends[1] - self.ends[0]) @ jnp.subtract(*reference.ends) > 0)

    def flipped(self, flip: Array) -> Self:
        """The same dice with the ends swapped if `flip`, in order. Traced, for one member."""
        biases = jnp.where(flip, 1 - self.positions.biases, self.positions.biases)
        return self.replace(
            ends=jnp.where(flip, self.ends[::-1], self.ends),
            positions=self.positions.replace(biases=biases).ordered(biases),
        )

    def take(self, order: Array) -> Self:
        return self.replace(positions=self.positions.take(order))

    def _components(self, items: Any = None) -> Page:
        ends = listed("share of rolls", end_weights(self), self.ends, items)
        return ["Ends:", ends, "Positions between them:", *self.positions._components()]


@entry(returns="rows")
def _heads_and_tosses(segment: Segment, data: Rolls) -> tuple[Array, Array]:
    check_faces(segment.n_faces, data)
    heads = (segment.ends[1] > segment.ends[0]) * 1.0
    return data.matrix.times(heads[None])[0], data.apertures
