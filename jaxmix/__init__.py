"""Learn mixtures when each individual is seen only a few times."""

import lazy_loader

# The export list is `__init__.pyi`. Each name is imported on first use, so start-up is quick.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
