"""How the population moves with the number of tosses, while it keeps its shape.

A coin of n tosses has the log odds of a coin from one shared population, plus a shift s(n). The
shift comes from a quasi-likelihood regression of the rates on log n, which assumes no shape.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.coins.cells import Cells, floored_log
from jaxmix.numerics.chi_square import rough_quantile
from jaxmix.numerics.definite import factor

_N_WAVES = 4
_PRIOR_SD = np.array([30.0, 4.0, *[1.0] * _N_WAVES])  # log odds: the level, the trend, each wave
_LEVEL = 0.02  # over √m, since a false drift spoils more where the prior is known better
_STEPS = 10
_WIDEST = 20.0  # a variance in log odds, past which nearly every coin is sure


def shifted(biases: Array, shifts: Array) -> Array:
    """Add `shifts` to the log odds."""
    growth = jnp.expm1(shifts)
    return jnp.minimum(biases * (1 + growth) / (1 + biases * growth), 1.0)


def _basis(tosses: Array, span: Array) -> Array:
    """A constant, a trend and cosines in log n, on a new first axis; level beyond `span`."""
    place = ((floored_log(tosses) - span[0]) / (span[1] - span[0] + 1e-9)).clip(0, 1)
    waves = [jnp.ones_like(place), jnp.cos(jnp.pi * place)]
    for _ in range(_N_WAVES - 1):
        waves.append(2 * waves[1] * waves[-1] - waves[-2])
    return jnp.stack([waves[0], place - 0.5, *waves[1:]])


def _correlation(means: Array, spread: Array) -> Array:
    """Of two tosses of one coin, where log odds have about the variance `spread`."""
    return 1 - 1 / (1 + spread * means * (1 - means))


def _credible(scores: Array, variances: Array, m: Array) -> Array:
    """The share of each standardised coefficient to keep: none within noise, and then most."""
    squares = scores**2 / jnp.maximum(variances, 1)
    noises = rough_quantile(1 - _LEVEL / jnp.sqrt(m.clip(1)), jnp.array([1.0, _N_WAVES]))
    trend, waves = (
        1 - (noise / jnp.maximum(x, noise)) ** 2
        for x, noise in zip((squares[1], squares[2:].sum()), noises, strict=True)
    )
    # Once the prior is known to move, its curve needs only the usual shrinkage of James and Stein.
    waves = jnp.maximum(waves, trend * (1 - _N_WAVES / jnp.maximum(squares[2:].sum(), _N_WAVES)))
    return jnp.stack([1.0, jnp.maximum(trend, waves), *[waves] * _N_WAVES])


class Drift(NamedTuple):
    coefficients: Array
    """Of the log odds of the mean bias. All but the first are 0 where nothing moves."""
    spread: Array
    span: Array
    """The least and the most log n."""
    centre: Array
    """The mean over coins of what `shifts` gives before this is taken off."""

    @classmethod
    def none(cls) -> "Drift":
        return cls(jnp.zeros(len(_PRIOR_SD)), jnp.zeros(()), jnp.zeros(2), jnp.zeros(()))

    @classmethod
    def of(cls, cells: Cells, m: Array) -> "Drift":
        tosses = jnp.maximum(cells.heads + cells.tails, 1)
        counts, rates = m * cells.shares * (cells.heads + cells.tails > 0), cells.heads / tosses
        ends = jnp.where(counts > 0, tosses, jnp.inf).min(), jnp.where(counts > 0, tosses, 1).max()
        span = floored_log(jnp.stack(ends))
        basis, units = _basis(tosses, span), counts.sum()

        def step(
            state: tuple[Array, Array], _: None
        ) -> tuple[tuple[Array, Array], tuple[Array, ...]]:
            coefficients, spread = state
            means = jax.nn.sigmoid((coefficients @ basis).clip(-30, 30))
            most, correlation = means * (1 - means), _correlation(means, spread)
            worth = 1 / (correlation + (1 - correlation) / tosses)  # in independent tosses
            information = (basis * (counts * worth * most)[None]) @ basis.T
            lower, inverse = factor(information + np.diag(_PRIOR_SD**-2.0))
            pulls = worth * (rates - means)
            move = (inverse @ (basis @ (counts * pulls) - coefficients / _PRIOR_SD**2)) @ inverse

            # The spread is the one that predicts the residuals, plus its own standard error.
            # A coin's residual is small in so far as that coin has set the curve.
            free = (1 - worth * most * jnp.sum((inverse @ basis) ** 2, axis=0)).clip(1e-3)
            growth = worth * most * (1 - correlation) ** 2 * (1 - 1 / tosses)
            excess, precision = pulls**2 / (worth * most * free) - 1, counts @ growth**2 + 1e-100
            change = (counts * growth) @ excess / precision
            spread += change + jnp.sqrt(2 / precision).clip(max=0.5)
            spread = spread.clip(state[1] / 30, _WIDEST)
            coefficients += move / jnp.maximum(jnp.abs(move).max() / 2, 1)
            scatter = (basis * (counts * (pulls / free) ** 2)[None]) @ basis.T
            return (coefficients, spread), (lower, inverse, scatter)

        rate = (counts @ rates + 1e-9) / (units + 2e-9)
        start = jnp.zeros(len(basis)).at[0].set(jnp.log(rate / (1 - rate))), jnp.ones(())
        (coefficients, spread), steps = jax.lax.scan(step, start, length=_STEPS)
        lower, inverse, scatter = (x[-1] for x in steps)
        # A few wild coins can feign a trend, so each score must also beat its own scatter.
        scores = coefficients @ lower
        kept = _credible(scores, jnp.diag(inverse @ scatter @ inverse.T), units)
        drift = cls(jnp.nan_to_num((scores * kept) @ inverse), spread, span, jnp.zeros(()))
        return drift._replace(centre=counts @ drift._log_odds(drift._means(basis)) / units)

    @property
    def moves(self) -> Array:
        return jnp.any(self.coefficients[1:] != 0)

    def _means(self, basis: Array) -> Array:
        return jax.nn.sigmoid(jnp.tensordot(self.coefficients, basis, 1).clip(-30, 30))

    def _log_odds(self, means: Array) -> Array:
        """A wide population must move further than its mean does."""
        return floored_log(means / (1 - means)) + self.spread * means

    def shifts(self, tosses: Array) -> Array:
        moved = self._log_odds(self._means(_basis(tosses, self.span))) - self.centre
        return jnp.where(self.moves, moved, 0.0)

    def undone(self, cells: Cells) -> Cells:
        """Records that say of the shared population what these say of their own.

        Their likelihood has the same slope at the coin's likely bias, and on average the same bend.
        """
        tosses = cells.heads + cells.tails
        means = self._means(_basis(tosses, self.span))
        size = 1 / jnp.maximum(_correlation(means, self.spread), 1e-15) - 1
        likely = (cells.heads + size * means) / (tosses + size)
        shifts = self.shifts(tosses)
        per_head = 1 + likely * jnp.expm1(-shifts)
        return cells._replace(
            heads=cells.heads * per_head, tails=cells.tails * per_head * jnp.exp(shifts)
        )
