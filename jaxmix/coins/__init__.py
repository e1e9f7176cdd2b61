"""Mixtures of biased coins, each tossed a few times."""

from jaxmix.coins.data import Histogram
from jaxmix.coins.distribution import fit_distribution
from jaxmix.coins.each_coin import CoinEstimates, empirical_bayes
from jaxmix.coins.expectations import Bounds, bounds, cdf_band
from jaxmix.coins.histograms import from_counts, histogram
from jaxmix.coins.mixture import Mixture
from jaxmix.coins.moment_map import moments
from jaxmix.coins.pearson import goodness_of_fit
from jaxmix.coins.spikes import fit
from jaxmix.coins.strata import aperture_test

__all__ = [
    "Bounds",
    "CoinEstimates",
    "Histogram",
    "Mixture",
    "aperture_test",
    "bounds",
    "cdf_band",
    "empirical_bayes",
    "fit",
    "fit_distribution",
    "from_counts",
    "goodness_of_fit",
    "histogram",
    "moments",
]
