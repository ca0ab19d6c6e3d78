"""Reads what is new in an API: the records from its cursor on, and those that its filter hides.

No request can ask for a record that was dated back, or changed under its old value. So the whole list is compared with
the digests of what was loaded. A project may space that out, but not while the API's total shows that there are more.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

from millpond.engines import Frame, trees
from millpond.sql.types import DataType, StructType
from millpond.stores.selection import Selection
from millpond.stores.tracking.digest_blocks import with_digests
from millpond.stores.tracking.increments import Increment
from millpond.stores.tracking.passed import PassedRows, PassedRowsError
from millpond.stores.web.api_reader import ApiReader
from millpond.stores.web.cursor import CursorTracker, Since, opened
from millpond.stores.web.documents import plain_path
from millpond.stores.web.downloads import Download, Downloads
from millpond.stores.web.loaded import ENTRY_LETTERS, LoadedRecords, PassedRecords, checksum, entries_of, paging_digest
from millpond.stores.web.record_file import RecordFile


class ApiReading:
    """One look at an API, from a cursor."""

    def __init__(self, api: ApiReader, cursor: Any, selection: Selection) -> None:
        self._api = api
        self._store = store = api.store
        self._selection = selection
        self._is_first = not cursor
        self._path = plain_path(store.cursor_path or "")
        self._key = [name.lower() for name in store.primary_key or ["id"]]
        self._paging = store.request(api.lake, Since()).paging
        self._cursor = opened(cursor, store)
        if store.sends_ties:
            self._cursor["sends_ties"] = True
        if self._is_first and (schema := api.columns()):
            self._cursor["fields"] = self._with_identity(schema.names)
        stored = self._cursor.get("loaded") if store.verify_passed_rows else None
        self._loaded = LoadedRecords(**stored) if stored else None

    def increment(self) -> Increment | None:
        """Raises `PassedRowsError` if a loaded record has changed, or if it has compared the whole list."""
        store = self._store
        lake = self._api.lake
        loaded = self._loaded
        is_due = not loaded or loaded.is_due(lake.now, store.verify_interval, self._paging)
        with store.session(lake.secrets) as session:
            downloads = Downloads(store, lake, session)
            # It is asked for first, so that a record which comes meanwhile does not look like a missed one.
            total = downloads.total(loaded.total_place) if loaded and loaded.total_place and not is_due else 0
            new = self._new_records(downloads)
            if not store.verify_passed_rows:
                return self._sent(new, None)
            if self._is_first:
                fields = self._with_identity(self._names(new.file))
                entries = entries_of(new.file, self._key, fields)
                return self._sent(new, self._as_of_now(with_digests({}, entries), fields, entries, new))
            if loaded and not is_due:
                taken = "".join(entries_of(file, loaded.key, loaded.fields) for file in self._taken(new))
                edited = entries_of(self._edited(new), loaded.key, loaded.fields)
                listed = loaded.listed + len(taken) // ENTRY_LETTERS
                if total <= listed:
                    blocks = with_digests(loaded.blocks, taken + edited)
                    return self._sent(new, loaded._replace(blocks=blocks, listed=listed, checksum=None))
            whole = downloads.all_records(ignores_limit=True)
        if not (new.file.has_records or whole.file.has_records):
            return None
        self._api.keep_whole(whole.file)
        found, after = self._compared(new, whole)
        has_news = new.file.has_records or found.late.has_records or found.changed.has_records or new.tracker.late
        # With no interval, the time of a comparison is not worth a commit.
        if loaded and not (has_news or store.verify_interval) and after.is_like(loaded):
            return None
        raise self._report(new, found, after, whole.file, is_whole=True)

    def _new_records(self, downloads: Downloads) -> Download[CursorTracker]:
        look_back = self._store.incremental_look_back
        start = partial(CursorTracker, self._store, self._path, self._key, self._cursor, look_back)
        found = downloads.new_records(start)
        return downloads.new_records(partial(start, from_floor=True)) if found.tracker.may_lack_ties else found

    def _sent(self, new: Download[CursorTracker], loaded: LoadedRecords | None) -> Increment | None:
        """What the API's filter has let through."""
        tracker = new.tracker
        if tracker.late or tracker.edited:
            none = self._file([])
            tied = self._file([] if tracker.edits_have_keys else tracker.tied)
            has_keys = tracker.edits_have_keys and bool(tracker.edited)
            found = PassedRecords(none, self._edited(new), tied, none, has_keys, has_lost_rows=bool(tracker.edited))
            raise self._report(new, found, loaded, self._file(tracker.sent_again))
        if not new.file.has_records:
            return None
        [rows] = self._api.rows_of([new.file], self._selection)
        return Increment(rows, _moved(tracker, loaded))

    def _compared(self, new: Download[CursorTracker], whole: Download[None]) -> tuple[PassedRecords, LoadedRecords]:
        """Finds the records of the whole list that neither this load nor an earlier one has taken."""
        from millpond.stores.web.whole_list import WholeList

        counts = self._names(whole.file)
        fields = self._with_identity(counts)
        before = self._loaded or self._as_of_now({}, fields, "", whole)
        listed = WholeList(whole.file, before, self._taken(new), self._edited(new), new.tracker.take_if_passed)
        gained = {name for name, count in counts.items() if name not in before.fields and 0 < count < listed.size}
        entries = listed.entries(self._key, fields)
        loaded = self._as_of_now(listed.blocks(entries), fields, entries, whole)
        return listed.findings(self._path, gained), loaded

    def _report(
        self,
        new: Download[CursorTracker],
        found: PassedRecords,
        loaded: LoadedRecords | None,
        others: RecordFile,
        *,
        is_whole: bool = False,
    ) -> PassedRowsError:
        """`others` are the records of the look-back that have come again, or else the whole list."""
        files = [*self._taken(new), found.late, found.changed, found.tied, found.unsure, others]
        frames = self._api.rows_of(files, self._selection)
        rest = frames[0]
        filled = (rows if file.has_records else None for file, rows in zip(files, frames, strict=True))
        _, recent, older, changed, tied, unsure, known = filled
        passed = PassedRows(
            rest=Increment(rest, _moved(new.tracker, loaded)),
            value=_value(rest.schema, self._path),
            key=self._key if found.has_keys and all(map(rest.schema.find, self._key)) else (),
            late=self._united(recent, older),
            neighbours=known if is_whole else self._united(rest, recent, known),
            changed=self._united(changed, tied, unsure),
            updated=None if found.is_first_check else changed,
            unchanged=self._united(tied, unsure),
            doubtful=self._united(changed, tied) if found.may_be_new or not found.has_keys else None,
            has_lost_rows=found.has_lost_rows,
            is_first_check=found.is_first_check,
        )
        return PassedRowsError(f"the cursor of '{self._store.id}'", self._store.origin_of("incremental"), passed)

    def _united(self, *frames: Frame | None) -> Frame | None:
        filled = list(filter(None, frames))
        return self._api.lake.engine.union(filled) if filled else None

    def _taken(self, new: Download[CursorTracker]) -> list[RecordFile]:
        """The records that are certainly new: those in order, and the late ones."""
        return [new.file, self._file(new.tracker.late)]

    def _edited(self, new: Download[CursorTracker]) -> RecordFile:
        return self._file(new.tracker.edited)

    def _file(self, records: Sequence[str]) -> RecordFile:
        return RecordFile.write(self._api.lake.scratch.folder(), [",".join(records)])

    def _names(self, file: RecordFile) -> Counter[str]:
        """The fields that are read, in lower case. Without a schema, each with the number of records that have it."""
        if schema := self._api.columns():
            return Counter(dict.fromkeys(map(str.lower, schema.names), 0))
        return Counter(name.lower() for record in file.records() for name in record)

    def _with_identity(self, names: Iterable[str]) -> list[str]:
        """These fields, and those that tell records apart."""
        return sorted({name.lower() for name in (*names, *self._key, self._path, self._path.partition(".")[0])})

    def _as_of_now(
        self, blocks: dict[str, str], fields: list[str], entries: str, whole: Download[Any]
    ) -> LoadedRecords:
        """`entries` are those of the listed records."""
        listed = len(entries) // ENTRY_LETTERS
        paging = paging_digest(self._paging)
        now = self._api.lake.now.isoformat()
        return LoadedRecords(blocks, self._key, fields, listed, now, paging, whole.total_place, checksum(entries))


def _moved(tracker: CursorTracker, loaded: LoadedRecords | None) -> dict[str, Any]:
    return {**tracker.cursor(), "loaded": loaded._asdict() if loaded else None}


def _value(type_: DataType, path: str, parent: trees.Node | None = None) -> trees.Node | None:
    """The column or nested field at a path, if there is one."""
    if not isinstance(type_, StructType):
        return None
    name, _, rest = (path, "", "") if type_.find(path) else path.partition(".")
    if not (field := type_.find(name)):
        return None
    value = trees.column(field.name) if parent is None else trees.member(parent, field.name)
    return _value(field.type, rest, value) if rest else value
