"""Drawing dice data: a type for each unit, then a face for each slot."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix._core.faults import check_size, nonnegative, raise_first
from jaxmix._core.mixture import Plan
from jaxmix._core.records import array, static
from jaxmix.dice.data import MAX_APERTURE, Rolls, Room, repeats_type, round_aperture
from jaxmix.dice.slots import merge_repeats
from jaxmix.numerics.precision import as_float, is_concrete

MAX_SLOTS = 250_000_000


class Rolling(Plan[Rolls]):
    """`units[i]` units are rolled `apertures[i]` times."""

    apertures: Array = array(1)
    units: Array = array(1)
    longest: int = static()
    room: Room = static()

    @classmethod
    def read(cls, m: Any, aperture: Any) -> "Rolling":
        if aperture is None:
            raise ValueError("aperture must be given for dice: a number of rolls or {rolls: share}")
        if not is_concrete(m, aperture):
            raise ValueError("m and aperture fix the shape of dice data, so cannot be traced")
        table = dict(sorted(aperture.items())) if isinstance(aperture, Mapping) else {aperture: 1}
        apertures: Any = np.array(
            [check_size("aperture", n, least=0, most=MAX_APERTURE) for n in table], float
        )
        shares = as_float(list(table.values()), "aperture")
        raise_first(nonnegative("the shares of aperture", shares))
        if not shares.sum() > 0:
            raise ValueError("aperture must give a positive share to some number of rolls")
        m = as_float(m, "m")
        for size in np.unique(m):
            check_size("m", size.item(), most=MAX_SLOTS)
        # Shares are met to the nearest unit, not at random, so that the shapes can be known.
        units: Any = np.diff(np.round(m[..., None] * np.cumsum(shares / shares.sum())), prepend=0)
        longest = round_aperture(int(apertures.max()))
        return cls(apertures, units, longest, Room.needed(apertures, units))

    def draw(self, key: Array, mixture: Any) -> Rolls:
        rows, width, strips = self.room
        check_size("the number of rolls", (strips or rows) * width, most=MAX_SLOTS)
        units = jnp.diff(jnp.round(jnp.cumsum(self.units)), prepend=0.0).astype(int)
        live = jnp.arange(rows) < units.sum()
        apertures = self.apertures.astype(int)[_run_numbers(units, rows)] * live
        type_key, roll_key = jax.random.split(key)
        types = draw_from(type_key, mixture.weights[None], jnp.zeros(rows, int))

        owners, left, fits = None, apertures, apertures.max() <= width
        if strips is not None:
            own = -(-apertures // width)
            owners = _run_numbers(own, strips)
            earlier = jnp.arange(strips) - (jnp.cumsum(own) - own)[owners]
            left, types = apertures[owners] - earlier * width, types[owners]
            fits = own.sum() <= strips
        # Strips come first in the draw, so that padding changes no unit's rolls.
        slots = mixture.roll(roll_key, jnp.broadcast_to(types[:, None], (len(types), width))).T
        slots = jnp.where(jnp.arange(width)[:, None] < left[None], slots, -1)
        faces, repeats = merge_repeats(slots, owners)
        if owners is not None:
            owners = jnp.where(left > 0, owners, 0)  # an empty strip must survive `trimmed`

        valid = fits & (units.sum() <= rows) & ~jnp.isnan(mixture.weights.sum())
        return Rolls(
            jnp.where(valid, live * 1.0, jnp.nan),
            faces.astype(jnp.int32),
            repeats.astype(repeats_type(self.longest)),
            owners,
            None,
            None,
            mixture.n_faces,
            self.longest,
            self.room,
        )

    def trimmed(self, data: Rolls) -> Rolls:
        return data.first(int(np.round(self.units.sum(-1).max())))


def _run_numbers(lengths: Array, size: int) -> Array:
    """Each i, `lengths[i]` times. With one run, XLA would fold `jnp.repeat` for many seconds."""
    ends = jnp.zeros(size, jnp.int32).at[jnp.cumsum(lengths)].add(1, mode="drop")
    return jnp.minimum(jnp.cumsum(ends, dtype=jnp.int32), len(lengths) - 1)


def draw_from(key: Array, dice: Array, which: Array) -> Array:
    """One roll of die `which`, for each element: a search of all the distribution functions."""
    k, n = dice.shape
    cumulative = jnp.cumsum(dice, axis=1)
    ladder = (cumulative / cumulative[:, -1:] + jnp.arange(k)[:, None]).ravel()
    rung = jnp.searchsorted(ladder, which + jax.random.uniform(key, which.shape), side="right")
    return (rung - which * n).clip(0, n - 1).astype(jnp.int32)
