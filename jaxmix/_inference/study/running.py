"""Run what is left of a study, and gather its chunks as they finish."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, closing
from typing import Any

import polars as pl

from jaxmix._core.progress import progress_bar
from jaxmix._inference.study import manifest, table
from jaxmix._inference.study.chunks import Task
from jaxmix._inference.study.design import Condition
from jaxmix._inference.study.dispatch import finished
from jaxmix._inference.study.folder import Folder, Span

_BATCHES_IN_CHUNK = 128


def _remaining(task: Task, done: list[Span], count: int, chunk: int | None) -> Iterator[Task]:
    """The gaps between finished chunks, cut where an uninterrupted study would cut them."""
    size = chunk or _BATCHES_IN_CHUNK * task.batch
    for (_, start), (end, _) in itertools.pairwise([(0, 0), *done, (count, count)]):
        while start < end:
            stop = min((start // size + 1) * size, end)
            yield task._replace(start=start, stop=stop)
            start = stop


def run_study(
    grid: list[Condition],
    tasks: list[Task],
    *,
    count: int,
    chunk: int | None,
    out: Any,
    version: str | None,
    executor: Executor | None,
    progress: bool,
) -> pl.DataFrame:
    folder, keep = None if out is None else Folder(out), tasks[0].keep
    with ExitStack() as stack:
        done: list[list[Span]] = [[] for _ in tasks]
        if folder:
            places = stack.enter_context(folder.writing(manifest.new(grid, tasks, count, version)))
            for place in places:
                folder.discard_damaged(place, keep)
            done = [folder.spans(place, count, keep) for place in places]
        left = [count - sum(stop - start for start, stop in spans) for spans in done]
        advance = stack.enter_context(progress_bar(sum(left), progress))

        def resumed(i: int) -> table.Tally:
            return folder.tally(places[i], done[i]) if folder else table.Tally()

        # A condition keeps its bins only while it is under way.
        rows = {i: resumed(i).row() for i in range(len(tasks)) if not left[i]}
        tallies: dict[int, table.Tally] = {}
        kept = defaultdict(list)
        waiting = (
            (i, part)
            for i, task in enumerate(tasks)
            for part in _remaining(task, done[i], count, chunk)
        )
        for i, result in stack.enter_context(closing(finished(waiting, executor))):
            if folder:
                folder.save(places[i], result)
            elif keep:
                kept[i].append(table.rows_of(result))
            if i not in tallies:
                tallies[i] = resumed(i)
            tallies[i].add(result)
            if tallies[i].n_replicates == count:
                rows[i] = tallies.pop(i).row()
            advance(result.stop - result.start)

    frame = table.by_condition([x.labels for x in grid], [rows[i] for i in sorted(rows)])
    if not kept:
        return frame
    parts = [table.stacked(kept[i]).sort("replicate") for i in sorted(kept)]
    records = table.stacked(parts).to_struct()
    lists = [records[i * count : (i + 1) * count] for i in range(len(parts))]
    return frame.with_columns(pl.Series("replicates", lists))
