"""What has happened to an input since an output took it in."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from millpond.run.plan.kinds import is_source
from millpond.run.plan.provenance import STALE, InputRecord
from millpond.run.plan.writers import writers_marks
from millpond.sql.types import Schema
from millpond.stores import partitions as parts
from millpond.stores.selection import PartitionValues
from millpond.stores.store import Contents
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import Changes, Version, compare, key_of, values_of

ForeseenRows = Literal["added", "some", "all"]
FORESEEN_ROWS: tuple[ForeseenRows, ...] = ("added", "some", "all")


@dataclass(frozen=True, eq=False)
class InputState:
    """An input as it is now, compared with an output's record of it. Partitions are given by their keys."""

    contents: Contents
    marks: Mapping[str, Mark]
    address: str
    is_source: bool
    record: InputRecord
    version: Version
    """For a store that cannot tell its version, what the project's own writes say."""
    is_versioned: bool
    """If not, it may have changed in ways that `version` does not show."""
    changes: Changes
    expired: Sequence[str]
    """Those of the removed partitions that were cleared from a source, or deleted by housekeeping."""
    expiries: int
    generation: str
    is_forecast: bool = False
    """An earlier action is yet to write it, so `changes` is a prediction."""
    foreseen_rows: ForeseenRows = "all"
    """In a forecast, which of its rows will have changed."""
    has_stored_changes: bool = False
    """In a forecast, whether it has changed even without the write that is foreseen."""

    @property
    def id(self) -> str:
        return self.contents.store.id

    @property
    def pending(self) -> list[str]:
        """The partitions that are new or corrected."""
        return [*self.changes.added, *self.changes.changed]

    @property
    def deleted(self) -> list[str]:
        """The partitions that a rollback, a rebuild or a delete has removed. That passes downstream."""
        expired = set(self.expired)
        return [key for key in self.changes.removed if key not in expired]

    @property
    def has_changed(self) -> bool:
        return not self.is_versioned or bool(self.pending or self.changes.removed)

    @property
    def has_news(self) -> bool:
        """Whether it has changed other than by expiry."""
        return not self.is_versioned or bool(self.pending or self.deleted)

    @property
    def was_replaced(self) -> bool:
        """Whether a new delivery may have taken the place of rows that were taken in."""
        if not self.is_source:
            return self.expiries > self.record.expiries
        return not self.is_versioned or (bool(self.changes.changed) and not self.changes.only_grew)

    @property
    def has_lost_rows(self) -> bool:
        """Whether rows that were taken in may have gone without being wrong."""
        return self.was_replaced or bool(self.expired)

    @property
    def was_rebuilt(self) -> bool:
        """Whether rows that were taken in have been made anew or undone, and so are no new delivery."""
        has_older_rows = bool(self.changes.changed or self.deleted)
        return has_older_rows and (self.generation != self.record.generation or self.changes.restored)

    def among(self, keys: Iterable[str], values: Sequence[PartitionValues]) -> list[str]:
        """Those of the partitions that these values select. No values select all."""
        if not values:
            return list(keys)
        contents = self.contents
        schema = contents.store.declared_schema(contents.lake) or contents.quick_columns(0) or Schema(())
        matches = parts.matcher(values, contents.typing(schema))
        return [key for key in keys if matches(values_of(key))]

    def taken(self, keys: Collection[str] | None = None, *, exact: bool = False) -> InputRecord:
        """The record once these partitions have been taken in, or all. Expired ones stay in it.

        With `exact`, a file that is later touched or copied must still be recognised, whatever that costs.
        """
        chosen = None if keys is None else set(keys)
        fresh = [key for key in self.pending if chosen is None or key in chosen]
        gone = {key for key in self.deleted if chosen is None or key in chosen}
        if self.is_versioned and not self.is_forecast:
            tokens = self.contents.tokens(fresh, exact=exact)
        else:
            tokens = {key: self.version[key] for key in fresh}
        version = {key: token for key, token in self.record.version.items() if key not in gone} | dict(tokens)
        if chosen is not None and not chosen.issuperset(self.changes.changed):
            return replace(self.record, id=self.id, version=version)  # A rebuild is still to be dealt with.
        return InputRecord(self.id, version, self.expiries, self.generation)

    def taken_alone(self, keys: Collection[str] | None = None) -> InputRecord:
        """The record of an output that is made from just these partitions, or from all that are there."""
        record = self.taken(keys)
        chosen = set(self.version if keys is None else keys)
        version = {key: token for key, token in record.version.items() if key in chosen}
        return InputRecord(self.id, version, self.expiries, self.generation)


def outdated(record: InputRecord, keys: Iterable[str]) -> InputRecord:
    """The record with these partitions to be taken in again."""
    return replace(record, version={**record.version, **{key: STALE for key in keys if key in record.version}})


def observe(contents: Contents, marks: Mapping[str, Mark], address: str, record: InputRecord | None) -> InputState:
    """Compares an input with a record of it, from metadata alone."""
    id_ = contents.store.id
    from_outside = is_source(contents.lake, id_)
    provenances = [mark.provenance for mark in writers_marks(marks) if mark.provenance]
    expiries = sum(one.get("expiries", 0) for one in provenances)
    generations = [one.get("generation", "") for one in provenances]
    generation = "".join(generations) + (contents.rearrangement() if marks else "")
    record = record or InputRecord(id_, {}, expiries, generation)
    version = contents.version()
    is_versioned = version is not None
    if version is not None:
        changes = contents.changes(record.version)
    else:
        version = {}
        for provenance in provenances:
            for key, write in provenance.get("partitions", {}).items():
                version[key] = version.get(key, "") + write
        changes = compare(version, record.version)
    expired = changes.removed if from_outside else _expired(contents, changes.removed)
    return InputState(
        contents, marks, address, from_outside, record, version, is_versioned, changes, expired, expiries, generation
    )


def _expired(contents: Contents, removed: Sequence[str]) -> list[str]:
    if not removed:
        return []
    by_housekeeping = set(map(key_of, contents.expired()))
    return [key for key in removed if key in by_housekeeping]


def foresee(state: InputState, written: Sequence[PartitionValues], rows: ForeseenRows) -> InputState:
    """The input as it will be once an earlier action has written these partitions. With none, it may write any."""
    state = replace(state, has_stored_changes=bool(state.pending or state.deleted))
    has_lost_rows = state.changes.removed or (state.changes.changed and not state.changes.only_grew)
    state = replace(state, foreseen_rows="some" if rows == "added" and has_lost_rows else rows)
    if not written:
        is_remade = state.generation != state.record.generation
        changes = state.changes._replace(changed=list(state.record.version)) if is_remade else state.changes
        return replace(
            state,
            version={**state.record.version, **state.version},
            changes=changes,
            is_versioned=False,
            is_forecast=True,
        )
    keys = state.among(state.version, written)
    is_there = parts.matcher([{name: values_of(key).get(name.lower()) for name in written[0]} for key in keys])
    keys += [key_of(values) for values in written if not is_there(values)]
    known = state.record.version
    pending = dict.fromkeys([*state.pending, *keys])
    changes = Changes(
        [key for key in pending if key not in known],
        [key for key in pending if key in known],
        [key for key in state.changes.removed if key not in pending],
    )
    version = {**state.version, **dict.fromkeys(keys, STALE)}
    expired = [key for key in state.expired if key not in pending]
    return replace(state, version=version, changes=changes, expired=expired, is_forecast=True)
