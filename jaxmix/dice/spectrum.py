"""The directions in which the dice differ, and whether held-out units bear them out."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.data import Rolls
from jaxmix.dice.pairs import Pairs, influence
from jaxmix.numerics.eigenvectors import Eigenpairs, arbitrary, top_eigenpairs
from jaxmix.numerics.sparse import each

# A relative residual for a test or a start. At 0.05, the search can stop at the second eigenvector.
ROUGH = 0.01
_ROUGH_STEPS = 40
_FOLDS = 5
_THRESHOLD = 4.3  # standard errors, well past the 3.5 that one die passes 1% of the time
_FURTHER = 2.5
_MOST_FROM_ONE_UNIT = 4.0


class Spectrum(NamedTuple):
    """M - rrᵀ ≈ Σ v vᵀ over the `directions`. Each other field has an entry for each of them."""

    pairs: Pairs
    directions: Array
    scores: Array
    """A number y for each face, with r·y = 0 and v·y = 1 for its own direction, else 0."""
    signal: Array
    """The correlation between the scores of two rolls of one unit, less what noise adds."""
    evidence: Array
    """That correlation on held-out units, in standard errors."""
    converged: Array

    @property
    def rank(self) -> Array:
        """How many directions are more than noise. Once one is, the others need less evidence."""
        places = jnp.where(self.evidence > _FURTHER, jnp.arange(len(self.evidence)) + 1, 0)
        return jnp.where(_significant(self.evidence).any(), places.max(), 0)


def _significant(evidence: Array) -> Array:
    return evidence > math.sqrt(_THRESHOLD**2 + 2 * math.log(len(evidence)))


def noise_nats(data: Rolls, found: Spectrum, directions: Any) -> Array:
    """A gain in log-likelihood that so many `directions` of noise seldom reach.

    The top eigenvector of noise is worth about a nat a face. The margin, which matters for few
    faces, holds false splits of one die under 1% in random worlds. Copies multiply any gain.
    """
    free = directions * jnp.sum(found.pairs.mean > 0)
    nats: Array = (free + jnp.sqrt(free) + 1.5) * data.m / data.independent.sum()
    return nats


def face_scale(pairs: Pairs) -> Array:
    """S = (r + 1/n)^-½. Without the 1/n, the eigenvectors would sit on a few rare faces."""
    return (pairs.mean + 1 / jnp.maximum(jnp.sum(pairs.mean > 0), 1)) ** -0.5


def _eigenpairs(pairs: Pairs, start: Array, tolerance: Any, max_steps: Any) -> Eigenpairs:
    """The top of S (M - rrᵀ) S."""
    scale = face_scale(pairs)[None]
    start = jnp.where(pairs.mean[None] > 0, start, 0.0)
    return top_eigenpairs(
        lambda x: scale * pairs.covariance_times(scale * x), start, tolerance, max_steps
    )


def widest_direction(pairs: Pairs, start: Array, n_steps: int) -> Array:
    """Roughly, the top v in M - rrᵀ ≈ Σ v vᵀ, by powers shifted to favour positive terms."""
    scale = face_scale(pairs)

    def step(_: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        x = state[0] * jax.lax.rsqrt(state[0] @ state[0] + 1e-300)
        image = scale * pairs.covariance_times((scale * x)[None])[0]
        size = jnp.sqrt(image @ image) + 1e-100
        return image + size * x / 2, size

    x, size = jax.lax.fori_loop(0, n_steps, step, (scale * start, jnp.zeros(())))
    v: Array = x * jnp.sqrt(size / (x @ x + 1e-300)) / scale
    return v


def _held_out_share(data: Rolls, fold: Array) -> Array:
    """The share of each row that is in `fold`. A unit's bootstrap copies all go with it.

    A row of many units is shared out with the variance that drawing them one by one would have.
    """
    own_fold = ((arbitrary(data.n_rows) + 0.5) * _FOLDS).astype(jnp.uint8)
    spread = jax.lax.rsqrt(jnp.maximum(data.independent, 1.0))
    return 1 / _FOLDS + ((own_fold == fold.astype(jnp.uint8)) - 1 / _FOLDS) * spread


def _agreement(data: Rolls, share: Array, scores: Array) -> Array:
    """Sums over held-out units of how far the standardised `scores` of their rolls agree."""
    rolls = data.apertures
    scale = jax.lax.rsqrt(2 * jnp.maximum(rolls * (rolls - 1), 1.0))
    share = jnp.where((rolls > 1) & (data.counts > 0), share, 0.0)
    influences = influence(data)
    units, weights = share * data.independent, share * influences
    variance = jnp.maximum(rolls, 1.0) * (1 + rolls / influences.sum())  # the mean errs too
    # Clipping lowers the mean, which many units would notice, so the bound grows with them.
    most = jnp.maximum(_MOST_FROM_ONE_UNIT, jnp.sqrt(data.independent.sum()) / 10)

    def sums(y: Array) -> Array:
        squares = data.matrix.row_sums(lambda e: e.values * e.of_column(y) ** 2)
        total = data.matrix.times(y[None])[0]
        products = total**2 - squares
        # With one die, this has mean 0 and variance 1. Rare faces give it a long tail.
        t = jnp.clip(products * scale, -most, most)
        correlation = weights @ (products * scale * scale * 2)
        # By Bernstein's inequality, one die gives such a total with chance below 2 exp(-surprise).
        surprise = total**2 / (2 * (variance + jnp.abs(y).max() * jnp.abs(total) / 3))
        odds = (share > 0.5) @ jnp.exp(jnp.minimum(surprise, 600.0)) / (2 * data.independent.sum())
        return jnp.stack([units @ t, units @ t**2, units.sum(), correlation, weights.sum(), odds])

    return each(sums, scores).T


def _evidence(sums: Array) -> Array:
    """That of all the units together; or of the few whose many rolls are proof by themselves."""
    together = sums[0] / jnp.sqrt(jnp.maximum(jnp.minimum(sums[1], sums[2]), 1.0))
    alone = jnp.sqrt(2 * jnp.log(jnp.maximum(sums[5], 1.0)))
    return jnp.where(alone > _THRESHOLD, jnp.maximum(together, alone), together)


def spectrum(
    data: Rolls, d: int, tolerance: Any = ROUGH, max_steps: Any = _ROUGH_STEPS
) -> Spectrum:
    """The d leading directions of the data.

    Noise alone gives positive eigenvalues, so scores are also learnt without one fold of the units
    and tried on that fold. Further folds are held out only while the evidence is short.
    """
    weights = influence(data)
    pairs, start = Pairs.of(data, weights), arbitrary(d, data.n_faces)

    def hold_out(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        fold, sums, _ = state
        share = _held_out_share(data, fold)
        rest = Pairs.of(data, weights * (1 - share))
        vectors = _eigenpairs(rest, start, ROUGH, _ROUGH_STEPS).vectors
        scores = pairs.standardised(face_scale(rest)[None] * vectors)
        return fold + 1, sums + _agreement(data, share, scores), vectors

    def in_doubt(state: tuple[Array, Array, Array]) -> Array:
        fold, sums, _ = state
        return (fold < _FOLDS) & ~_significant(_evidence(sums)).any() & (pairs.mean.sum() > 0)

    _, sums, vectors = jax.lax.while_loop(
        in_doubt, hold_out, (jnp.zeros((), int), jnp.zeros((6, d)), start)
    )
    # The first start stands in for any vector that the fold could not give.
    given = jnp.sum(vectors**2, axis=1, keepdims=True) > 0.5
    top = _eigenpairs(pairs, jnp.where(given, vectors, start), tolerance, max_steps)

    scale = face_scale(pairs)[None]
    whiten = jnp.where(top.values > 1e-10, top.values**-0.5, 0.0)[:, None]
    scores = whiten * scale * top.vectors
    scores -= (scores @ pairs.mean)[:, None]
    fitted = jnp.where(top.values > 1e-10, 1 / (scores**2 @ pairs.mean), 0.0)
    # Noise raises the fitted correlation by as much as it lowers the held-out one.
    held_out = jnp.clip(sums[3] / jnp.maximum(sums[4], 1e-300), 0.0, fitted)
    evidence = jnp.where(fitted > 0, _evidence(sums), 0.0)
    directions = whiten * top.images / scale
    return Spectrum(pairs, directions, scores, (fitted + held_out) / 2, evidence, top.converged)
