"""The line r + span(v) that collinear dice lie on, from their pairs of rolls (Section 3)."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxmix.dice.pairs import Pairs
from jaxmix.dice.spectrum import Spectrum
from jaxmix.numerics.eigenvectors import bucket_power_iteration
from jaxmix.numerics.sparse import Entries, Term

EPSILON = 0.01
"""The paper's ε: a bucket with less of the rolls than this is left out."""


class Line(NamedTuple):
    """v = (M - rrᵀ) y within each bucket of faces, for the `scores` y."""

    pairs: Pairs
    direction: Array
    scores: Array
    buckets: Array
    n_buckets: int
    converged: Array


def count_buckets(n_faces: int) -> int:
    """Faces in any later bucket are too rare to reach ε between them."""
    return math.ceil(math.log2(n_faces / EPSILON)) + 2


def bucket_mates(pairs: Pairs, scores: Array, buckets: Array, n_buckets: int) -> Term:
    """For each roll, the sum of the scores of its unit's other rolls in the same bucket."""
    m = pairs.matrix.shape[0]

    def cell(e: Entries) -> Array:
        return e.of_column(buckets) * m + e.row_numbers()

    sums = pairs.matrix.tally(cell, lambda e: e.values * e.of_column(scores), n_buckets * m)
    return lambda e: sums[cell(e)] - e.of_column(scores)


def global_line(found: Spectrum) -> Line:
    """One regularised eigenvector, which lets rare faces learn from common ones."""
    one_bucket = jnp.zeros(len(found.pairs.mean), int)
    return Line(found.pairs, found.directions[0], found.scores[0], one_bucket, 1, found.converged)


def bucket_line(pairs: Pairs, tolerance: Any, max_steps: Any) -> Line:
    """Steps 1 to 7: an eigenvector for each bucket of about equally likely faces."""
    r = pairs.mean  # step 1
    n_buckets = count_buckets(len(r))

    # Step 2: bucket j holds the faces with 2^-j ≤ r < 2^(1-j).
    buckets = jnp.where(r > 0, 1 - jnp.frexp(r)[1].astype(int), n_buckets).clip(0, n_buckets - 1)

    def total(x: Array) -> Array:
        return jax.ops.segment_sum(x, buckets, n_buckets)

    # Step 3: the diagonal blocks of V = M - rrᵀ.
    def blocks_times(x: Array) -> Array:
        mates = bucket_mates(pairs, x, buckets, n_buckets)
        paired = pairs.matrix.column_sums(lambda e: e.values * e.of_row(pairs.weights) * mates(e))
        return paired - r * total(r * x)[buckets]

    # Step 4, for the buckets that step 5 could keep.
    heavy = total(r) >= EPSILON
    values, vectors, images, converged = bucket_power_iteration(
        blocks_times, jnp.where(heavy[buckets], buckets, -1), n_buckets, tolerance, max_steps
    )

    # Step 5.
    kept = heavy & (values >= EPSILON**2 / (2 * total(jnp.ones_like(r))))
    scale = jnp.where(kept, values**-0.5, 0.0)  # turns λ v̂ into √λ v̂

    # Step 6. Each vector is first turned so that most of it is positive. The reference is the
    # strongest bucket, since a weak one would give the others random signs.
    turn = jnp.where(total(jnp.maximum(vectors, 0.0) ** 2) >= 0.5, 1.0, -1.0)
    positive = turn[buckets] * vectors > 0
    reference = jnp.argmax(scale * total(jnp.abs(images)))
    across = pairs.covariance_times((positive & (buckets == reference))[None] * 1.0)[0]
    e = total(jnp.where(positive, across, 0.0)).at[reference].set(1.0)

    # Step 7.
    factor = (jnp.sign(e) * turn * scale)[buckets]
    return Line(pairs, factor * images, factor * vectors, buckets, n_buckets, converged)
