"""From 2k moments to the k spikes that have them (Gauss quadrature), in lanes."""

import jax.numpy as jnp
from jax import Array

from jaxmix.numerics.polynomials import roots


def recurrence(moments: Array) -> tuple[Array, Array]:
    """Chebyshev's algorithm: the α and β of P_{j+1} = (x - α_j) P_j - β_j P_{j-1}.

    The P_j are orthogonal under the moments. This solves the Hankel system G λ = 0 in O(k²), since
    λ lists the coefficients of P_k. The moments belong to k spikes if and only if every β > 0.
    """
    earlier, current = jnp.zeros_like(moments), moments  # E[P_j x^(j + i)] for i = 0, 1, ...
    ratio, norm = jnp.zeros_like(moments[0]), jnp.ones_like(moments[0])
    alphas, betas = [], []
    for _ in range(len(moments) // 2):
        alpha, beta = current[1] / current[0] - ratio, current[0] / norm
        ratio, norm = ratio + alpha, current[0]
        following = (
            current[2:] - alpha[None] * current[1:-1] - beta[None] * earlier[2 : len(current)]
        )
        earlier, current = current, following
        alphas.append(alpha)
        betas.append(beta)
    return jnp.stack(alphas), jnp.stack(betas)


def orthogonal_polynomial(alphas: Array, betas: Array) -> Array:
    """The coefficients of P_k, highest power first."""
    zero = jnp.zeros_like(alphas[:1])
    earlier, current = alphas[:0], zero + 1
    for alpha, beta in zip(alphas[:, None], betas[:, None], strict=True):
        lower = alpha * current + beta * jnp.concatenate([zero, earlier])
        earlier, current = (
            current,
            jnp.concatenate([current, zero]) - jnp.concatenate([zero, lower]),
        )
    return current


def gauss_quadrature(alphas: Array, betas: Array) -> tuple[Array, Array]:
    """Weights and nodes for positive β: the roots of P_k, weighted by 1 / Σ_j P_j² / E[P_j²]."""
    nodes = roots(orthogonal_polynomial(alphas, betas))
    earlier, current = jnp.zeros_like(nodes), jnp.ones_like(nodes)
    norm, squares = betas[:1], 1 / betas[:1] * current
    for j in range(len(alphas) - 1):
        earlier, current = current, (nodes - alphas[j, None]) * current - betas[j, None] * earlier
        norm = norm * betas[j + 1, None]
        squares = squares + current * current / norm
    return 1 / squares, nodes
