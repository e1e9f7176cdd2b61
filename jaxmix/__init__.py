"""Learn mixtures when each individual is seen only a few times."""

from jaxmix import coins, dice, gaussians, numerics
from jaxmix._core.results import Fit, Status
from jaxmix._inference.bootstrap import Bootstrap, bootstrap
from jaxmix._inference.sample_complexity import SampleComplexity, sample_complexity
from jaxmix._inference.select_k import Selection, select_k
from jaxmix._inference.simulate import Simulation, simulate
from jaxmix._inference.study.interface import load, study

__all__ = [
    "Bootstrap",
    "Fit",
    "SampleComplexity",
    "Selection",
    "Simulation",
    "Status",
    "bootstrap",
    "coins",
    "dice",
    "gaussians",
    "load",
    "numerics",
    "sample_complexity",
    "select_k",
    "simulate",
    "study",
]
