"""EM from one start after another, for as long as they find better fits."""

import enum
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice import starts
from jaxmix.dice.data import Rolls
from jaxmix.dice.em import FEW_ROLLS, Tallies
from jaxmix.dice.flattening import deviations
from jaxmix.dice.frequencies import rolls_a_face
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.refinement import Refined, Steps, refine
from jaxmix.dice.spectrum import Spectrum
from jaxmix.dice.triples import independent_dice
from jaxmix.numerics.definite import eigh
from jaxmix.numerics.eigenvectors import arbitrary
from jaxmix.numerics.lanes import select

_SAME = 0.2  # nats within which two fits count as one
_AGAIN = 3  # to end on the best fit again says more for it than to end on a worse one
_EXPLAINED = 0.5  # of the signal in a direction: shrinkage leaves more, and a lost type far less
_CLIQUE = 0.1  # of an equal share of the units
_STARTS = 3, 40
_WORK = 3e6  # entries times dice times starts: about a second
_ROLLS_A_START = 20  # with few more rolls of a face than this, noise hides a poor maximum


class _Start(enum.IntEnum):
    ONE_DIE = 0
    TRIPLES = 1
    SPLIT = 2
    CLUSTERS = 3
    SHAKE = 4
    """The best fit, blurred: EM cannot give a rare face back to a die that has lost it."""
    RANDOM = 5


_CYCLE = ("CLUSTERS", "SPLIT", "SPLIT", "SHAKE", "SPLIT", "RANDOM", "SPLIT", "SHAKE")


class Search(NamedTuple):
    best: Refined
    tried: Array
    in_vain: Array
    """Starts since the last that found a better fit, with `_AGAIN` for each that found the same."""
    bar: Array
    """The second score that the best fit must pass."""

    @property
    def passed(self) -> Array:
        return ~(self.best.scores[1] <= self.bar)


def leaves_no_move(mixture: Mixture, found: Spectrum) -> Array:
    """Whether the data vary in k-1 directions, and these dice in as many that are as strong.

    A poor maximum spends two dice on one type, or one on a clique, while another type has none.
    """
    scaled = deviations(mixture)
    signal = eigh(scaled @ scaled.T)[0][1:]
    strong = jnp.all(signal > _EXPLAINED * found.signal[::-1])
    return strong & (found.rank == mixture.k - 1) & (mixture.weights.min() > _CLIQUE / mixture.k)


def most_starts(data: Rolls, k: int) -> Array:
    """Starts are cheap on small data. On large data they pay only where faces are often seen."""
    cheap = _WORK / (k * jnp.count_nonzero(data.repeats))
    return jnp.clip(cheap + rolls_a_face(data, k) / _ROLLS_A_START, *_STARTS)


def _start(steps: Steps, found: Spectrum, state: Search) -> Array:
    data, number, k = steps.data, state.tried, len(found.scores) + 1
    seed = (number + 2) * (k + 2)
    # For two dice a split is a fresh start, and beats a random one only for long records.
    splits = k > 2 or data.longest > FEW_ROLLS
    cycle = jnp.array([_Start[name].value for name in _CYCLE if splits or name != "SPLIT"])
    kind = jnp.where(number > 0, cycle[(number - 1) % len(cycle)], number + 1)

    def from_mixture() -> Array:
        best = steps.mixture(state.best.tallies)

        def shaken() -> Mixture:
            blur, noise = jnp.where(kind == _Start.SHAKE, arbitrary(2, seed=-seed) + 0.5, 1.0)
            return starts.shaken(starts.blurred(best, found, blur), noise * (number >= 0), seed)

        ways = [shaken, lambda: independent_dice(data, found, jnp.sum(found.signal > 0))]
        if splits:
            ways.append(lambda: starts.merge_and_split(data, found, best, seed))
        mixture = jax.lax.switch((kind == _Start.TRIPLES) + 2 * (kind == _Start.SPLIT), ways)
        return starts.from_mixture(data, found, mixture, starts.usual_doubt(data))

    if k == 2:  # a random start stands in for k-means
        return from_mixture()
    types: Array = jax.lax.cond(
        kind == _Start.CLUSTERS, lambda: starts.from_clusters(data, found, seed), from_mixture
    )
    return types


def search(
    steps: Steps,
    found: Spectrum,
    go_on: Callable[[Search], Array],
    stopping: Any,
    *,
    init: Mixture | None = None,
    margin: Any = -jnp.inf,
) -> Search:
    """Refine the start from the third moments, and others while `go_on`; or only `init`.

    With a finite `margin`, one die is fitted first, and sets a bar that many nats above itself.
    """
    k = len(found.scores) + 1

    def attempt(state: Search) -> Search:
        best, number = state.best, state.tried
        if init is None:
            types = _start(steps, found, state)
        else:
            types = starts.from_mixture(steps.data, found, init, jnp.where(number < 0, 1.0, 1e-9))
        to_beat = jnp.where((number > 0) & ~jnp.isnan(best.scores[0]), best.scores[0], -jnp.inf)
        new = refine(steps, types, stopping, jnp.stack([to_beat, state.bar]))
        gain = new.scores[0] - to_beat
        return Search(
            select((number <= 0) | (gain > 0), new, best),
            number + 1,
            jnp.where(gain > _SAME, 0, state.in_vain + jnp.where(gain > -_SAME, _AGAIN, 1)),
            jnp.where(number < 0, new.scores[1] + margin, state.bar),
        )

    none = Refined.at(Tallies(jnp.ones(k), jnp.ones((k, steps.data.n_faces))))
    first = Search(none, -jnp.isfinite(margin).astype(int), jnp.zeros((), int), none.scores[1])
    return jax.lax.while_loop(
        lambda state: (state.tried <= 0) | (init is None and go_on(state)), attempt, first
    )
