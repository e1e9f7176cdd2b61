"""Laying rolls out in the slots of `Rolls`, with each face of a unit in one of them."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import Fault, check_size, raise_first
from jaxmix.dice.data import MAX_APERTURE, MAX_FACES, Rolls, Room, repeats_type, round_aperture
from jaxmix.numerics.precision import is_concrete, namespace
from jaxmix.numerics.sparse import MAX_WIDTH, Strips


def too_long(totals: Any, most: int) -> Fault:
    return Fault("a unit", f"must have at most {most:,} rolls", totals > most, totals)


def cut_rows(table: Any, empty: int) -> tuple[Any, Any]:
    """Cut every row of a table into equally many strips. Returns the slots and their owners."""
    xp, (*batch, m, length) = namespace(table), table.shape
    if length <= MAX_WIDTH:
        return xp.swapaxes(table, -1, -2), None
    widths = [(0, 0)] * (table.ndim - 1) + [(0, -length % MAX_WIDTH)]
    strips = xp.pad(table, widths, constant_values=empty).reshape(*batch, -1, MAX_WIDTH)
    owners = np.repeat(np.arange(m, dtype=np.int32), strips.shape[-2] // m)
    return xp.swapaxes(strips, -1, -2), xp.broadcast_to(owners, strips.shape[:-1])


def merge_repeats(slots: Any, owners: Any) -> tuple[Any, Any]:
    """Faces and repeats from slots of one roll or -1, where `owners` ascend or are None."""
    xp = namespace(slots)
    if owners is not None:
        merged = _merge_by_sorting(slots, owners)
        return jax.device_get(merged) if is_concrete(merged) else merged  # type: ignore[no-any-return]
    columns = [slots[..., i, :] for i in range(slots.shape[-2])]

    def repeats() -> Iterator[Any]:
        for i, face in enumerate(columns):
            first = functools.reduce(operator.and_, (face != x for x in columns[:i]), face >= 0)
            yield first * sum((face == x).astype(np.uint8) for x in columns[i:])

    return xp.stack([xp.maximum(face, 0) for face in columns], -2), xp.stack([*repeats()], -2)


@jax.jit
@functools.partial(jnp.vectorize, signature="(w,s),(s)->(w,s),(w,s)")
def _merge_by_sorting(slots: Array, owners: Array) -> tuple[Array, Array]:
    # Sorting by owner first leaves every unit in the slots that it had.
    keys = jnp.sort(((owners.astype(int) << 32)[None] + slots + 1).ravel())
    place = jnp.arange(len(keys))
    start = jax.lax.cummax(jnp.where(jnp.diff(keys, prepend=-1) != 0, place, 0))
    faces = (keys & 0xFFFFFFFF) - 1
    repeats = jnp.where((jnp.diff(keys, append=-1) != 0) & (faces >= 0), place - start + 1, 0)
    return faces.clip(0).reshape(slots.shape[::-1]).T, repeats.reshape(slots.shape[::-1]).T


def from_entries(
    unit: Any, face: Any, repeats: Any, shape: Any, counts: Any, most: int = MAX_APERTURE
) -> Rolls:
    """Lay out known entries in as few slots as keep the products fast."""
    from scipy.sparse import csr_array  # slow to import

    n_faces = check_size("the number of faces", shape[1], most=MAX_FACES)
    matrix = csr_array((repeats, (unit, face)), shape=shape, dtype=float)
    matrix.eliminate_zeros()
    totals = matrix.sum(1)
    raise_first([too_long(totals, most)])
    return from_slots(*Strips.from_csr(matrix)[:3], counts, n_faces, int(totals.max()))


def from_slots(
    faces: Any, repeats: Any, owners: Any, counts: Any, n_faces: int, most: int
) -> Rolls:
    longest = round_aperture(most)
    faces = faces.astype(np.int32, copy=False)
    repeats = repeats.astype(repeats_type(longest), copy=False)
    data = Rolls(counts, faces, repeats, owners, None, None, n_faces, longest, None)
    if is_concrete(data):
        raise_first(data.faults())
        return data.replace(room=data.design()[1])
    # A sample of as many units as there are rows, each as long as can be.
    return data.replace(room=Room.needed([most], [data.n_rows]) if most < MAX_APERTURE else None)
