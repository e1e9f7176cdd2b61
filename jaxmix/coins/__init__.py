"""Mixtures of biased coins, each tossed a few times."""

from jaxmix.coins.data import Histogram
from jaxmix.coins.distribution import fit_distribution
from jaxmix.coins.histograms import from_counts, histogram
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.moment_map import moments
from jaxmix.coins.spikes import fit

__all__ = ["Histogram", "Mixture", "fit", "fit_distribution", "from_counts", "histogram", "moments"]
