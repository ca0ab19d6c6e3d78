"""When each data object last got new data."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from millpond.diagnostics import MillpondError, ProjectError, suggest
from millpond.engines import trees
from millpond.run.records import RunRecord, profile_runs
from millpond.run.workspace import Workspace
from millpond.sql.types import DATETIMES, TIMESTAMP
from millpond.stores.store import Contents, Lake, Store

_RUNS_SEARCHED = 1000
"""So many records are searched for a write, and beyond them only those within the longest `maxAge`."""
_CLOCK_SLACK = timedelta(seconds=1)
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


@dataclass(frozen=True)
class Age:
    """How old the data of one data object is, beside how old it may be."""

    updated: datetime | None
    now: datetime
    max_age: timedelta | None
    problem: str | None = None
    """Why `updated` is not known."""
    exists: bool = True

    @property
    def length(self) -> timedelta | None:
        return max(self.now - self.updated, timedelta()) if self.updated else None

    @property
    def is_late(self) -> bool:
        """Data of unknown age is late too, so that a dead source never passes for a live one."""
        return self.max_age is not None and (self.length is None or self.length > self.max_age)

    def complaint(self, id_: str) -> str:
        """Says in one line why a late data object is."""
        assert self.max_age
        if self.length is None:
            return f"'{id_}' has a maxAge, but {self.problem}"
        return f"'{id_}' is {roughly(self.length)} old, and its maxAge is {roughly(self.max_age)}"


class _RecordedWrite(NamedTuple):
    reference_time: datetime
    ended: datetime


def roughly(length: timedelta) -> str:
    """A length of time in the largest unit of which it has at least two, rounded down."""
    seconds = int(length.total_seconds())
    for unit, size in _UNITS:
        if seconds >= 2 * size or seconds == size:
            return f"{seconds // size:,} {unit}{'' if seconds == size else 's'}"
    return f"{seconds} second{'' if seconds == 1 else 's'}"


def ages(workspace: Workspace, lake: Lake, ids: Collection[str]) -> dict[str, Age]:
    """The age of each of these data objects at the lake's reference time."""
    stores = [store for id_ in ids if isinstance(store := lake.pipeline.data_objects[id_], Store)]
    longest = max((store.longest_age or timedelta() for store in stores), default=timedelta())
    recorded = _RecordedWrites(workspace, lake.now - longest)
    found = {}
    for store in stores:
        try:
            found[store.id] = _age(lake, store, recorded)
        except (MillpondError, OSError) as error:
            cause = error.diagnostics[0].message if isinstance(error, MillpondError) else error.strerror
            found[store.id] = Age(None, lake.now, store.longest_age, f"its age cannot be told: {cause}")
    return found


def _age(lake: Lake, store: Store, recorded: _RecordedWrites) -> Age:
    contents = lake.open(store.id)
    if not contents.exists:
        return Age(None, lake.now, store.longest_age, "it does not exist", exists=False)
    updated = _newest_value(contents) if store.age_column else _last_write(contents, recorded)
    if updated:
        problem = None
    elif store.age_column or contents.version() is not None or store.id in lake.pipeline.writers:
        problem = "it has got no data, as far as is known"
    else:
        problem = "it cannot tell when it last got data: name a column of times in ageColumn"
    return Age(updated, lake.now, store.longest_age, problem)


def _last_write(contents: Contents, recorded: _RecordedWrites) -> datetime | None:
    """What the store says, but that a write of ours counts at its run's reference time."""
    lake = contents.lake
    id_ = contents.store.id
    stored = contents.last_written()
    if id_ in lake.pipeline.writers:
        write = recorded.last([id_])
        is_ours = write and (stored is None or stored <= write.ended + _CLOCK_SLACK)
        return write.reference_time if write and is_ours else stored
    # The files of an inbox are gone once they are loaded, and a replay at an earlier time finds them in its future.
    if (stored is None and contents.listing() == []) or (stored and stored > lake.now):
        readers = (lake.pipeline.actions[one] for one in lake.pipeline.readers.get(id_, ()))
        if write := recorded.last([output for reader in readers for output in reader.outputs]):
            is_loaded = stored is None or stored <= write.ended
            return write.reference_time if is_loaded else stored
    return stored


def _newest_value(contents: Contents) -> datetime | None:
    store = contents.store
    engine = contents.lake.engine
    assert store.age_column
    if not (rows := contents.read()):
        return None
    if not (field := rows.schema.find(store.age_column)):
        hint = suggest(store.age_column, rows.schema.names, listing="the columns are")
        raise ProjectError(f"it has no column '{store.age_column}'", store.origin_of("age_column"), hint)
    column = trees.column(field.name)
    value = column if field.type in DATETIMES else trees.cast(column, TIMESTAMP)
    [(newest,)] = engine.rows(engine.select(rows, trees.call("max", value)))
    if isinstance(newest, date) and not isinstance(newest, datetime):
        newest = datetime.combine(newest, time())
    if isinstance(newest, datetime):
        return (newest if newest.tzinfo else newest.replace(tzinfo=ZoneInfo(engine.session.time_zone))).astimezone(UTC)
    return None


class _RecordedWrites:
    """The last run that changed the rows of each output. Records are read, the newest first, only as far as needed."""

    def __init__(self, workspace: Workspace, horizon: datetime) -> None:
        self._records = self._searched(workspace, horizon)
        self._found: dict[str, _RecordedWrite] = {}

    def last(self, outputs: Collection[str]) -> _RecordedWrite | None:
        with suppress(StopIteration):
            while outputs and self._found.keys().isdisjoint(outputs):
                self._note(next(self._records))
        writes = (self._found[id_] for id_ in outputs if id_ in self._found)
        return max(writes, key=lambda write: write.ended, default=None)

    @staticmethod
    def _searched(workspace: Workspace, horizon: datetime) -> Iterator[RunRecord]:
        for count, record in enumerate(profile_runs(workspace.state, workspace.profile)):
            if count >= _RUNS_SEARCHED and record.reference_time < horizon:
                return
            yield record

    def _note(self, record: RunRecord) -> None:
        for write in record.writes:
            action = record.actions.get(write.get("by", write["action"]))
            changes_rows = "output" in write and not write.get("is_idle") and write.get("partitions") != []
            if changes_rows and action and action.state == "succeeded" and action.id not in record.undone:
                ended = action.started + timedelta(seconds=action.seconds)
                self._found.setdefault(write["output"], _RecordedWrite(record.reference_time, ended))
