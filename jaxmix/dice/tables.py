"""From tables of rolls or of counts to `Rolls`."""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxmix._core.faults import Fault, check_size, faulty, nonnegative, raise_first
from jaxmix.dice.data import MAX_APERTURE, MAX_CELLS, MAX_FACES, Rolls
from jaxmix.dice.slots import cut_rows, from_entries, from_slots, merge_repeats, too_long
from jaxmix.numerics.precision import as_float, float64, is_concrete, namespace
from jaxmix.numerics.sparse import MAX_WIDTH


def rolls(faces: Any, n_faces: int | None = None, *, counts: Any = None) -> Rolls:
    """Data from an array of units by rolls.

    Args:
        faces: faces numbered from 0, with -1 or a mask for no roll. Leading axes are a batch.
        n_faces: by default, one more than the largest face. A trace needs it.
        counts: how many independent units each row stands for; 1 by default.

    >>> rolls([[0, 2, 2], [1, -1, -1]]).to_sparse().toarray()
    array([[1., 0., 2.],
           [0., 1., 0.]])
    """
    with float64():
        faces = _read_table(faces, "faces", "rolls", empty=-1)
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
            return from_entries(unit, faces[unit, roll], np.ones(len(unit)), (m, n_faces), counts)
        slots, owners = cut_rows(faces, empty=-1)
        return from_slots(*merge_repeats(slots, owners), owners, counts, n_faces, aperture)


def from_counts(matrix: Any, *, counts: Any = None, max_rolls: int | None = None) -> Rolls:
    """Data from a dense or SciPy sparse matrix of units by faces.

    Args:
        matrix: how often each unit showed each face; a masked cell is no roll. Leading axes of a
            dense one are a batch.
        counts: how many independent units each row stands for; 1 by default.
        max_rolls: a bound on the rolls of a unit, which `sample_like` needs under a trace.
    """
    with float64():
        most = MAX_APERTURE if max_rolls is None else check_size("max_rolls", max_rolls)
        if hasattr(matrix, "tocoo"):
            return _from_sparse(matrix.tocoo(), counts, most)
        matrix = _read_table(matrix, "matrix", "faces", empty=0)
        totals = matrix.sum(-1, dtype=float)
        faults = [*nonnegative("matrix", matrix, whole=True, rank=2), too_long(totals, most)]
        counts = _checked_counts(counts, matrix.shape[:-1], *faults)
        n_faces = check_size("the number of faces", matrix.shape[-1], most=MAX_FACES)
        if is_concrete(matrix):
            if matrix.ndim == 2:
                unit, face = np.nonzero(matrix)
                return from_entries(unit, face, matrix[unit, face], matrix.shape, counts)
            most = int(totals.max())
        repeats, owners = cut_rows(matrix, empty=0)
        columns = namespace(matrix).broadcast_to(np.arange(n_faces), matrix.shape)
        faces, _ = cut_rows(columns, empty=0)
        return from_slots(faces, repeats, owners, counts, n_faces, most)


def _read_table(values: Any, name: str, columns: str, empty: int) -> Any:
    """A plain array, with `empty` in each masked cell."""
    if isinstance(values, list | tuple) and np.ma.MaskedArray in set(map(type, values)):
        values = np.ma.stack(values)
    if isinstance(values, np.ma.MaskedArray):  # `filled` would wrap -1 in an unsigned type
        values = np.where(np.ma.getmaskarray(values), np.int8(empty), values.data)
    whole = isinstance(values, np.ndarray) and values.dtype.kind == "i"  # spare it a large copy
    table = np.asarray(values) if whole else as_float(values, name)
    if table.ndim < 2 or 0 in table.shape:
        raise ValueError(f"{name} must be a table of units by {columns}, not shape {table.shape}")
    return table


def _fractional(values: Any) -> Any:
    return values.dtype.kind == "f" and namespace(values).floor(values) != values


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


def _from_sparse(matrix: Any, counts: Any, most: int) -> Rolls:
    if matrix.ndim != 2 or 0 in matrix.shape:
        raise ValueError(f"matrix must be a table of units by faces, not shape {matrix.shape}")
    check_size("the number of units", matrix.shape[0], most=MAX_CELLS)
    values = as_float(matrix.data, "matrix")
    for fault in nonnegative("matrix", values, whole=True):
        quoted = np.zeros(matrix.shape[0])  # so that the error names a row, not an entry
        quoted[matrix.row[fault.found]] = values[fault.found]
        raise_first([fault._replace(found=quoted != 0, values=quoted)])
    counts = _checked_counts(counts, matrix.shape[:1])
    return from_entries(matrix.row, matrix.col, values, matrix.shape, counts, most)
