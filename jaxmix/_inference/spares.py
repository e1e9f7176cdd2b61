"""A spare component could be anywhere, so it counts towards both tails of an interval."""

from typing import Any

import jax
import numpy as np

from jaxmix._core.mixture import BaseMixture
from jaxmix._inference.replicates import Statistic, summary
from jaxmix.numerics.precision import namespace

_FAR = 1e100  # stands for infinity, yet vanishes when multiplied by a weight of 0


def _with_spares_at(mixture: Any, side: int) -> Any:
    """Move each spare component to the lower (0) or upper (1) limit of its parameters."""
    xp, changes = namespace(mixture), {}
    for field in mixture.fields():
        value = getattr(mixture, field.name)
        if isinstance(value, BaseMixture):
            changes[field.name] = _with_spares_at(value, side)
        elif "weights" in vars(mixture) and field.name != "weights":
            spare = xp.expand_dims(
                mixture.weights == 0, tuple(range(mixture.weights.ndim, value.ndim))
            )
            changes[field.name] = xp.where(
                spare, np.clip(field.metadata["limits"][side], -_FAR, _FAR), value
            )
    return mixture.replace(**changes)


def extremes(mixture: Any, statistic: Statistic | None) -> tuple[Any, Any]:
    """The least and the most that the statistic takes with the spare components at their limits."""
    xp = namespace(mixture)
    if xp is np and statistic is None and mixture.weights.all():
        return mixture, mixture
    low, high = (_with_spares_at(mixture, side) for side in (0, 1))
    if statistic is None:
        return low, high
    tried = [summary(x, None, statistic) for x in (mixture, low, high)]
    return jax.tree.map(lambda *xs: xp.stack(xs).min(0), *tried), jax.tree.map(
        lambda *xs: xp.stack(xs).max(0), *tried
    )


def within_limits(end: Any) -> Any:
    """One end of an interval, with infinities restored and mixtures' parameters in range."""

    def restored(x: Any) -> Any:
        xp = namespace(x)
        return xp.where(xp.abs(x) > 1e-10 * _FAR, xp.copysign(np.inf, x), x)

    def clipped(node: Any) -> Any:
        if not isinstance(node, BaseMixture):
            return node
        return jax.tree.map(
            lambda x, low, high: x.clip(low, high), node, node.at_limit(0), node.at_limit(1)
        )

    return jax.tree.map(
        clipped, jax.tree.map(restored, end), is_leaf=lambda x: isinstance(x, BaseMixture)
    )
