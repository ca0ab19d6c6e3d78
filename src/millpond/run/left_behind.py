"""Tells a partition whose rows have moved to another from one whose rows have expired, so that none is stored twice.

It looks only at the partitions that a derived output is about to keep for the first time.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from sqlglot import exp

from millpond.actions.step import run_id_column
from millpond.engines import Frame, trees
from millpond.quality.terms import repeated_keys
from millpond.run.plan.inputs import InputState
from millpond.run.plan.overwriting import keeps_partitions
from millpond.run.plan.provenance import KEPT, Provenance
from millpond.run.plan.staleness import OutputState
from millpond.run.plan.work import StoppedError, named
from millpond.run.plan.writers import writers_marks
from millpond.sql.logical.operators import Regrouping
from millpond.stores.files.file_content import creation_time
from millpond.stores.rows.difference import matched, unmatched
from millpond.stores.rows.pending import distinct, partitions_in
from millpond.stores.selection import Selection, StoredFile
from millpond.stores.store import Staged
from millpond.stores.tables.base import TableStore
from millpond.stores.tracking.versions import key_of, values_of

_NAME_OF_TIME = re.compile(r"(?<![a-z])(date|time|year|quarter|month|week|day|period|snapshot)|(date|day)$")


def refuse_moved_rows(state: OutputState, staged: Staged, after: Provenance) -> None:
    """Raises if rows seem to have moved. No sign is sure enough to drop a partition that may be their only copy."""
    store = state.store
    if not state.previous or staged.added == 0 or state.request.accept_changes or not keeps_partitions(state):
        return
    live = {key for key, write in state.previous.partitions.items() if write != KEPT}
    vanished = {key for key in live if after.partitions.get(key) == KEPT}
    for mark in writers_marks(state.contents.marks()) if vanished else ():
        if mark.action != state.mark_name and mark.provenance:  # The rows there may be another writer's by now.
            vanished -= set(mark.provenance.get("partitions", ()))
    has_rows = staged.files is None
    if not vanished or run_id_column(store) or (has_rows and not store.can("read rows")):
        return
    if has_rows:
        overlaps = any(after.partitions.get(key, KEPT) != KEPT for key in live)
        moved = _Comparison(state, staged.written(), live, overlaps).moved(vanished)
    else:
        moved = _with_moved_files(state, vanished)
    if moved:
        raise _may_have_moved(state, moved, has_rows=has_rows)


def with_newest_file(state: OutputState, provenance: Provenance) -> Provenance:
    """Notes how new the files taken in from partitioned sources are. One that is moved later will be no newer."""
    newest = 0
    for one in _folders(state):
        taken = provenance.inputs[one.address].version
        files = sorted(one.contents.listing() or (), key=lambda file: -file.modified_ns)
        newest = max(newest, next((file.modified_ns for file in files if key_of(file.partition) in taken), 0))
    return replace(provenance, newest_file=newest)


class _Comparison:
    """The new rows of a write beside the stored ones. `live` are the partitions that had input before it."""

    def __init__(self, state: OutputState, new: Frame, live: set[str], overlaps: bool) -> None:
        self._state = state
        self._engine = state.lake.engine
        self._columns = state.store.partition_columns
        self._new = new
        self._live = live
        self._overlaps = overlaps
        """If not, this delivery shares no partition with the last, like the next snapshot or the next region."""

    def moved(self, vanished: set[str]) -> set[str]:
        """Those of these partitions that have rows which are among the new ones of others."""
        state = self._state
        free = _lower(self._columns) - _lower(state.store.primary_key)
        by_time = state.is_dated_by_run or any(_is_time(name, vanished) for name in free)
        has_moved_files = any(_moved_files(state, one) for one in _folders(state))
        # A later folder may well bring a key again, whether or not the earlier one is cleared in the same run.
        is_next_delivery = by_time and (not self._overlaps or bool(_folders(state)))
        if not free or (is_next_delivery and not has_moved_files) or not (old := self._stored(vanished)):
            return set()
        shared = [one.name for one in old.schema if one == self._new.schema.find(one.name)]
        others = [name for name in shared if name.lower() not in {*_lower(self._columns), *state.stamps}]
        if not others:
            return set()
        if has_moved_files:
            return self._reappearing(old, others)
        key = state.store.primary_key or _key_of_input(state, shared)
        if key and _lower(key) <= _lower(shared):
            # With a store in both its key and its partitions, a table holds snapshots that need not come together.
            is_per_sender = by_time and not _lower(key).isdisjoint(_lower(self._columns))
            return set() if is_per_sender else self._by_key(old, key, others)
        may_be_chance = by_time or not self._overlaps or _groups_by_partition(state)
        return set() if may_be_chance else self._reappearing(old, others)

    def _by_key(self, old: Frame, key: Sequence[str], others: Sequence[str]) -> set[str]:
        engine = self._engine
        if _lower(key) >= _lower(self._columns):
            return set()
        moved = engine.materialize(matched(engine, old, self._new, key))
        if not engine.count(moved) or not self._identifies(key):
            return set()
        if not self._state.store.primary_key:  # A table that is filled anew gives its ids to other rows.
            values = [name for name in others if name.lower() not in _lower(key)]
            alike = [name for name in values if engine.count(matched(engine, moved, self._new, [*key, name]))]
            if not self._overlaps or 2 * len(alike) < len(values):
                return set()
        return self._partitions(self._stored_once(moved, key))

    def _reappearing(self, old: Frame, others: Sequence[str]) -> set[str]:
        """The partitions each of whose rows was only there, and now is in just one other."""
        if not (found := self._wholly_in(old, self._new, others)):
            return found
        once = unmatched(self._engine, self._stored_once(old, others), self._spread(self._new, others), others)
        return found & self._wholly_in(old, once, others)

    def _identifies(self, key: Sequence[str]) -> bool:
        """Whether each key is in one partition, in this delivery and in the last. In snapshots it is not."""
        deliveries = filter(None, (self._new, self._stored(self._live)))
        return not any(self._engine.count(self._spread(rows, key)) for rows in deliveries)

    def _stored_once(self, rows: Frame, names: Sequence[str]) -> Frame:
        """Those of the stored rows whose values no second partition of this writer has yet."""
        assert self._state.previous
        stored = self._stored(self._state.previous.partitions)
        assert stored
        return unmatched(self._engine, rows, self._spread(matched(self._engine, stored, rows, names), names), names)

    def _spread(self, rows: Frame, names: Sequence[str]) -> Frame:
        """The values of these columns that are in several partitions."""
        engine = self._engine
        values = (
            trees.named(trees.comparable(trees.column(name), type_), name)
            for name, type_ in rows.schema
            if name.lower() in _lower([*names, *self._columns])
        )
        return repeated_keys(engine, distinct(engine, rows, *values), names)

    def _wholly_in(self, old: Frame, rows: Frame, names: Sequence[str]) -> set[str]:
        return self._partitions(old) - self._partitions(unmatched(self._engine, old, rows, names))

    def _partitions(self, rows: Frame) -> set[str]:
        return set(map(key_of, partitions_in(self._engine, rows, self._columns)))

    def _stored(self, keys: Collection[str]) -> Frame | None:
        return self._state.contents.read(Selection([values_of(key) for key in sorted(keys)]))


def _lower(names: Sequence[str]) -> set[str]:
    return set(map(str.lower, names))


def _is_time(column: str, keys: Collection[str]) -> bool:
    """Any number may count deliveries, as in `v2` or `2024-W07`."""
    return bool(_NAME_OF_TIME.search(column)) or any(re.search(r"\d", values_of(key).get(column) or "") for key in keys)


def _folders(state: OutputState) -> list[InputState]:
    """The sources that are partitioned folders of files."""
    sources = (one for one in state.inputs.values() if one.is_source and one.contents.store.partition_columns)
    return [one for one in sources if one.contents.store.can("read files")]


def _moved_files(state: OutputState, input_: InputState) -> list[StoredFile]:
    """If a local source has lost a partition, the files in changed ones that are no newer than those taken in."""
    assert state.previous
    folder = input_.contents.store.location(state.lake)
    if not (input_.expired and isinstance(folder, Path)):
        return []
    wanted = set(input_.pending)
    files = (one for one in input_.contents.listing() or () if key_of(one.partition) in wanted)
    old = (one for one in files if 0 < one.modified_ns <= state.previous.newest_file)
    # A copy that keeps its time, as of a snapshot that has not changed, was created after that time.
    return [one for one in old if 0 < (creation_time(folder / one.name) or 0) <= one.modified_ns]


def _with_moved_files(state: OutputState, vanished: set[str]) -> set[str]:
    """For a transfer, the partitions each of whose files was only there, and is now in another of the source."""

    def known_by(file: StoredFile) -> tuple[str, int]:
        return file.name.rpartition("/")[2], file.size

    stored = [(key_of(file.partition), known_by(file)) for file in state.contents.listing() or ()]
    moved = {known_by(file) for one in _folders(state) for file in _moved_files(state, one)}
    moved -= {file for key, file in stored if key not in vanished}
    return vanished.intersection(key for key, _ in stored) - {key for key, file in stored if file not in moved}


def _key_of_input(state: OutputState, columns: Sequence[str]) -> list[str]:
    """The columns of the output that hold the key of the input whose rows it has."""
    from millpond.stores.tables.jdbc.reader import DatabaseReader

    if len(state.locality.driving_inputs) != 1:
        return []
    [id_] = state.locality.driving_inputs
    contents = state.inputs[id_].contents
    key = contents.store.primary_key
    if not key and isinstance(contents, DatabaseReader) and not contents.store.table.query:
        with contents.session("read") as session:
            key = session.primary_key(contents.name)
    found = state.locality.row_keys(id_, columns)
    copies = {value.name.lower(): name for name, value in found.items() if isinstance(value, exp.Column)}
    return [copies[name.lower()] for name in key] if _lower(key) <= copies.keys() else []


def _groups_by_partition(state: OutputState) -> bool:
    """Whether the rows are aggregates of their partition, which can equal those of another only by chance."""
    plan = state.locality.traced.plan
    formulas = filter(None, map(plan.column, state.store.partition_columns))
    behind = {part for formula in formulas for part in formula.parts(through_attributes=True)}
    return any(isinstance(one, Regrouping) and one.kind == "aggregate" and one.keys & behind for one in plan.operators)


def _may_have_moved(state: OutputState, keys: Collection[str], *, has_rows: bool) -> StoppedError:
    store = state.store
    what = "rows" if has_rows else "files"
    message = (
        f"{named(sorted(keys))} of '{store.id}' has no input any more, but {what} of it seem to have moved to"
        " another partition, so keeping it would store them twice"
    )
    choices = [f"to drop all partitions whose input is gone, set keepPartitions = false on '{store.id}'"]
    if has_rows and state.mapping and _folders(state):
        choices.append("to empty just this one, leave a file with no rows in its source folder")
    if isinstance(store, TableStore):
        choices.append(
            f"if each partition has rows of its own, put {', '.join(store.partition_columns)} in its primaryKey"
        )
    choices.append("to keep both this once, run with --accept-changes")
    return StoppedError(message, state.action.origin, "; ".join(choices))
