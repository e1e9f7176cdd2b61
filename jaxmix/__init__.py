"""Learn mixtures when each individual is seen only a few times."""

from jaxmix import coins, dice, gaussians, numerics
from jaxmix._core.results import Fit, Status
from jaxmix._inference.bootstrap import Bootstrap, bootstrap
from jaxmix._inference.simulate import Simulation, simulate

__all__ = [
    "Bootstrap",
    "Fit",
    "Simulation",
    "Status",
    "bootstrap",
    "coins",
    "dice",
    "gaussians",
    "numerics",
    "simulate",
]
