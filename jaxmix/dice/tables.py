"""From arrays, count matrices and logs to `Rolls`."""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import Fault, check_size, faulty, nonnegative, raise_first
from jaxmix._core.labels import positions
from jaxmix.dice.data import MAX_APERTURE, MAX_FACES, Rolls, Room, repeats_type, round_aperture
from jaxmix.numerics.precision import as_float, float64, is_concrete, namespace
from jaxmix.numerics.sparse import MAX_WIDTH, Strips


def rolls(faces: Any, n_faces: int | None = None, *, counts: Any = None) -> Rolls:
    """Data from an array of units by rolls.

    Args:
        faces: faces numbered from 0, with -1 for no roll. Leading axes are a batch.
        n_faces: by default, one more than the largest face. A trace needs it.
        counts: how many independent units each row stands for; 1 by default.

    >>> rolls([[0, 2, 2], [1, -1, -1]]).to_sparse().toarray()
    array([[1., 0., 2.],
           [0., 1., 0.]])
    """
    with float64():
        faces = _read_table(faces, "faces", "rolls")
        if n_faces is None and not is_concrete(faces):
            raise ValueError("n_faces must be given under jit or vmap")
        most = MAX_FACES if n_faces is None else check_size("n_faces", n_faces, most=MAX_FACES)
        rule = f"must be whole numbers from 0 to {most - 1:,}, or -1 for no roll"
        bad = ~((faces >= -1) & (faces < most)) | _fractional(faces)
        counts = _checked_counts(counts, faces.shape[:-1], Fault("faces", rule, bad, faces, 2))
        faces = faces.astype(np.int32, copy=False)
        n_faces = max(int(faces.max()) + 1, 1) if n_faces is None else most

        m, aperture = faces.shape[-2:]
        if faces.ndim == 2 and is_concrete(faces) and _wasteful(faces):
            unit, roll = np.nonzero(faces >= 0)
            return _from_entries(unit, faces[unit, roll], np.ones(len(unit)), (m, n_faces), counts)
        slots, owners = _cut(faces, empty=-1)
        return _finish(*merge_repeats(slots, owners), owners, counts, n_faces, aperture)


def from_counts(matrix: Any, *, counts: Any = None, max_rolls: int | None = None) -> Rolls:
    """Data from a dense or SciPy sparse matrix of units by faces.

    Args:
        matrix: how often each unit showed each face. Leading axes of a dense one are a batch.
        counts: how many independent units each row stands for; 1 by default.
        max_rolls: a bound on the rolls of a unit, which `sample_like` needs under a trace.
    """
    with float64():
        most = MAX_APERTURE if max_rolls is None else check_size("max_rolls", max_rolls)
        if hasattr(matrix, "tocoo"):
            return _from_sparse(matrix.tocoo(), counts, most)
        matrix = _read_table(matrix, "matrix", "faces")
        totals = matrix.sum(-1, dtype=float)
        faults = [*nonnegative("matrix", matrix, whole=True, rank=2), _too_long(totals, most)]
        counts = _checked_counts(counts, matrix.shape[:-1], *faults)
        n_faces = check_size("the number of faces", matrix.shape[-1], most=MAX_FACES)
        if is_concrete(matrix):
            if matrix.ndim == 2:
                unit, face = np.nonzero(matrix)
                return _from_entries(unit, face, matrix[unit, face], matrix.shape, counts)
            most = int(totals.max())
        repeats, owners = _cut(matrix, empty=0)
        faces = _cut(namespace(matrix).broadcast_to(np.arange(n_faces), matrix.shape), empty=0)[0]
        return _finish(faces, repeats, owners, counts, n_faces, most)


def from_pairs(units: Any, items: Any, repeats: Any = None, like: Any = None) -> Rolls:
    """Data from a log in which `units[i]` showed `items[i]`, `repeats[i]` times.

    Labels may be of any one kind. They become rows and faces in sorted order, and stay on the
    result as `units` and `items`.

    Args:
        units: a label for each line of the log.
        items: a label for each line of the log.
        repeats: rolls that each line stands for; 1 by default.
        like: earlier data, or a fit to them, whose items are to be the faces. Rolls of other
            items are left out, and counted in the result's `n_unknown`.

    >>> from_pairs(["ann", "bob", "ann"], ["tea", "tea", "jam"]).items
    array(['jam', 'tea'], dtype='<U3')
    """
    with float64():
        (unit_labels, unit), (item_labels, face) = map(
            positions, (units, items), ("units", "items")
        )
        repeats = np.ones(len(unit)) if repeats is None else as_float(repeats, "repeats")
        if not unit.shape == face.shape == repeats.shape:
            raise ValueError(
                "units, items and repeats must have one length, "
                f"not {unit.shape}, {face.shape} and {repeats.shape}"
            )
        if not len(unit):
            raise ValueError("units must hold at least one label, but is empty")
        raise_first(nonnegative("repeats", repeats, whole=True))
        n_unknown = None
        if like is not None:
            face, item_labels = _places(item_labels, like)[face], like.items
            n_unknown = int(repeats[face < 0].sum())
            unit, face, repeats = (x[face >= 0] for x in (unit, face, repeats))
        shape = len(unit_labels), len(item_labels)
        data = _from_entries(unit, face, repeats, shape, np.ones(shape[0]))
        return data.replace(units=unit_labels, items=item_labels, n_unknown=n_unknown)


def _places(labels: Any, like: Any) -> Any:
    """Each label's face in `like`, or -1."""
    if getattr(like, "items", None) is None or callable(like.items):
        raise ValueError("like must be data from dice.from_pairs, or a fit to such data")
    known, labels = like.items.tolist(), labels.tolist()
    if isinstance(known[0], str) != isinstance(labels[0], str):
        raise ValueError(f"items has labels such as {labels[0]!r}, but like has {known[0]!r}")
    face = {item: i for i, item in enumerate(known)}
    return np.array([face.get(item, -1) for item in labels])


def _read_table(values: Any, name: str, columns: str) -> Any:
    whole = isinstance(values, np.ndarray) and values.dtype.kind == "i"  # spare it a large copy
    table = values if whole else as_float(values, name)
    if table.ndim < 2 or 0 in table.shape:
        raise ValueError(f"{name} must be a table of units by {columns}, not shape {table.shape}")
    return table


def _fractional(values: Any) -> Any:
    return values.dtype.kind == "f" and namespace(values).floor(values) != values


def _too_long(totals: Any, most: int) -> Fault:
    return Fault("a unit", f"must have at most {most:,} rolls", totals > most, totals)


def _checked_counts(counts: Any, shape: tuple[int, ...], *faults: Fault) -> Any:
    """The count of each row. Faults raise where values are known, and give NaN where traced."""
    counts = np.ones(shape) if counts is None else as_float(counts, "counts")
    if counts.shape[-1:] != shape[-1:]:
        raise ValueError(f"counts must have one entry for each of {shape[-1]} rows: {counts.shape}")
    found = [*faults, *nonnegative("counts", counts)]
    if is_concrete(counts, [fault.values for fault in found]):
        raise_first(found)
        return counts
    return jnp.where(*jnp.broadcast_arrays(jnp.expand_dims(faulty(found), -1), jnp.nan, counts))


def _wasteful(faces: Any) -> bool:
    """Whether a slot for every roll would be many more than the data need."""
    return bool(faces.shape[1] > MAX_WIDTH or 2 * np.count_nonzero(faces >= 0) < faces.size)


def _cut(table: Any, empty: int) -> tuple[Any, Any]:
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


def _from_sparse(matrix: Any, counts: Any, most: int) -> Rolls:
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"matrix must be a table of units by faces, not shape {matrix.shape}")
    values = as_float(matrix.data, "matrix")
    for fault in nonnegative("matrix", values, whole=True):
        quoted = np.zeros(matrix.shape[0])  # so that the error names a row, not an entry
        quoted[matrix.row[fault.found]] = values[fault.found]
        raise_first([fault._replace(found=quoted != 0, values=quoted)])
    counts = _checked_counts(counts, matrix.shape[:1])
    return _from_entries(matrix.row, matrix.col, values, matrix.shape, counts, most)


def _from_entries(
    unit: Any, face: Any, repeats: Any, shape: Any, counts: Any, most: int = MAX_APERTURE
) -> Rolls:
    """Lay out known entries in as few slots as keep the products fast."""
    from scipy.sparse import csr_array  # slow to import

    n_faces = check_size("the number of faces", shape[1], most=MAX_FACES)
    matrix = csr_array((repeats, (unit, face)), shape=shape, dtype=float)
    matrix.eliminate_zeros()
    totals = matrix.sum(1)
    raise_first([_too_long(totals, most)])
    return _finish(*Strips.from_csr(matrix)[:3], counts, n_faces, int(totals.max()))


def _finish(faces: Any, repeats: Any, owners: Any, counts: Any, n_faces: int, most: int) -> Rolls:
    longest = round_aperture(most)
    faces = faces.astype(np.int32, copy=False)
    repeats = repeats.astype(repeats_type(longest), copy=False)
    data = Rolls(counts, faces, repeats, owners, None, None, n_faces, longest, None)
    if is_concrete(data):
        raise_first(data.faults())
        return data.replace(room=data.design()[1])
    # A sample of as many units as there are rows, each as long as can be.
    return data.replace(room=Room.needed([most], [data.n_rows]) if most < MAX_APERTURE else None)
