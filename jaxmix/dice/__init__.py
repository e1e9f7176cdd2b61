"""Mixtures of dice with very many faces, each rolled a few times."""

from jaxmix.dice.data import Rolls
from jaxmix.dice.fitting import fit
from jaxmix.dice.logs import from_pairs
from jaxmix.dice.mixture import Mixture
from jaxmix.dice.prediction import Prediction
from jaxmix.dice.reduction import fit_segment
from jaxmix.dice.segment import Segment
from jaxmix.dice.tables import from_counts, rolls

__all__ = [
    "Mixture",
    "Prediction",
    "Rolls",
    "Segment",
    "fit",
    "fit_segment",
    "from_counts",
    "from_pairs",
    "rolls",
]
