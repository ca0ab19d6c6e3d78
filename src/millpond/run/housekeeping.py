"""Applies an output's housekeeping after a write. It waits for readers that have yet to take a partition in."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from millpond.run.moved_rows import AccumulatingReaders
from millpond.run.plan.readers import awaited
from millpond.run.shared import Run
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of


def keep_house(run: Run, id_: str, writer: str, values: Sequence[PartitionValues] = ()) -> list[str]:
    """Gives the readers for which it has spared partitions. `writer` names the mark of the write that it follows."""
    lake = run.lake
    mode = run.lake.store(id_).housekeeping_mode
    if mode is None:
        return []
    accumulating = cache(lambda: AccumulatingReaders(run, id_))
    waiting = cache(lambda: accumulating().awaited() if mode.moves_rows else awaited(lake, run.planner, id_))
    readers: set[str] = set()

    def is_awaited(partition: PartitionValues) -> bool:
        if reader := waiting().get(key_of(partition)):
            readers.add(reader)
        return reader is not None

    mode.apply(lake.open(id_), run.context.fields(values), is_awaited=is_awaited)
    if run.recorder and (version := lake.open(id_).table_version()):
        run.recorder.add("write", action=writer, output=id_, after=version.number)
    if accumulating.cache_info().currsize:  # Otherwise nothing was due.
        accumulating().pass_over()
    return sorted(readers)
