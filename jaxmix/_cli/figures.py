"""The file that `--plot` writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from jaxmix._cli.terminal import busy
from jaxmix._core.files import replacing


@contextmanager
def panels(path: Path, count: int = 1, height: float = 4.2) -> Iterator[Any]:
    """Yield axes side by side, and then save their figure. No window or display is needed."""
    with busy("Drawing"):
        from matplotlib.figure import Figure  # slow to import

        figure = Figure(figsize=(2 + 4.8 * count, height), layout="constrained")
        yield figure.subplots(1, count)
        with replacing(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)
