"""Completes a planned provenance with what only the staged write can tell: the partitions that hold its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple
from uuid import uuid4

from millpond.run.plan.provenance import INHERITED, KEPT, Provenance
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import Work
from millpond.stores import partitions as parts
from millpond.stores.change import Partitions, Replaces
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import key_of, values_of


class Effect(NamedTuple):
    """What a staged write does to the partitions of its output. `{}` is the one partition of an unpartitioned one."""

    replaces: Replaces = "nothing"
    written: Sequence[PartitionValues] = ()
    """Those that get rows."""
    unchanged: Sequence[PartitionValues] = ()
    """Those that were computed, and are left as they are."""
    may_empty: bool = False
    """It deletes rows by key, perhaps the last ones."""
    changes_rows: bool = False


def completed(state: OutputState, work: Work, effect: Effect) -> Provenance:
    """The provenance to publish with a write, or alone."""
    provenance = work.provenance
    assert provenance
    before = provenance.partitions
    goes = _going(state, effect.replaces)
    partitions = {key: write for key, write in before.items() if not goes(values_of(key))}
    if effect.may_empty and not state.store.partition_columns:
        partitions = {}
    for key in before if work.keeps_unwritten else work.kept:
        if key in partitions:
            partitions[key] = KEPT
    for key in map(key_of, effect.unchanged):
        partitions[key] = INHERITED if before.get(key, KEPT) == KEPT else before[key]
    partitions |= dict.fromkeys(map(key_of, effect.written), uuid4().hex[:8])
    provenance = replace(provenance, partitions=partitions)
    if state.previous and not effect.changes_rows:
        return replace(provenance, expiries=state.previous.expiries, generation=state.previous.generation)
    return provenance


def _going(state: OutputState, replaces: Replaces) -> parts.Matcher:
    if isinstance(replaces, Partitions):
        return parts.matcher([*(replaces.values or ()), *replaces.also], state.contents.typing())
    return lambda _: replaces == "everything"


def kept_count(work: Work, effect: Effect) -> int:
    """How many partitions stay although their input is gone."""
    return len(set(work.kept).difference(map(key_of, [*effect.written, *effect.unchanged])))
