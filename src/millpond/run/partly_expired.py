"""Spares the partitions of a derived output whose input has partly expired, where only the input's rows can tell.

That is the case if the output is partitioned by something else than its input, such as by the date in the rows of files
that are cleared one by one. The provenance then counts the input rows behind each partition.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import replace

from millpond.diagnostics import MillpondError
from millpond.engines import trees
from millpond.run.plan.derived import keeps_partitions, partly_expired
from millpond.run.plan.inputs import InputState
from millpond.run.plan.provenance import RowCounts
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import Work
from millpond.stores import partitions as parts
from millpond.stores.selection import EVERYTHING, Selection, StoredFile
from millpond.stores.versions import key_of, values_of


def sparing(state: OutputState, work: Work) -> Work:
    """The work less the partitions that would be computed from what is left. Raises if one of those has new rows."""
    if not (work.is_kept_unless_written and work.provenance and work.replacement):
        return work
    earlier = state.previous.row_counts if state.previous and keeps_partitions(state) else {}
    counted, spared, blocked = {}, set[str](), set[str]()
    for one in state.inputs.values():
        before = earlier.get(one.address)
        keys = _keys(state, one) if before or _may_expire_in_part(one) else None
        if not keys or (now := _counts(one, keys, EVERYTHING)) is None:
            continue
        frozen, renewed = _frozen(one, keys, before, now) if before else ({}, set())
        files = (
            {} if one.contents.store.partition_columns else dict.fromkeys(map(_name, one.contents.listing() or ()), 1)
        )
        counted[one.address] = RowCounts(now, frozen, files)
        spared |= frozen.keys() & now.keys()
        blocked |= renewed
    if blocked and not state.request.accept_changes:
        raise partly_expired(state, blocked)
    replacement = work.replacement._replace(spared=[values_of(group) for group in sorted(spared)])
    return replace(work, provenance=replace(work.provenance, row_counts=counted), replacement=replacement)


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
    engine = input_.contents.lake.engine
    try:
        if not (rows := input_.contents.read(selection)):
            return {}
        keyed = engine.select(rows, *(trees.named(key.copy(), name) for name, key in keys.items()))
        texts = [parts.as_text(keyed.schema, name) for name in keys]
        query = trees.select(keyed, *texts, trees.count_all()).group_by(*(text.copy() for text in texts), copy=False)
        found = engine.rows(engine.derive(query, keyed))
    except MillpondError:  # The action reports what is wrong with its input, unless its filter leaves that row out.
        return None
    return {key_of(dict(zip(keys, values, strict=True))): count for *values, count in found}


def _remaining(input_: InputState, before: RowCounts) -> Selection | None:
    """The part of the input that was there before, if some other part has expired."""
    if input_.contents.store.partition_columns:
        old = [values_of(key) for key in input_.version if key in input_.record.version]
        return (Selection(old) if old else Selection(files=())) if input_.expired else None
    files = [file for file in input_.contents.listing() or () if _name(file) in before.files]
    return Selection(files=files) if len(files) < len(before.files) else None


def _frozen(
    input_: InputState, keys: Mapping[str, trees.Node], before: RowCounts, now: Mapping[str, int]
) -> tuple[dict[str, int], set[str]]:
    """The groups that have lost input rows, each with the number that it had, and those of them that have new ones."""
    frozen, left = dict(before.frozen), before.rows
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
