"""Mixtures of two Gaussians, in any dimension and however much they overlap."""

from jaxmix.gaussians.data import Points, points
from jaxmix.gaussians.fitting import fit
from jaxmix.gaussians.mixture import Mixture

__all__ = ["Mixture", "Points", "fit", "points"]
