"""Numerical routines that know nothing of mixtures. Those listed here are public and traceable."""

from jaxmix.numerics.eigenvectors import power_iteration
from jaxmix.numerics.matrices import hankel, vandermonde
from jaxmix.numerics.simplex import simplex_least_squares

__all__ = ["hankel", "power_iteration", "simplex_least_squares", "vandermonde"]
