"""The three ways in which an action keeps an output current, told from the declarations alone."""

from __future__ import annotations

from typing import Literal

from millpond.actions.base import Runnable
from millpond.actions.step import run_id_column
from millpond.stores.store import Lake, Store

Kind = Literal["derived", "cursor", "accumulating"]


def kind_of(lake: Lake, action: Runnable, output: str) -> Kind:
    """A quarantine is kept in the same way as the action's main output."""
    if action.mode and action.mode.finds_work:
        return "cursor"
    store = lake.store(action.main_output(lake) if output in action.quarantine_ids else output)
    return "derived" if action.replaces(store) and not action.recursive_inputs else "accumulating"


def writers_of(lake: Lake, id_: str) -> list[Runnable]:
    """The actions through which Millpond itself writes a data object."""
    actions = (lake.pipeline.actions[one] for one in lake.pipeline.writers.get(id_, ()))
    return [action for action in actions if isinstance(action, Runnable) and action.stages_outputs]


def is_source(lake: Lake, id_: str) -> bool:
    """Whether its rows come from outside, which includes from a program that an action starts."""
    return not writers_of(lake, id_)


def is_filled_by_partition(lake: Lake, id_: str) -> bool:
    """Whether the project writes a data object one delivered partition after another.

    A table that merely splits a whole snapshot into partitions is not.
    """
    pending = [id_]
    seen = {id_}
    while pending:
        store = lake.pipeline.data_objects.get(pending.pop())
        if not isinstance(store, Store):  # The mistake is reported elsewhere.
            continue
        own = {name.lower() for name in store.partition_columns}
        for writer in writers_of(lake, store.id) if own else ():
            if run_id_column(store):
                return True
            if writer.mode and writer.mode.reads_all:
                continue
            for input_ in writer.filtered_inputs:
                other = lake.pipeline.data_objects.get(input_)
                columns = other.partition_columns if isinstance(other, Store) else ()
                if input_ in seen or own.isdisjoint(map(str.lower, columns)):
                    continue
                if is_source(lake, input_) or (writer.mode and writer.mode.finds_work):
                    return True
                seen.add(input_)
                pending.append(input_)
    return False
