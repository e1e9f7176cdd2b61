"""Figures. Each function draws on the Matplotlib axis `ax`, or on a new one, and returns it."""

from jaxmix.plot._coins import biases, counts
from jaxmix.plot._curves import sample_complexity, study
from jaxmix.plot._dice import items
from jaxmix.plot._gaussians import components
from jaxmix.plot._resamples import bootstrap

__all__ = ["biases", "bootstrap", "components", "counts", "items", "sample_complexity", "study"]
