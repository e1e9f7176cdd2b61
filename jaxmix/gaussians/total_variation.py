"""The total variation between two Gaussians, as one integral on a line in any dimension.

min(p, q) = √(pq) exp(-|log p/q| / 2), and the Fourier transform of exp(-|t|/2) is 1/(¼ + ω²). So

    1 - ∫ min(p, q) = (1/π) ∫₀^∞ (1 - Re M(½ + iω)) / (¼ + ω²) dω,    M(s) = ∫ p^s q^(1-s),

and M has a closed form for Gaussians.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxmix.numerics.definite import eigh, factor, product

# The midpoint rule in u, where ω = ½ sinh u. The integrand is at most 4 / (π cosh u).
_NODES = (np.arange(256) + 0.5) * 14 / 256
_WEIGHTS = 1 / np.cosh(_NODES) / np.sum(1 / np.cosh(_NODES))
_S = 0.5 + 0.5j * np.sinh(_NODES)[:, None]


def total_variation(
    mean_p: Array, covariance_p: Array, mean_q: Array, covariance_q: Array
) -> Array:
    """½ ∫ |p - q|, to within 1e-3."""
    # In the right coordinates q is standard, and p has independent ones: N(shift, ratio).
    whitening = factor(covariance_q)[1]
    ratio, axes = eigh(product(product(whitening, covariance_p), whitening.T))
    shift = product((mean_p - mean_q)[None], product(whitening.T, axes))

    ratio = jnp.maximum(ratio, 1e-30)[None]
    blend = _S + (1 - _S) * ratio
    log_m = (1 - _S) * jnp.log(ratio) - jnp.log(blend) - _S * (1 - _S) * shift**2 / blend
    return jnp.clip(_WEIGHTS @ (1 - jnp.exp(log_m.sum(1) / 2).real), 0.0, 1.0)
