"""The records of a JSON API, as rows. Its pages go to a file one by one, from which the engine reads them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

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
from millpond.stores.web.paging import Incremental, Paging

if TYPE_CHECKING:
    from millpond.stores.web.cursor import CursorTracker, Since
    from millpond.stores.web.http import HttpSession

_BY_LINK_HEADER = Paging.model_construct(by="Link")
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

    ignored_settings = "allow_shifting_pages"
    schema_settings = "schema_"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})
    default_headers: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}
    sends_ties: ClassVar[bool] = False
    """Whether it is known to send the records that have the very value which it is asked for."""

    schema_: str | None = Setting(default=None, alias="schema")
    """The fields to read and their types, as DDL or `PROVIDER#file`. Without it, they follow from each load."""
    allow_shifting_pages: bool = False
    """Do not make sure that offsets and numbered pages join up. A list that changes may then lose or repeat records."""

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
        return ApiRequest(parameters, self.paging or _BY_LINK_HEADER, self.records_path, self.records_may_be_missing)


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
            self._whole, _ = self._download(lambda: None)
        if not self._whole.stored.size:
            return self.lake.engine.empty(schema) if (schema := self.columns()) else None
        return self._rows(self._whole, selection)

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        from millpond.stores.web.cursor import CursorTracker, opened

        store = self.store
        stored = opened(cursor, store)
        if store.sends_ties:
            stored["sends_ties"] = True
        start = partial(CursorTracker, store, store.cursor_path or "", stored)
        file, tracker = self._download(start)
        if tracker.may_lack_ties:
            file, tracker = self._download(partial(start, from_floor=True))
        return Increment(self._rows(file, selection), tracker.cursor()) if file.stored.size else None

    def _download(self, start: Callable[[], Tracker]) -> tuple[SourceFile, Tracker]:
        """Reads the list, and again from its first page if it shifts. `start` gives the tracker for one read."""
        from millpond.stores.web.seams import ShiftedListError

        store = self.store
        with store.session(self.lake.secrets) as session:
            for _ in range(_MOST_READS):
                tracker = start()
                with suppress(ShiftedListError):
                    return self._write(self._texts(session, tracker)), tracker
        message = f"the records of '{store.id}' moved between its pages in each of {_MOST_READS} reads"
        hint = (
            "ask for larger pages or for the oldest records first, or page by a cursor; to take the pages as they"
            " come, with records missing or repeated, set allowShiftingPages = true"
        )
        raise RunError(message, store.origin_of("paging"), hint)

    def _texts(self, session: HttpSession, tracker: CursorTracker | None) -> Iterator[str]:
        """The records to take from each page."""
        from millpond.stores.web.cursor import Since
        from millpond.stores.web.http import with_parameters
        from millpond.stores.web.pages import PageWalk

        store = self.store
        request = store.request(self.lake, tracker.since if tracker else Since())
        walk = PageWalk(
            store, session, request.paging, request.records_path, request.may_lack_records, store.allow_shifting_pages
        )
        for page in walk.pages(with_parameters(session.home, request.parameters)):
            yield tracker.new_records(page) if tracker else page.text
        if tracker:
            yield tracker.late_ties()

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
