"""Spares the partitions of a derived output whose input has partly expired, where only the input's rows can tell.

That is the case if the output is partitioned by something else than its input, such as by the date in the rows of files
that are cleared one by one. The provenance then counts the input rows behind each partition.
"""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from millpond.diagnostics import MillpondError
from millpond.engines import Frame, trees
from millpond.run.plan.groups import partly_expired
from millpond.run.plan.inputs import InputState
from millpond.run.plan.overwriting import keeps_partitions
from millpond.run.plan.provenance import RowCounts
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import Work
from millpond.stores import partitions as parts
from millpond.stores.selection import EVERYTHING, Selection, StoredFile
from millpond.stores.tracking.row_changes import ChangedRows
from millpond.stores.tracking.versions import key_of, values_of


def sparing(state: OutputState, work: Work) -> Work:
    """The work less the partitions that would be computed from what is left. Raises if one of those has new rows."""
    if not (work.is_kept_unless_written and work.provenance and work.replacement):
        return work
    earlier = state.previous.row_counts if state.previous and keeps_partitions(state) else {}
    counted = {}
    spared = set[str]()
    blocked = set[str]()
    for one in state.inputs.values():
        before = earlier.get(one.address)
        keys = _keys(state, one) if before or _may_expire_in_part(one) else None
        if not keys or (now := _counts(one, keys, EVERYTHING)) is None:
            continue
        frozen, renewed = _frozen(one, keys, before, now) if before else ({}, set())
        counted[one.address] = RowCounts(now, frozen, _file_names(one))
        spared |= frozen.keys() & now.keys()
        blocked |= renewed
    if blocked and not state.request.accept_changes:
        raise partly_expired(state, blocked)
    replacement = work.replacement._replace(spared=[values_of(group) for group in sorted(spared)])
    return replace(work, provenance=replace(work.provenance, row_counts=counted), replacement=replacement)


def with_changed_counts(state: OutputState, work: Work, changed: Mapping[str, ChangedRows]) -> Work:
    """The work of an increment, with the counts of input rows brought up to date from the changed rows alone."""
    assert state.previous and work.provenance
    counted = {}
    for one in state.inputs.values():
        before = state.previous.row_counts.get(one.address)
        may_need_counts = work.is_kept_unless_written and (before or _may_expire_in_part(one))
        if not may_need_counts or not (keys := _keys(state, one)):
            continue
        if before:
            added, removed = changed.get(one.id, ChangedRows())
            rows = (
                Counter(before.rows) + Counter(_counts_in(one, keys, added)) - Counter(_counts_in(one, keys, removed))
            )
            counted[one.address] = RowCounts(dict(rows), {}, _file_names(one))
        elif (now := _counts(one, keys, EVERYTHING)) is not None:
            counted[one.address] = RowCounts(now, {}, _file_names(one))
    return replace(work, provenance=replace(work.provenance, row_counts=counted))


def _file_names(input_: InputState) -> dict[str, int]:
    contents = input_.contents
    return {} if contents.store.partition_columns else dict.fromkeys(map(_name, contents.listing() or ()), 1)


def _may_expire_in_part(input_: InputState) -> bool:
    store = input_.contents.store
    if store.partition_columns:
        return input_.is_versioned and (input_.is_source or store.housekeeping_mode is not None)
    return input_.is_source and len(input_.contents.listing() or ()) > 1


def _name(file: StoredFile) -> str:
    return hashlib.sha256(file.name.encode(errors="replace")).hexdigest()[:12]


def _keys(state: OutputState, input_: InputState) -> Mapping[str, trees.Node]:
    if input_.id not in state.action.filtered_inputs or state.is_dated_by_run:
        return {}
    return state.locality.row_keys(input_.id, state.store.partition_columns)


def _counts(input_: InputState, keys: Mapping[str, trees.Node], selection: Selection) -> dict[str, int] | None:
    """The number of input rows for each group of the output's partitions. None if a key fails for some row."""
    try:
        return _counts_in(input_, keys, input_.contents.read(selection))
    except MillpondError:  # The action reports what is wrong with its input, unless its filter leaves that row out.
        return None


def _counts_in(input_: InputState, keys: Mapping[str, trees.Node], rows: Frame | None) -> dict[str, int]:
    if not rows:
        return {}
    engine = input_.contents.lake.engine
    keyed = engine.select(rows, *(trees.named(key.copy(), name) for name, key in keys.items()))
    texts = [parts.as_text(keyed.schema, name) for name in keys]
    query = trees.select(keyed, *texts, trees.count_all()).group_by(*(text.copy() for text in texts), copy=False)
    found = engine.rows(engine.derive(query, keyed))
    return {key_of(dict(zip(keys, values, strict=True))): count for *values, count in found}


def _remaining(input_: InputState, before: RowCounts) -> Selection | None:
    """The part of the input that was there before, if some other part has expired."""
    if input_.contents.store.partition_columns:
        old = [values_of(key) for key in input_.version if key in input_.record.version]
        if not input_.expired:
            return None
        return Selection(old) if old else Selection(files=())
    files = [file for file in input_.contents.listing() or () if _name(file) in before.files]
    return Selection(files=files) if len(files) < len(before.files) else None


def _frozen(
    input_: InputState, keys: Mapping[str, trees.Node], before: RowCounts, now: Mapping[str, int]
) -> tuple[dict[str, int], set[str]]:
    """The groups that have lost input rows, each with the number that it had, and those of them that have new ones."""
    frozen = dict(before.frozen)
    left = before.rows
    if selection := _remaining(input_, before):
        is_all_gone = selection.files is not None and not selection.files
        if is_all_gone and not input_.contents.store.partition_columns:
            return {}, set()  # The next delivery has replaced the last one.
        left = {} if is_all_gone else _counts(input_, keys, selection) or {}
        frozen = {group: count for group, count in before.rows.items() if count > left.get(group, 0)} | frozen
    renewed = {group for group in frozen if now.get(group, 0) > left.get(group, 0)}
    # A few rows for a group that is gone have come late. If they are most of what it had, it is delivered again.
    again = {group for group in renewed if not left.get(group) and 2 * now[group] > frozen[group]}
    return {group: count for group, count in frozen.items() if group not in again}, renewed - again
