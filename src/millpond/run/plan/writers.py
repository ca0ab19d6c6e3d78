"""Finds an action's own mark among those of an output. A writer is known by its inputs, so ids may change."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import count
from typing import NamedTuple

from millpond.model import Action
from millpond.stores.store import Lake
from millpond.stores.tracking.marks import HOUSEKEEPING, Mark


class _Writer(NamedTuple):
    id: str
    inputs: frozenset[str]


def addresses(lake: Lake, action: Action) -> dict[str, str]:
    """Where each input is stored, by id. Two inputs in one place are told apart by their order."""
    found: dict[str, str] = {}
    for id_ in action.inputs:
        address = lake.store(id_).address(lake)
        while address in found.values():
            address += "+"
        found[id_] = address
    return found


def writers_marks(marks: Mapping[str, Mark]) -> list[Mark]:
    """The marks that actions have left, as opposed to housekeeping."""
    return [mark for name, mark in sorted(marks.items()) if not name.startswith(HOUSEKEEPING)]


def own_mark(lake: Lake, action: Action, output: str, marks: Mapping[str, Mark]) -> Mark | None:
    """Marks are dealt out to all writers of the output, the surest matches first, so that no two share one."""
    unclaimed = writers_marks(marks)
    waiting = [lake.pipeline.actions[id_] for id_ in sorted(lake.pipeline.writers[output])]
    if len(waiting) == 1 and len(unclaimed) == 1:
        return unclaimed[0]
    for matches in _MATCHES:
        for candidate in list(waiting):
            mark = next((one for one in unclaimed if matches(*_compared(lake, candidate, one))), None)
            if mark is None:
                continue
            if candidate.id == action.id:
                return mark
            waiting.remove(candidate)
            unclaimed.remove(mark)
    return None


def free_name(action: Action, marks: Mapping[str, Mark]) -> str:
    """The name for a new writer's mark. A renamed writer may still hold the mark of that name."""
    names = (action.id if number == 1 else f"{action.id}-{number}" for number in count(1))
    return next(name for name in names if name not in marks)


def _compared(lake: Lake, action: Action, mark: Mark) -> tuple[_Writer, _Writer]:
    if mark.provenance:
        now = _Writer(action.id, frozenset(addresses(lake, action).values()))
        return now, _Writer(mark.provenance["action"], frozenset(mark.provenance["inputs"]))
    # A mark of format 1 knows only ids, which are in the keys of its cursor.
    ids = frozenset(key.partition("/")[2] for key in mark.cursor or ())
    return _Writer(action.id, frozenset(action.inputs)), _Writer(mark.action, ids)


_MATCHES: tuple[Callable[[_Writer, _Writer], bool], ...] = (
    lambda now, then: now == then,
    lambda now, then: now.inputs == then.inputs,
    lambda now, then: now.id == then.id,
    lambda now, then: bool(now.inputs & then.inputs),
)
