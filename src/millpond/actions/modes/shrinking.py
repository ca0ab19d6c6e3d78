"""Notices that a table has lost rows, which its increments do not show, for outputs that can follow."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from millpond.actions.lake_action import LakeAction
from millpond.actions.modes.base import Choice, in_whole_partitions, overwritten_partitions
from millpond.actions.step import Step, restricted
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import values_of

VERSION_KIND = "version"
"""What the keys of a cursor start with under which it holds the version of a table."""


def shrunk_partitions(step: Step, action: LakeAction, id_: str, choice: Choice) -> list[PartitionValues]:
    """The selected partitions of a table that may have lost rows since the choice's cursor, which this moves on.

    A partition that has expired, or been cleared from a source, counts only where the output does not keep it.
    """
    assert choice.cursor is not None
    source = step.source(id_)
    if source.listing() is not None or source.version() is None:
        return []
    key = f"{VERSION_KIND}/{id_}"
    seen = choice.cursor.get(key, {})
    changes = source.changes(seen)
    is_selected = parts.matcher(step.selection(id_).partitions or [{}], source.typing())
    added, changed, removed = ([one for one in keys if is_selected(values_of(one))] for keys in changes[:3])
    gone = set(removed)
    staying = {one: token for one, token in seen.items() if one not in gone}
    choice.cursor[key] = staying | dict(source.tokens([*added, *changed], exact=False))

    deleted = list(map(values_of, removed))
    outputs = map(step.lake.store, action.outputs)
    if deleted and all(store.partition_columns and store.keep_partitions for store in outputs):
        has_expired = parts.matcher([*source.expired(), *source.archived()], source.typing())
        deleted = [one for one in deleted if id_ in step.lake.pipeline.writers and not has_expired(one)]
    return deleted if changes.only_grew else [*deleted, *map(values_of, changed)]


def every_partition(step: Step, action: LakeAction, id_: str) -> list[PartitionValues]:
    """For a table that cannot tell where it has lost rows: its partitions, and those that outputs do not keep."""
    if not (columns := overwritten_partitions(step, action)):
        return [{}]
    found = step.source(id_).partitions()
    for output in map(step.lake.open, action.outputs):
        if output.exists and not output.store.keep_partitions:
            found += restricted(output.partitions(), columns)
    return found


def with_shrunk_partitions(step: Step, action: LakeAction, shrunk: Sequence[PartitionValues]) -> Step:
    """Like `in_whole_partitions`, with these partitions too."""
    widened = in_whole_partitions(step, action)
    columns = overwritten_partitions(step, action)
    if not (more := restricted(shrunk, columns)):
        return widened
    touched = () if widened.is_increment else widened.partition_values
    return replace(step, partition_values=parts.distinct([*touched, *more]), subsets={}, is_increment=False)
