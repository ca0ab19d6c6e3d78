"""The records of a JSON API, as rows. Its pages go to a file one by one, from which the engine reads them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic, RunError
from millpond.engines import FILE_NUMBER, Frame, trees
from millpond.sql.types import Schema
from millpond.stores.columns.schemas import lacking_providers, read_schema
from millpond.stores.files.formats.json import JsonFileDataObject
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.selection import EVERYTHING, Selection, StoredFile
from millpond.stores.store import Ability, Contents, Lake
from millpond.stores.tracking.increments import Increment
from millpond.stores.web.base import WebStore
from millpond.stores.web.paging import UNDECLARED, Incremental, Paging

if TYPE_CHECKING:
    import httpx

    from millpond.stores.web.cursor import CursorTracker, Since
    from millpond.stores.web.http import HttpSession
    from millpond.stores.web.pages import PageWalk
    from millpond.stores.web.seams import ApiPage

_MOST_READS = 4
Tracker = TypeVar("Tracker", bound="CursorTracker | None")


class ApiRequest(NamedTuple):
    """How to ask for a list of records, and how to find them in the answers."""

    parameters: Mapping[str, object]
    paging: Paging
    records_path: str | None
    may_lack_records: bool = False


class ApiStore(WebStore):
    """A web service whose answers are records in JSON."""

    ignored_settings = "allow_shifting_pages incremental_look_back verify_passed_rows"
    schema_settings = "schema_"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})
    default_headers: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}
    sends_ties: ClassVar[bool] = False
    """Whether it is known to send the records that have the very value which it is asked for."""

    schema_: str | None = Setting(default=None, alias="schema")
    """The fields to read and their types, as DDL or `PROVIDER#file`. Without it, they follow from each load."""
    allow_shifting_pages: bool = False
    """Do not make sure that offsets and numbered pages join up. A list that changes may then lose or repeat records."""
    incremental_look_back: Annotated[int, Setting(ge=0, le=10**9)] | None = None
    """How far back an incremental load looks for late records: in seconds for a time, else as a number of records.

    The default is 3600 for a time, and otherwise 1000.
    """
    verify_passed_rows: bool = True
    """Where the API gives the number of all its records, ask for that in each load, to find out if some were missed."""

    @property
    @abstractmethod
    def cursor_path(self) -> str | None:
        """Where a record has the value that increments follow."""

    @abstractmethod
    def request(self, lake: Lake, since: Since) -> ApiRequest:
        """Asks for the records from a cursor's value on."""

    def can(self, ability: Ability) -> bool:
        return self.cursor_path is not None if ability == "read increments" else super().can(ability)

    def declared_schema(self, lake: Lake) -> Schema | None:
        return read_schema(self, "schema_", lake.pipeline)

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_")

    def open(self, lake: Lake) -> Contents:
        return _ApiContents(self, lake)


class RestApiDataObject(ApiStore):
    """The records of a JSON API, from all of its pages, which any action reads as rows."""

    ignored_settings = "url paging records_may_be_missing"

    url: str
    """The address of the list, with any filters and the size of a page in its query."""
    records_path: str | None = None
    """Where the records are in an answer, such as `data.items`. Without it, the answer is their list."""
    records_may_be_missing: bool = False
    """Take an answer that lacks `recordsPath` for an empty page, and not for an error."""
    paging: Paging | None = None
    """How to get the next page. Without it, the `Link` header is followed."""
    incremental: Incremental | None = None
    """How an action with DataObjectStateIncrementalMode asks for what is new."""

    @property
    def cursor_path(self) -> str | None:
        return self.incremental.path if self.incremental else None

    def request(self, lake: Lake, since: Since) -> ApiRequest:
        parameters = {}
        if self.incremental and (value := since.value or self.incremental.initial_value):
            parameters[self.incremental.parameter] = value
        return ApiRequest(parameters, self.paging or UNDECLARED, self.records_path, self.records_may_be_missing)


class _Download(NamedTuple, Generic[Tracker]):
    file: SourceFile
    tracker: Tracker
    total_place: str | None
    """Where the answers gave just the number of records that came."""


class _ApiContents(Contents):
    store: ApiStore
    _whole: SourceFile | None = None

    @property
    def exists(self) -> bool:
        return True

    def columns(self) -> Schema | None:
        return self.store.declared_schema(self.lake)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        # A second download would cost requests, and could give other rows.
        if not self._whole or not Path(self._whole.path).exists():
            with self.store.session(self.lake.secrets) as session:
                self._whole = self._download(session, lambda: None).file
        if not self._whole.stored.size:
            return self.lake.engine.empty(schema) if (schema := self.columns()) else None
        return self._rows(self._whole, selection)

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        from millpond.stores.web.cursor import CursorTracker, Since, opened
        from millpond.stores.web.tally import Tally, paging_digest

        store = self.store
        stored = opened(cursor, store)
        if store.sends_ties:
            stored["sends_ties"] = True
        start = partial(CursorTracker, store, store.cursor_path or "", stored, store.incremental_look_back)
        paging = paging_digest(store.request(self.lake, Since()).paging)
        tally = Tally(*stored["tally"]) if stored.get("tally") and store.verify_passed_rows else None
        with store.session(self.lake.secrets) as session:
            # It is asked for first, so that a record which comes meanwhile does not look like a missed one.
            total = self._total(session, tally.total_place) if tally and tally.total_place else 0
            found = self._download(session, start)
            if found.tracker.may_lack_ties:
                found = self._download(session, partial(start, from_floor=True))
            new = found.tracker.new
            if tally and tally.paging == paging and total <= tally.loaded + new:
                tally = tally._replace(loaded=tally.loaded + new)
            elif tally or (new and store.verify_passed_rows):
                # A total may be a guess, so only the whole list tells.
                whole = self._download(session, partial(start, from_start=True)) if cursor else found
                if tally:
                    tally.refuse_missed(store, whole.tracker.records - whole.tracker.new)
                tally = Tally(whole.tracker.records, whole.total_place, paging)
        if not found.file.stored.size:
            return None
        return Increment(self._rows(found.file, selection), {**found.tracker.cursor(), "tally": tally and list(tally)})

    def _total(self, session: HttpSession, place: str) -> int:
        """The number of all records, from the first page of the whole list. 0 if that does not tell."""
        from millpond.stores.web.cursor import Since

        walk, url = self._walk(session, Since())
        return dict(walk.totals(next(walk.pages(url)))).get(place, 0)

    def _download(self, session: HttpSession, start: Callable[[], Tracker]) -> _Download[Tracker]:
        """Reads the list, and again from its first page if it shifts. `start` gives the tracker for one read."""
        from millpond.stores.web.cursor import Since
        from millpond.stores.web.seams import ShiftedListError

        store = self.store
        for _ in range(_MOST_READS):
            tracker = start()
            walk, url = self._walk(session, Since() if tracker is None else tracker.since)
            with suppress(ShiftedListError):
                return _Download(self._write(_texts(walk.pages(url), tracker)), tracker, walk.total_place)
        message = f"the records of '{store.id}' moved between its pages in each of {_MOST_READS} reads"
        hint = (
            "ask for larger pages or for the oldest records first, or page by a cursor; to take the pages as they"
            " come, with records missing or repeated, set allowShiftingPages = true"
        )
        raise RunError(message, store.origin_of("paging"), hint)

    def _walk(self, session: HttpSession, since: Since) -> tuple[PageWalk, httpx.URL]:
        """With the address of its first page."""
        from millpond.stores.web.http import with_parameters
        from millpond.stores.web.pages import PageWalk

        store = self.store
        request = store.request(self.lake, since)
        walk = PageWalk(
            store, session, request.paging, request.records_path, request.may_lack_records, store.allow_shifting_pages
        )
        return walk, with_parameters(session.home, request.parameters)

    def _write(self, pages: Iterator[str]) -> SourceFile:
        """Writes one array with a line for each page, so that a message about a line names the page."""
        path = self.lake.scratch.folder() / "pages.json"
        has_records = False
        with path.open("w", encoding="utf-8") as file:
            for text in pages:
                if text:
                    file.write("," if has_records else "[")
                    file.write(text.replace("\n", " ").replace("\r", " "))
                    has_records = True
                file.write("\n")
            file.write("]")
        size = path.stat().st_size if has_records else 0
        return SourceFile(str(path), f"{self.store.id}, page", StoredFile(path.name, size, 0))

    def _rows(self, file: SourceFile, selection: Selection) -> Frame:
        store = self.store
        reader = JsonFileDataObject.model_construct(
            id=store.id, written=store.written, path=file.path, allow_missing_columns=("*",)
        )
        around = Surroundings(self.lake, store.id, list, lambda _: [], is_increment=store.has_increments)
        [batch] = reader.decode(self.lake, [file], self.columns(), around)
        columns = (trees.column(name) for name in batch.rows.schema.names if name != FILE_NUMBER)
        return self.lake.engine.select(batch.rows, *columns, where=selection.condition())


def _texts(pages: Iterator[ApiPage], tracker: CursorTracker | None) -> Iterator[str]:
    """The records to take from each page."""
    for page in pages:
        yield tracker.new_records(page) if tracker else page.text
    if tracker:
        yield tracker.late_ties()
