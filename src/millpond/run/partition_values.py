"""Checks the partition values that a user gives against the data objects."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence

from millpond.actions.conditions import holds, table
from millpond.actions.context import string_map
from millpond.actions.step import Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError, suggest
from millpond.diagnostics.wording import first_few
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents, Lake

_SHOWN = 5


def unused_partition_columns(
    lake: Lake, selected: Collection[str], values: Sequence[PartitionValues]
) -> Iterator[Diagnostic]:
    """Raises for a column that nothing is partitioned by, and warns of one that narrows no input."""
    actions = [lake.pipeline.actions[id_] for id_ in selected]

    def columns(ids: Iterable[str]) -> dict[str, str]:
        return {name.lower(): name for id_ in ids for name in lake.store(id_).partition_columns}

    known = columns(id_ for action in actions for id_ in (*action.inputs, *action.outputs))
    read = columns(id_ for action in actions for id_ in action.inputs)
    for name in dict.fromkeys(name for one in values for name in one):
        if name.lower() not in known:
            hint = suggest(name, known.values(), listing="the partition columns are")
            raise ProjectError(f"no data object of the selected actions is partitioned by '{name}'", hint=hint)
        if name.lower() not in read:
            message = f"the partition values of '{name}' narrow nothing: no input of the selected actions has it"
            yield Diagnostic(message, None, "select an action whose input is partitioned by it", "warning")


def require_partitions(step: Step, contents: Contents) -> None:
    """A requested partition must exist, unless `expectedPartitionsCondition` lets it be missing."""
    store = contents.store
    leading = [name.lower() for name in store.partition_columns]
    wanted = [one for one in step.selection(store.id).partitions if [*map(str.lower, one)] == leading[: len(one)]]
    if not wanted or type(contents).partitions is Contents.partitions:
        return
    step.lake.require(contents)
    there = contents.partitions()
    typing = contents.typing()
    matchers = {size: parts.matcher(restricted(there, leading[:size]), typing) for size in set(map(len, wanted))}
    if missing := expected(step, store.id, [one for one in wanted if not matchers[len(one)](one)]):
        shown = first_few([*map(parts.describe, missing)], _SHOWN, "; ")
        hint = "if it may be missing, say so in its expectedPartitionsCondition"
        raise RunError(f"'{store.id}' has no partition {shown}", store.origin_of("partitions"), hint)


def expected(step: Step, id_: str, values: Sequence[PartitionValues]) -> Sequence[PartitionValues]:
    store = step.lake.store(id_)
    if not values or not store.expected_partitions_condition:
        return values
    rows = table(step, [{"elements": string_map(one)} for one in values])
    verdicts = holds(step, store.text_of("expected_partitions_condition"), rows)
    return [one for one, is_expected in zip(values, verdicts, strict=False) if is_expected]
