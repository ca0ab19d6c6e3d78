"""The records of a JSON API, as rows. Its pages go to a file one by one, from which the engine reads them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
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
    from millpond.stores.web.cursor import CursorTracker

_BY_LINK_HEADER = Paging.model_construct(by="Link")


class ApiRequest(NamedTuple):
    """How to ask for a list of records, and how to find them in the answers."""

    parameters: Mapping[str, object]
    paging: Paging
    records_path: str | None
    may_lack_records: bool = False


class ApiStore(WebStore):
    """A web service whose answers are records in JSON."""

    schema_settings = "schema_"
    abilities: ClassVar[frozenset[Ability]] = frozenset({"read rows"})
    default_headers: ClassVar[Mapping[str, str]] = {"Accept": "application/json"}

    schema_: str | None = Setting(default=None, alias="schema")
    """The fields to read and their types, as DDL or `PROVIDER#file`. Without it, they follow from each load."""

    @property
    @abstractmethod
    def cursor_path(self) -> str | None:
        """Where a record has the value that increments follow."""

    @abstractmethod
    def request(self, lake: Lake, since: str | None, repeats: int) -> ApiRequest:
        """Asks for the records from a cursor's value on, of which `repeats` have been loaded before."""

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

    def request(self, lake: Lake, since: str | None, repeats: int) -> ApiRequest:
        parameters = {}
        if self.incremental and (value := since or self.incremental.initial_value):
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
            self._whole = self._download(None)
        if not self._whole.stored.size:
            return self.lake.engine.empty(schema) if (schema := self.columns()) else None
        return self._rows(self._whole, selection)

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        from millpond.stores.web.cursor import CursorTracker

        tracker = CursorTracker(self.store, self.store.cursor_path or "", cursor)
        file = self._download(tracker)
        return Increment(self._rows(file, selection), tracker.cursor()) if file.stored.size else None

    def _download(self, tracker: CursorTracker | None) -> SourceFile:
        """Writes one array with a line for each page, so that a message about a line names the page."""
        from millpond.stores.web.http import with_parameters
        from millpond.stores.web.pages import PageWalk

        store = self.store
        request = store.request(self.lake, tracker.since if tracker else None, len(tracker.loaded) if tracker else 0)
        path = self.lake.scratch.folder() / "pages.json"
        has_records = False
        with store.session(self.lake.secrets) as session, path.open("w", encoding="utf-8") as file:
            walk = PageWalk(store, session, request.paging, request.records_path, request.may_lack_records)
            for page in walk.pages(with_parameters(session.home, request.parameters)):
                if text := tracker.new_records(page) if tracker else page.text:
                    file.write("," if has_records else "[")
                    file.write(text.replace("\n", " ").replace("\r", " "))
                    has_records = True
                file.write("\n")
            file.write("]")
        size = path.stat().st_size if has_records else 0
        return SourceFile(str(path), f"{store.id}, page", StoredFile(path.name, size, 0))

    def _rows(self, file: SourceFile, selection: Selection) -> Frame:
        store = self.store
        reader = JsonFileDataObject.model_construct(id=store.id, written=store.written, path=file.path)
        around = Surroundings(self.lake, store.id, list, lambda _: [], is_increment=store.has_increments)
        [batch] = reader.decode(self.lake, [file], self.columns(), around)
        columns = (trees.column(name) for name in batch.rows.schema.names if name != FILE_NUMBER)
        return self.lake.engine.select(batch.rows, *columns, where=selection.condition())
