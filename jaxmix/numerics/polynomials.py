"""Roots of polynomials without `eig`, which a GPU solves one matrix at a time."""

import jax
import jax.numpy as jnp
from jax import Array

_MAX_STEPS = 80


def _horner(coefficients: Array, x: Array) -> tuple[list[Array], Array, Array]:
    """The partial sums that end in p(x), then p'(x) and p''(x)."""
    sums, slope, bend = [coefficients[0] + 0 * x], 0 * x, 0 * x
    for coefficient in coefficients[1:]:
        slope, bend = slope * x + sums[-1], bend * x + 2 * slope
        sums.append(sums[-1] * x + coefficient)
    return sums, slope, bend


def _larger_denominator(slope: Array, discriminant: Array) -> Array:
    """slope ± √discriminant, with the sign that avoids cancellation."""
    real = not jnp.iscomplexobj(discriminant)
    root = jnp.sqrt(jnp.maximum(discriminant, 0.0) if real else discriminant)
    total = jnp.where(jnp.real(slope * jnp.conj(root)) < 0, slope - root, slope + root)
    return jnp.where(total == 0, 1.0, total)


def _laguerre(coefficients: Array, degree: Array) -> Array:
    """A root near 0. Convergence is cubic, and certain where all roots are real."""

    def step(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, x, _ = state
        sums, slope, bend = _horner(coefficients, x)
        discriminant = (degree - 1) * ((degree - 1) * slope * slope - degree * sums[-1] * bend)
        move = degree * sums[-1] / _larger_denominator(slope, discriminant)
        # A short step now and then breaks the rare cycles in the complex plane.
        return count + 1, x - jnp.where(count % 10 == 9, 0.6, 1.0) * move, move

    def moving(state: tuple[Array, Array, Array]) -> Array:
        count, x, move = state
        # The error after a move is about its cube.
        return (count < _MAX_STEPS) & jnp.any(jnp.abs(move) > 1e-7 * jnp.abs(x) + 1e-14)

    origin = jnp.zeros_like(coefficients[0])
    return jax.lax.while_loop(moving, step, (jnp.zeros((), int), origin, origin + 1))[1]


def roots(coefficients: Array) -> Array:
    """The roots of Σ coefficients[i] x^(degree - i), in no order, by Laguerre's method.

    Further axes hold separate polynomials, whose first coefficients must be 1. Real coefficients
    promise real roots; pass complex ones to get complex roots.
    """
    degree = len(coefficients) - 1
    if degree == 1:
        return -coefficients[1:]

    def deflate(remaining: Array, degree: Array) -> tuple[Array, Array]:
        root = _laguerre(remaining, degree)
        return jnp.stack([jnp.zeros_like(root), *_horner(remaining, root)[0][:-1]]), root

    found = coefficients[:0]
    if degree > 2:
        coefficients, found = jax.lax.scan(deflate, coefficients, jnp.arange(degree, 2.0, -1))
    b, c = coefficients[-2:]
    near = -2 * c / _larger_denominator(b, b * b - 4 * c)
    return jnp.concatenate([found, jnp.stack([near, -b - near])])
