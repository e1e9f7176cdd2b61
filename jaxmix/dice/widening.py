"""Spare faces, units and slots, so that logs of many sizes share the compilation of a fit."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jaxmix._core.entry import check_data
from jaxmix._core.results import Fit
from jaxmix._core.sizing import bucket
from jaxmix.dice.data import MAX_APERTURE, Rolls
from jaxmix.dice.likelihood import check_faces
from jaxmix.dice.mixture import Mixture
from jaxmix.numerics.devices import zero_padded
from jaxmix.numerics.precision import tracing
from jaxmix.numerics.sparse import MAX_WIDTH

M = TypeVar("M")

_BY_FACE = ("probabilities", "ends", "mean", "direction")
# Up to here, padding to twice the size or more costs far less time than compiling would.
_SIZES = (2**12, 2**14, 2**15, 2**16, 2**17)
_LONGEST = (MAX_WIDTH, 63, 255, MAX_APERTURE)


def _round_up(size: int, sizes: tuple[int, ...] = _SIZES) -> int:
    return next((larger for larger in sizes if larger >= size), bucket(size))


def _padded(data: Rolls) -> Rolls:
    width, strips = data.faces.shape
    wide = data.replace(n_faces=_round_up(data.n_faces), unpadded=np.array([data.n_faces, width]))
    if max(strips, data.n_rows) > _SIZES[-1]:
        return wide
    if data.owners is None and data.longest > MAX_WIDTH:  # as most data with long records have
        wide = wide.replace(owners=np.arange(strips, dtype=np.int32))
    wide = wide.replace(
        faces=zero_padded(data.faces, 0, MAX_WIDTH),
        repeats=zero_padded(data.repeats, 0, MAX_WIDTH),
        longest=_round_up(data.longest, _LONGEST),
    )
    return wide.padded_to(_round_up(data.n_rows)).with_strips(_round_up(strips))


def widened(estimator: Callable[..., Fit[M]]) -> Callable[..., Fit[M]]:
    """On a direct call, pad the data, and cut the spare faces off the fit."""

    @functools.wraps(estimator)
    def call(data: Rolls, *args: Any, **options: Any) -> Fit[M]:
        check_data(data)
        if not isinstance(data, Rolls):
            raise ValueError(f"data must be dice data, not a {type(data).__name__}")
        n = data.n_faces
        if isinstance(init := options.get("init"), Mixture):
            check_faces(init.n_faces, data)
        if tracing() or data.batch_shape or getattr(init, "batch_shape", ()):
            return estimator(data, *args, **options)
        if isinstance(init, Mixture):
            dice = zero_padded(init.probabilities, -1, _round_up(n))
            options["init"] = init.replace(probabilities=dice)

        def cut(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: x[..., :n] if name in _BY_FACE else x for name, x in fields.items()}

        wide = _padded(data)
        fit: Any = estimator(wide.replace(may_be_sets=False), *args, **options)
        if fit.diagnostics.get("sets"):
            fit = estimator(wide, *args, **options)
        mixture = fit.mixture.replace(**cut(vars(fit.mixture)))
        narrow: Fit[M] = fit.replace(mixture=mixture, diagnostics=cut(fit.diagnostics))
        return narrow

    return call
