"""Mixtures of biased coins, each tossed a few times."""

from jaxmix.coins.data import Histogram
from jaxmix.coins.histograms import from_counts, histogram
from jaxmix.coins.mixture import Mixture

__all__ = ["Histogram", "Mixture", "from_counts", "histogram"]
