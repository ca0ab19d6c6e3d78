"""The keys of the rows that a snapshot has lost to a quarantine, which must not be taken for deleted."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from millpond.actions.base import Step
from millpond.actions.rows.base import OneToOneAction
from millpond.actions.transformers.sql import is_python
from millpond.diagnostics import MillpondError
from millpond.engines import Frame, trees
from millpond.sql.types import Schema


class QuarantinedKeys(NamedTuple):
    """The keys of the rows that went to a quarantine, and whether all of them are known."""

    frames: list[Frame]
    """In the types of the table."""
    are_complete: bool
    """If not, any key may be among them."""


def quarantined_keys(step: Step, action: OneToOneAction, rows: Mapping[str, Frame], key: Schema) -> QuarantinedKeys:
    """`rows` are by the data object whose constraint took them out.

    A source's rows are known by the names of their columns, and by what the action's SQL would make of them.
    """
    engine = step.engine

    def keys_of(frame: Frame) -> Frame:
        values = (trees.named(trees.try_cast(trees.column(name), type_), name) for name, type_ in key)
        return engine.select(frame, *values)

    def has_key(frame: Frame) -> bool:
        return all(map(frame.schema.find, key.names))

    frames = [keys_of(frame) for frame in rows.values() if has_key(frame)]
    unread = rows.get(action.input_id)
    if unread is None or not action.transformers or not (count := engine.count(unread)):
        return QuarantinedKeys(frames, True)
    are_complete = has_key(unread)
    if not any(map(is_python, action.transformers)):
        with suppress(MillpondError):  # A bad row may well break the query.
            transformed = action.transform(step, {action.input_id: unread}, [])[action.output_id]
            if has_key(transformed):
                frames.append(engine.materialize(keys_of(transformed)))
                are_complete = are_complete or engine.count(frames[-1]) >= count
    return QuarantinedKeys(frames, are_complete)
