"""A progress bar on standard error."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: int, shown: bool) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar, which shows the time left and vanishes at the end."""
    if not shown:
        yield lambda done: None
        return

    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        yield functools.partial(bar.advance, bar.add_task("Replicates", total=total))
