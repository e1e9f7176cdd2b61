"""Spare faces, so that logs with about as many items share the compilation of a fit."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from jaxmix._core.entry import check_data
from jaxmix._core.results import Fit
from jaxmix._core.sizing import bucket
from jaxmix.dice.data import Rolls
from jaxmix.dice.likelihood import check_faces
from jaxmix.dice.mixture import Mixture
from jaxmix.numerics.precision import tracing

M = TypeVar("M")

_BY_FACE = ("probabilities", "ends", "mean", "direction")


def widened(estimator: Callable[..., Fit[M]]) -> Callable[..., Fit[M]]:
    """On a direct call, round the faces up with ones of probability 0, and cut those off after."""

    @functools.wraps(estimator)
    def call(data: Rolls, *args: Any, **options: Any) -> Fit[M]:
        check_data(data)
        if not isinstance(data, Rolls):
            raise ValueError(f"data must be dice data, not a {type(data).__name__}")
        n = data.n_faces
        if isinstance(init := options.get("init"), Mixture):
            check_faces(init.n_faces, data)
        if tracing() or data.batch_shape or init is not None:
            return estimator(data, *args, **options)

        def cut(fields: dict[str, Any]) -> dict[str, Any]:
            return {name: x[..., :n] if name in _BY_FACE else x for name, x in fields.items()}

        wide = data.replace(n_faces=bucket(n), real_faces=np.array(n))
        fit: Any = estimator(wide, *args, **options)
        mixture = fit.mixture.replace(**cut(vars(fit.mixture)))
        narrow: Fit[M] = fit.replace(mixture=mixture, diagnostics=cut(fit.diagnostics))
        return narrow

    return call
