"""Learn mixtures when each individual is seen only a few times."""

import importlib
from typing import Any

# Each name is imported on first use, so start-up is quick. `__init__.pyi` lists them for editors.
_PACKAGES = ["coins", "dice", "gaussians", "numerics", "plot"]
_HOMES = {
    "Bootstrap": "_inference.bootstrap",
    "Fit": "_core.results",
    "SampleComplexity": "_inference.crossing",
    "Selection": "_inference.select_k",
    "Simulation": "_inference.simulate",
    "Status": "_core.results",
    "bootstrap": "_inference.bootstrap",
    "load": "_saving",
    "sample_complexity": "_inference.sample_complexity",
    "save": "_saving",
    "select_k": "_inference.select_k",
    "simulate": "_inference.simulate",
    "study": "_inference.study.interface",
}
__all__ = sorted([*_PACKAGES, *_HOMES])


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'jaxmix' has no attribute {name!r}")
    module = importlib.import_module(f"jaxmix.{_HOMES.get(name, name)}")
    return getattr(module, name) if name in _HOMES else module


def __dir__() -> list[str]:
    return __all__
