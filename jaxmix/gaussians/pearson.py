"""Two Gaussians on a line, from six moments: Pearson's nonic and his sixth-moment test.

Data are standardised, and their moments are the Hermite moments E[He_n(y)]. For n = 3, 4, 5 these
are the cumulants κ_n, and for a single Gaussian they are 0.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.numerics.polynomials import roots

ORDER = 6
_ROUNDING = 1e-22


class Line(NamedTuple):
    """Two Gaussians on a line, on the first axis of each field."""

    weights: Array
    means: Array
    variances: Array


def hermite(mean: Array, variance: Array | float = 0.0, order: int = ORDER) -> list[Array]:
    """E[He_n(y)] for a normal y, for n up to `order`. With variance 0, the polynomials He_n."""
    values = [jnp.ones_like(mean), mean]
    for n in range(1, order):
        values.append(mean * values[n] + n * (variance - 1) * values[n - 1])
    return values[: order + 1]


def hermite_sums(y: Array, counts: Array) -> Array:
    """Σ count × He_n(y) over the last axis of y, for n = 0..6 on a new last axis."""
    return jnp.stack([values @ counts for values in hermite(y)], axis=-1)


def _line(gap: Array, spread: Array, lean: Array) -> Line:
    """The standardised mixture with μ₁ - μ₂ = gap, σ₁² - σ₂² = spread and w₂ - w₁ = lean."""
    weights = jnp.stack([1 - lean, 1 + lean]) / 2
    shares = jnp.stack([weights[1], -weights[0]])
    within = 1 - weights[0] * weights[1] * gap**2
    return Line(weights, shares * gap[None], within[None] + shares * spread[None])


def _from_root(p: Array, g: Array, k3: Array) -> Line:
    """The mixture with μ₁μ₂ = p and (σ₁² - σ₂²) / (μ₁ - μ₂) = g. The sum of its means is s."""
    s = -k3 / p - 3 * g
    a = jnp.sqrt(s**2 - 4 * p)
    return _line(a, g * a, s / a)


def _unequal(k3: Array, k4: Array, k5: Array) -> Line:
    """One candidate for each root p of the nonic CB² - 6N².

    Noise can push two real roots off the axis, so every root's real part gets a hearing.
    """
    c = jnp.array([2, 0, k4, k3**2])
    b = jnp.array([2, 0, 3 * k4, 4 * k3**2])
    n = jnp.array([2 * k3, -k5, -3 * k3 * k4, -2 * k3**3])
    nonic = _multiply(c, _multiply(b, b)) - 6 * jnp.pad(_multiply(n, n), (3, 0))
    p = roots((nonic / 8).astype(complex)).real
    return _from_root(p, jnp.polyval(n, p) / (p * jnp.polyval(b, p)), k3)


def _multiply(a: Array, b: Array) -> Array:
    """The product of two polynomials."""
    terms = [jnp.pad(a[i] * b, (i, len(a) - 1 - i)) for i in range(len(a))]
    return sum(terms[1:], terms[0])


def _equal_variances(k3: Array, k4: Array) -> Line:
    """g = 0, and p is the one negative root of C = 2p³ + κ₄p + κ₃², by Cardano's formula."""
    radical = jnp.sqrt((k3**4 / 16 + (k4 / 6) ** 3).astype(complex))
    cube_root = (k3**2 / 4 + radical) ** (1 / 3)
    p = (k4 / (6 * cube_root) - cube_root).real[None]
    return _from_root(p, jnp.zeros(1), k3)


def _equal_means(k4: Array, k6: Array) -> Line:
    """All odd cumulants vanish, and with them the nonic; the variances solve a quadratic."""
    s = (k6 / (5 * k4))[None]
    spread = jnp.sqrt(s**2 + 4 * k4 / 3)
    return _line(jnp.zeros(1), spread, s / spread)


def pearson(moments: Array, *, tied: bool = False) -> Line:
    """The candidate whose moments are nearest to these Hermite moments, of orders 0 to 6.

    Real roots of the nonic match five moments, so the sixth chooses among them. If one Gaussian is
    nearest, the second weight is 0.
    """
    k3, k4, k5, sixth = moments[3:]
    one = jnp.ones(1)
    lines = [_line(0 * one, 0 * one, -one), _equal_variances(k3, k4)]
    if not tied:
        lines += [_equal_means(k4, sixth - 10 * k3**2), _unequal(k3, k4, k5)]
    candidates: Line = jax.tree.map(lambda *xs: jnp.concatenate(xs, axis=1), *lines)

    # He_n has variance n! under a Gaussian.
    implied = hermite(candidates.means, candidates.variances)
    misfit = sum(
        ((candidates.weights * implied[n]).sum(0) - moments[n]) ** 2 / math.factorial(n)
        for n in range(3, ORDER + 1)
    )
    admissible = jnp.all((candidates.weights > 0) & (candidates.variances > -1e-9), axis=0)
    single = np.arange(len(admissible)) == 0
    best = jnp.argmin(jnp.where(single, misfit - _ROUNDING, jnp.where(admissible, misfit, jnp.inf)))
    return Line(*(field[:, best] for field in candidates))
