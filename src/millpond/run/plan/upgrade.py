"""Works out a provenance for an output that was written before there were any: from its mark, its rows and the ledger.

The ledger is the files `writes/OUTPUT.json` and `progress/ACTION.json` in the state folder. It is only read.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from millpond.actions.step import restricted
from millpond.run.plan.inputs import InputState, observe
from millpond.run.plan.kinds import is_filled_by_partition, kind_of
from millpond.run.plan.provenance import INHERITED, STALE, Provenance
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import StoppedError
from millpond.run.plan.writers import writers_marks
from millpond.stores import partitions as parts
from millpond.stores.rows.pending import partitions_in
from millpond.stores.selection import PartitionValues
from millpond.stores.tracking.versions import WHOLE, Version, key_of, values_of


def adopted(state: OutputState, folder: Path) -> OutputState:
    """The state of an output that has no provenance. `folder` is the state folder."""
    progress = _ledger(folder, "progress", state.action.id)
    contents = state.contents
    store = state.store
    is_unmarked = not store.keeps_marks or (bool(contents.listing()) and not contents.marks())
    if not state.mark and not (is_unmarked and (progress or store.keeps_marks)):
        return state
    kind = kind_of(state.lake, state.action, store.id)
    stored = _stored_partitions(state)
    version = contents.version()
    previous = Provenance(
        state.action.id,
        state.fingerprint,
        partitions={} if kind == "derived" and store.partition_columns else stored,
        lost_input="maybe",
        inherited=stored if version is None else version,
    )
    mark = state.mark
    mode = state.action.mode
    if mark and mode and mode.consumes and mark.run in progress.get("tidy", ()):
        mark = mark._replace(cursor={})  # The files that it lists have been taken away.
    state = replace(state, mark=mark, previous=previous, is_adopted=True)
    inputs = {}
    for id_, one in state.inputs.items():
        stamps = _ledger(folder, "writes", id_).get("stamps", {})
        if kind == "derived":
            _refuse_reading_more(state, one, stamps)
        taken = _taken(state, one, _owed(state, one, stamps, progress))
        inputs[id_] = observe(one.contents, one.marks, one.address, replace(one.record, version=taken))
    return replace(state, inputs=inputs)


def _ledger(folder: Path, kind: str, id_: str) -> dict[str, Any]:
    try:
        entry: dict[str, Any] = json.loads((folder / kind / f"{id_}.json").read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return entry


def _stored_partitions(state: OutputState) -> dict[str, str]:
    if state.store.partition_columns:
        return dict.fromkeys(map(key_of, state.contents.partitions()), INHERITED)
    return {} if state.contents.is_empty() else {WHOLE: INHERITED}


def _owed(
    state: OutputState, input_: InputState, stamps: Mapping[str, str], progress: Mapping[str, Any]
) -> list[PartitionValues] | None:
    """The writes to an input that the ledger says the action had missed. None if it does not know."""
    seen = progress.get("seen", {})
    pending = progress.get("pending")
    if pending and state.mark and state.mark.run == pending["run"]:
        seen = pending["seen"]
    if not stamps or state.store.id not in seen:
        return None
    taken = seen[state.store.id].get(input_.id, {})
    return [json.loads(key) for key, stamp in stamps.items() if taken.get(key) != stamp]


def _taken(state: OutputState, input_: InputState, owed: Sequence[PartitionValues] | None) -> Version:
    """What the output has taken in. The input may have been written since, so it goes by what that inherited."""
    provenances = (mark.provenance for mark in writers_marks(input_.marks) if mark.provenance)
    version: Version = next((one["inherited"] for one in provenances if "inherited" in one), input_.version)
    mode = state.action.mode
    if mode and mode.redoes_partitions:
        return _loaded_partitions(state, input_, version)
    if input_.is_source or (owed is None and mode and mode.finds_work):
        return {}
    missed: list[str] = []
    if not is_filled_by_partition(state.lake, input_.id):
        missed = list(version) if owed else []
    elif named := [values for values in owed or () if values]:
        missed = input_.among(version, named)
    elif (owed or owed is None) and state.appends:
        missed = _not_appended(state, input_, version)
    elif owed:
        missed = list(version)
    return {key: version[key] for key in version.keys() - set(missed)}


def _not_appended(state: OutputState, input_: InputState, version: Version) -> list[str]:
    """The partitions of which the output has no rows, if it has their columns."""
    columns = input_.contents.store.partition_columns
    rows = state.contents.read() if state.store.can("read rows") else None
    if rows is None or not all(map(rows.schema.find, columns)):
        return []
    is_there = parts.matcher(partitions_in(state.lake.engine, rows, columns), state.contents.typing(rows.schema))
    return [key for key in version if not is_there(values_of(key))]


def _loaded_partitions(state: OutputState, input_: InputState, version: Version) -> Version:
    """The cursor of a PartitionDiffMode had the size of each partition, by the list of its leading values."""
    contents = state.contents
    noted: Mapping[str, int | None] = state.cursor.get(f"partitions/{input_.id}", {})
    width = len(json.loads(next(iter(noted)))) if noted else 0
    sizes = Counter[str]()
    for partition, size in input_.contents.partition_sizes():
        sizes[json.dumps(list(partition.values())[:width])] += size
    names = set(map(str.lower, input_.contents.store.partition_columns))
    shared = [name for name in state.store.partition_columns if name.lower() in names]
    there = restricted([*contents.partitions(), *contents.archived()], shared)
    is_there = parts.matcher(there, contents.typing())
    loaded = {}
    for key, token in (version or dict.fromkeys(map(key_of, input_.contents.partitions()), INHERITED)).items():
        group = json.dumps(list(values_of(key).values())[:width])
        if group in noted or is_there(values_of(key)):
            loaded[key] = token if noted.get(group) in (None, sizes[group]) else STALE
    return loaded


def _refuse_reading_more(state: OutputState, input_: InputState, stamps: Mapping[str, str]) -> None:
    """Partition values used to pass from action to action, so that this one read only what the last had written."""
    action = state.action
    request = state.request
    if action.mode or request.accept_changes or request.full_refresh or state.fingerprint.uses_partition_values:
        return
    if input_.id not in action.filtered_inputs or not is_filled_by_partition(state.lake, input_.id):
        return
    if stamps and stamps.keys() == {WHOLE}:
        return
    if (mapping := state.mapping) and input_.id in mapping.inputs:
        return
    message = (
        f"'{action.id}' used to read only the partitions of '{input_.id}' that a run had just written,"
        " and would now read all of them"
    )
    hint = (
        "if each partition is a whole snapshot, add executionMode.type = LatestPartitionMode;"
        " to read all, run once with --accept-changes, or add executionMode.type = ProcessAllMode"
    )
    raise StoppedError(message, action.origin, hint, is_edit=True)
