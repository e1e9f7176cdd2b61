"""The likeliest next faces of each unit, without a table of units by faces."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix._core.faults import check_size
from jaxmix._core.sizing import MEMORY_BUDGET
from jaxmix.dice.data import Rolls
from jaxmix.numerics.devices import block_size
from jaxmix.numerics.sparse import Entries

_FACES_AT_ONCE = 64  # the bits of a word
_UNITS_AT_ONCE = 1024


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

    def consider(state: tuple[Array, Prediction]) -> tuple[Array, Prediction]:
        number, best = state

        def merge(unit: tuple[Array, Array, Prediction]) -> Prediction:
            share, seen, best = unit
            barred = (seen[None] >> jnp.arange(_FACES_AT_ONCE, dtype=jnp.uint64)) & 1 == 1
            new = jnp.where(barred | (faces[number] < 0), -1.0, share @ chances[:, number])
            values, places = jax.lax.top_k(jnp.concatenate([best.probabilities, new]), top)
            return Prediction(jnp.concatenate([best.faces, faces[number]])[places], values)

        units = (shares, seen_in(number), best)
        return number + 1, jax.lax.map(merge, units, batch_size=block_size(_UNITS_AT_ONCE))

    def undecided(state: tuple[Array, Prediction]) -> Array:
        number, best = state
        open_to_rest = best.probabilities[:, -1] < shares @ ceilings[:, number]
        return (number < len(faces)) & jnp.any(open_to_rest)

    shape = (data.n_rows, top)
    none = Prediction(jnp.full(shape, -1, jnp.int32), jnp.full(shape, -1.0))
    best = jax.lax.while_loop(undecided, consider, (jnp.zeros((), int), none))[1]
    return Prediction(best.faces, jnp.maximum(best.probabilities, 0.0) + 0 * shares[:, :1])
