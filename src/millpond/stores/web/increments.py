"""Reads what is new in an API: the records from its cursor on and, now and then, those that its filter hides.

No request can ask for a record that was dated back, or changed under its old value. So the whole list is compared with
the digests of what was loaded: after an interval, and at once if the API's total shows that there are more.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING, Any

from millpond.engines import trees
from millpond.stores.selection import Selection
from millpond.stores.tracking.digest_blocks import chosen, next_blocks, surplus, with_digests
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.passed import PassedRows, PassedRowsError
from millpond.stores.web.api_reader import ApiReader
from millpond.stores.web.cursor import CursorTracker, Since, opened
from millpond.stores.web.documents import plain_path, value_at
from millpond.stores.web.downloads import Download, Downloads
from millpond.stores.web.loaded import LoadedRecords, digests_of, paging_digest
from millpond.stores.web.record_file import RecordFile

if TYPE_CHECKING:
    from millpond.stores.tracking.digest_blocks import Flags

_ID = "id"


class ApiReading:
    """One look at an API, from a cursor."""

    def __init__(self, api: ApiReader, cursor: Any, selection: Selection) -> None:
        self._api = api
        self._store = api.store
        self._selection = selection
        self._is_first = not cursor
        self._cursor = opened(cursor, api.store)
        if api.store.sends_ties:
            self._cursor["sends_ties"] = True
        self._path = plain_path(api.store.cursor_path or "")
        if self._is_first and (schema := api.columns()):
            self._cursor["fields"] = self._with_identity(schema.names)
        self._paging = api.store.request(api.lake, Since()).paging

    def increment(self) -> Increment | None:
        """Raises `PassedRowsError` if it has compared the whole list."""
        store = self._store
        lake = self._api.lake
        stored = self._cursor.get("loaded") if store.verify_passed_rows else None
        loaded = LoadedRecords(**stored) if stored else None
        with store.session(lake.secrets) as session:
            downloads = Downloads(store, lake, session)
            # It is asked for first, so that a record which comes meanwhile does not look like a missed one.
            total = downloads.total(loaded.total_place) if loaded and loaded.total_place else 0
            new = self._new_records(downloads)
            if not store.verify_passed_rows:
                return self._plain(new, None)
            if self._is_first:
                fields = self._fields(new.file)
                return self._plain(new, self._as_of_now(with_digests({}, digests_of(new.file, fields)), fields, new))
            if loaded and not loaded.is_due(lake.now, store.verify_interval, self._paging):
                more = loaded._replace(blocks=with_digests(loaded.blocks, digests_of(new.file, loaded.fields)))
                if total <= more.size:
                    return self._plain(new, more)
            whole = downloads.all_records(ignores_limit=True)
        if not (new.file.has_records or whole.file.has_records):
            return None
        origin = store.origin_of("incremental")
        raise PassedRowsError(f"the cursor of '{store.id}'", origin, self._compared(new, whole, loaded))

    def _new_records(self, downloads: Downloads) -> Download[CursorTracker]:
        start = partial(CursorTracker, self._store, self._path, self._cursor, self._store.incremental_look_back)
        found = downloads.new_records(start)
        return downloads.new_records(partial(start, from_floor=True)) if found.tracker.may_lack_ties else found

    def _plain(self, new: Download[CursorTracker], loaded: LoadedRecords | None) -> Increment | None:
        if not new.file.has_records:
            return None
        [rows] = self._api.rows_of([new.file], self._selection)
        return Increment(rows, _moved(new.tracker, loaded))

    def _compared(
        self, new: Download[CursorTracker], whole: Download[None], loaded: LoadedRecords | None
    ) -> PassedRows:
        """Finds the records of the whole list that neither this load nor an earlier one has taken."""
        file = whole.file
        fields = self._fields(file)
        old_fields, old_blocks = (loaded.fields, loaded.blocks) if loaded else (fields, {})
        listed = digests_of(file, old_fields)
        taken = digests_of(new.file, old_fields)
        known = "".join(old_blocks.values()) + taken
        is_unknown = surplus(listed, known)
        is_late = is_unknown.copy()
        if is_unknown.any():  # One that has come since the first read is left to the next load.
            is_late[is_unknown] = [new.tracker.take_if_passed(one) for one in compress(file.records(), is_unknown)]
        now = listed if fields == old_fields else digests_of(file, fields)
        blocks = next_blocks(old_blocks, chosen(now, is_late | ~is_unknown))
        cursor = _moved(new.tracker, self._as_of_now(blocks, fields, whole))

        self._api.keep_whole(file)
        late, key = self._late_records(file, is_late, is_passed=surplus(listed, taken))
        rest, changed = self._api.rows_of([new.file, late], self._selection)
        column = changed.schema.find(self._path)
        return PassedRows(
            rest=Increment(rest, cursor),
            value=trees.column(column.name) if column else None,
            key=key,
            changed=changed if late.has_records else None,
            doubtful=changed if late.has_records else None,
            has_lost_rows=bool(surplus(known, listed).any()),
            is_first_check=not loaded,
        )

    def _late_records(self, file: RecordFile, is_late: Flags, *, is_passed: Flags) -> tuple[RecordFile, list[str]]:
        """With the key that tells them apart. Without one, those that share their values have to be counted too."""
        if not is_late.any():
            return file._replace(has_records=False), []
        schema = self._api.columns()
        if (not schema or schema.find(_ID)) and _has_unique_ids(file):
            return file.only(is_late), [_ID]
        values = {repr(value_at(record, self._path)) for record in compress(file.records(), is_late)}
        is_tied = [repr(value_at(record, self._path)) in values for record in file.records()]
        return file.only(is_late | (is_passed & is_tied)), []

    def _fields(self, file: RecordFile) -> list[str]:
        schema = self._api.columns()
        return self._with_identity(schema.names if schema else {key for record in file.records() for key in record})

    def _with_identity(self, keys: Iterable[str]) -> list[str]:
        """The keys that are read, and those that tell records apart."""
        return sorted({key.lower() for key in (*keys, _ID, self._path, self._path.partition(".")[0])})

    def _as_of_now(self, blocks: dict[str, str], fields: list[str], whole: Download[Any]) -> LoadedRecords:
        now = self._api.lake.now.isoformat()
        return LoadedRecords(blocks, fields, now, paging_digest(self._paging), whole.total_place)


def _moved(tracker: CursorTracker, loaded: LoadedRecords | None) -> dict[str, Any]:
    return {**tracker.cursor(), "loaded": loaded._asdict() if loaded else None}


def _has_unique_ids(file: RecordFile) -> bool:
    ids = [repr(record.get(_ID)) for record in file.records()]
    return len(set(ids)) == len(ids) and "None" not in ids
