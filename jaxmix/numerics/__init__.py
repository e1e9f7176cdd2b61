"""Numerical routines that know nothing of mixtures."""
