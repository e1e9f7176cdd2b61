"""The likeliest next faces of each unit, without a table of units by faces."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix._core.sizing import MEMORY_BUDGET
from jaxmix.dice.data import Rolls
from jaxmix.numerics.lanes import until_done
from jaxmix.numerics.sparse import Entries

_FACES_AT_ONCE = 64  # the bits of a word
_LANES = 256


class Prediction(NamedTuple):
    """Rows by `top`, likeliest first. Face -1, with probability 0, means that none is left."""

    faces: Array
    probabilities: Array


def likeliest(data: Rolls, shares: Array, dice: Array, top: int, exclude_seen: bool) -> Prediction:
    """The `top` largest elements in each row of `shares @ dice`.

    Faces are tried from the likeliest under any die downwards, until none of the rest can win.
    """
    top = check_size("top", top, most=data.n_faces)
    check_size("top times the number of units", top * data.n_rows, most=MEMORY_BUDGET // 32)
    order = jnp.argsort(-dice.max(0)).astype(jnp.int32)
    block, bit = jnp.divmod(jnp.argsort(order), _FACES_AT_ONCE)
    spare = -data.n_faces % _FACES_AT_ONCE
    faces = jnp.pad(order, (0, spare), constant_values=-1).reshape(-1, _FACES_AT_ONCE)
    chances = jnp.where(faces[None] >= 0, dice[:, faces], 0.0)
    ceilings = jax.lax.cummax(chances.max(2), axis=1, reverse=True)

    def seen_in(number: Array) -> Array:
        def bits(entries: Entries) -> Array:
            mask = jnp.uint64(1) << entries.of_column(bit).astype(jnp.uint64)
            return jnp.where(entries.of_column(block) == number, mask, 0)

        if exclude_seen:
            return data.matrix.row_sums(bits, jnp.uint64)
        return jnp.zeros(data.n_rows, jnp.uint64)

    def undecided(number: Array, best: Prediction) -> Array:
        return best.probabilities[-1] < shares @ ceilings[:, number]

    def consider(state: tuple[Array, Prediction]) -> tuple[Array, Prediction]:
        number, best = state

        def merge(state: tuple[Array, Prediction], shares: Array, seen: Array) -> Any:
            barred = (seen[None] >> jnp.arange(_FACES_AT_ONCE, dtype=jnp.uint64)[:, None]) & 1 == 1
            barred |= faces[number, :, None] < 0
            new = jnp.where(barred, -1.0, chances[:, number].T @ shares)
            merged = jax.lax.scan(_insert, state[1], (faces[number], new))[0]
            return jnp.zeros_like(state[0]), merged

        waiting = undecided(number, best), best
        units = shares.T, seen_in(number)
        return number + 1, until_done(merge, lambda s: s[0], waiting, *units, width=_LANES)[1]

    shape = (top, data.n_rows)
    none = Prediction(jnp.full(shape, -1, jnp.int32), jnp.full(shape, -1.0))
    best = jax.lax.while_loop(
        lambda state: (state[0] < len(faces)) & undecided(*state).any(),
        consider,
        (jnp.zeros((), int), none),
    )[1]
    return Prediction(best.faces.T, jnp.maximum(best.probabilities.T, 0.0) + 0 * shares[:, :1])


def _insert(best: Prediction, candidate: tuple[Array, Array]) -> tuple[Prediction, None]:
    """Put one face into each column's sorted list. XLA's `top_k` sorts, and is far slower."""
    face, chance = candidate[0], candidate[1][None]
    faces = jnp.pad(best.faces[:-1], [(1, 0), (0, 0)])
    above = jnp.pad(best.probabilities[:-1], [(1, 0), (0, 0)], constant_values=jnp.inf)
    faces = jnp.where(chance > above, faces, face)
    faces = jnp.where(chance > best.probabilities, faces, best.faces)
    return Prediction(faces, jnp.clip(chance, best.probabilities, above)), None
