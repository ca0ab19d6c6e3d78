"""What reaches an action along the edges of the graph: partition values, and whether anything has changed."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from millpond.actions.base import Runnable
from millpond.actions.conditions import SubFeed, holds, table
from millpond.actions.context import string_map
from millpond.actions.step import Step, restricted
from millpond.diagnostics import Diagnostic, ProjectError, RunError, suggest
from millpond.diagnostics.wording import first_few
from millpond.run.ledger import WHOLE, Stamps
from millpond.run.results import ActionResult, Written
from millpond.stores import partitions as parts
from millpond.stores.lake import Lake
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents

_SHOWN = 5


@dataclass(frozen=True)
class Flow:
    lake: Lake
    selected: Collection[str]
    asked: Sequence[PartitionValues]
    results: Mapping[str, ActionResult]

    def is_start(self, id_: str) -> bool:
        return not any(writer in self.selected for writer in self.lake.pipeline.writers.get(id_, ()))

    def written(self, id_: str) -> list[Written]:
        """What this run has done to a data object so far."""
        results = (self.results.get(writer) for writer in self.lake.pipeline.writers.get(id_, ()))
        return [result.outputs[id_] for result in results if result and id_ in result.outputs]

    def arrival(self, action: Runnable, id_: str, owed: Collection[str]) -> SubFeed:
        """`owed` has the keys of the writes that the action has not processed, this run's among them."""
        columns = self.lake.store(id_).partition_columns
        asked = restricted(self.asked, columns)
        if self.is_start(id_):
            return SubFeed(False, True, asked)
        written = self.written(id_)
        measures = {key: value for one in written for key, value in one.measures.items()}
        if self.asked:
            values = [one for write in written for one in write.partition_values or [{}]]
            is_owed = WHOLE in owed or within(dict.fromkeys(owed, ""), asked)
            return SubFeed(not (written or is_owed), False, restricted(values or asked, columns), measures)
        if len(owed) > 1 and (action.mode or action.appends_any(self.lake)):
            owed = set(owed) - {WHOLE}  # It must not be handed the whole input in place of the partitions.
        return SubFeed(not owed, False, restricted([json.loads(key) for key in sorted(owed)], columns), measures)

    def partition_values(self, action: Runnable, arrivals: Mapping[str, SubFeed]) -> Sequence[PartitionValues]:
        """Those of the main input, and those in which another input has changed."""
        changed = [id_ for id_ in action.filtered_inputs if not arrivals[id_].is_skipped]
        if not arrivals:
            return ()
        main = action.main_input(self.lake)
        if not changed:
            return restricted(self.asked, self.lake.store(main).partition_columns)
        if main not in changed:
            main = max(reversed(changed), key=lambda id_: len(self.lake.store(id_).partition_columns))
        if not (values := arrivals[main].partition_values):
            return ()
        columns = self.lake.store(main).partition_columns
        others = (restricted(arrivals[id_].partition_values, columns) for id_ in changed)
        return parts.distinct([*values, *(one for more in others for one in more)])


def owed(stamps: Stamps, seen: Stamps) -> list[str]:
    return [key for key, stamp in stamps.items() if seen.get(key) != stamp]


def within(stamps: Stamps, values: Sequence[PartitionValues]) -> Stamps:
    """Those that work on these partitions has taken in."""
    matches = parts.matcher(values or [{}])
    return {key: stamp for key, stamp in stamps.items() if matches(json.loads(key))}


def unused_partition_columns(flow: Flow) -> Iterator[Diagnostic]:
    """Raises for a column that nothing is partitioned by, and warns of one that narrows no input."""
    actions = [flow.lake.pipeline.actions[id_] for id_ in flow.selected]

    def columns(ids: Iterator[str]) -> dict[str, str]:
        return {name.lower(): name for id_ in ids for name in flow.lake.store(id_).partition_columns}

    known = columns(id_ for action in actions for id_ in (*action.inputs, *action.outputs))
    first = columns(id_ for action in actions for id_ in action.inputs if flow.is_start(id_))
    for name in dict.fromkeys(name for values in flow.asked for name in values):
        if name.lower() not in known:
            hint = suggest(name, known.values(), listing="the partition columns are")
            raise ProjectError(f"no data object of the selected actions is partitioned by '{name}'", hint=hint)
        if name.lower() not in first:
            message = f"the partition values of '{name}' narrow nothing: no input that the run starts from has it"
            yield Diagnostic(message, None, "start the run from a data object that is partitioned by it", "warning")


def require_partitions(step: Step, contents: Contents) -> None:
    """A requested partition must exist, unless `expectedPartitionsCondition` lets it be missing."""
    store = contents.store
    leading = [name.lower() for name in store.partition_columns]
    wanted = [one for one in step.selection(store.id).partitions if [*map(str.lower, one)] == leading[: len(one)]]
    if not wanted or type(contents).partitions is Contents.partitions:
        return
    step.lake.require(contents)
    there, typing = contents.partitions(), contents.typing()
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
