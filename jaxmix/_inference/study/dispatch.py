"""Hand chunks to an executor, and send again those that it loses."""

import contextlib
import itertools
import logging
import time
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, Future
from queue import Empty, SimpleQueue

from jaxmix._inference.study.chunks import Chunk, Task, compute

_IN_FLIGHT = 1024  # enough for a large cluster, and a bound on the memory of waiting results
_ATTEMPTS = 3
_LEAST_WAIT = 10.0  # seconds that a chunk is expected to take, however quick the others were
_RESUMING = "With out=, finished chunks are safe, and the same call resumes the study."
_FROM_WORKER = "A worker raised this while it computed a chunk of the study."


def _on_worker(task: Task) -> Chunk:
    """The note tells a fault in the study, which would only recur, from one in the executor."""
    try:
        return compute(task)
    except Exception as error:
        error.add_note(_FROM_WORKER)
        raise


def _is_lost(future: Future[Chunk]) -> bool:
    """Dask, for one, fails a future whose worker dies while the result is on its way."""
    error = future.exception()
    return isinstance(error, Exception) and _FROM_WORKER not in getattr(error, "__notes__", ())


class _Arrivals:
    """Futures as they end. An executor with no workers left ends none, and may get new workers."""

    def __init__(self) -> None:
        self.ended: SimpleQueue[Future[Chunk]] = SimpleQueue()
        self.longest = _LEAST_WAIT

    def next(self) -> Future[Chunk]:
        """Wait, and say so whenever the wait grows to three times the longest yet."""
        start = time.monotonic()
        while True:
            waited = time.monotonic() - start
            # Polars' signal handler restarts a wait that has no end, so Ctrl-C would go unseen.
            with contextlib.suppress(Empty):
                future = self.ended.get(timeout=0.2)
                self.longest = max(self.longest, waited)
                return future
            if waited > 3 * self.longest:
                self.longest = waited
                logging.getLogger("jaxmix").warning(
                    "No chunk has finished for %.0f s. If the executor's workers have died, start "
                    "new ones or press Ctrl-C. %s",
                    waited,
                    _RESUMING,
                )


def finished(
    tasks: Iterator[tuple[int, Task]], executor: Executor | None
) -> Generator[tuple[int, Chunk], None, None]:
    """Each task's position and chunk, as they finish. Leaving early cancels the rest."""
    if executor is None:
        yield from ((i, compute(task)) for i, task in tasks)
        return
    running: dict[Future[Chunk], tuple[int, Task, int]] = {}
    arrivals = _Arrivals()

    def send(i: int, task: Task, attempt: int) -> None:
        running[future := executor.submit(_on_worker, task)] = i, task, attempt
        future.add_done_callback(arrivals.ended.put)

    try:
        while True:
            for i, task in itertools.islice(tasks, _IN_FLIGHT - len(running)):
                send(i, task, attempt=1)
                if not arrivals.ended.empty():  # save it now, and submit the rest afterwards
                    break
            if not running:
                return
            future = arrivals.next()
            i, task, attempt = running.pop(future)
            if future.cancelled():
                raise ConnectionError(f"The executor has closed or lost its scheduler. {_RESUMING}")
            if attempt < _ATTEMPTS and _is_lost(future):
                send(i, task, attempt + 1)
            else:
                yield i, future.result()
    finally:
        for future in running:
            future.cancel()
