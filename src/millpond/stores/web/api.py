"""The records of a JSON API, as rows. Its pages go to a file one by one, from which the engine reads them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

from pydantic import Field as Setting

from millpond.diagnostics import Diagnostic
from millpond.engines import FILE_NUMBER, Frame, trees
from millpond.model.durations import parse_duration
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
    from millpond.stores.web.cursor import Since
    from millpond.stores.web.record_file import RecordFile


class ApiRequest(NamedTuple):
    """How to ask for a list of records, and how to find them in the answers."""

    parameters: Mapping[str, object]
    paging: Paging
    records_path: str | None
    may_lack_records: bool = False


class ApiStore(WebStore):
    """A web service whose answers are records in JSON."""

    ignored_settings = "allow_shifting_pages incremental_look_back verify_passed_rows verify_every"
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
    """Have incremental loads compare the whole list with what was loaded, to find records that were dated back."""
    verify_every: str = "20 hours"
    """The time after which an incremental load makes that comparison again. With `0 seconds`, each one does."""

    @property
    def verify_interval(self) -> timedelta:
        duration = parse_duration(self.verify_every)
        assert duration
        return duration.length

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

    def problems(self) -> Iterator[Diagnostic]:
        yield from super().problems()
        if not parse_duration(self.verify_every) or self.verify_interval < timedelta():
            yield self.problem("verify_every", f"'{self.verify_every}' is no length of time", 'such as "7 days"')

    def lacks(self) -> Iterator[Diagnostic]:
        yield from super().lacks()
        yield from lacking_providers(self, "schema_")

    def open(self, lake: Lake) -> Contents:
        return ApiContents(self, lake)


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


class ApiContents(Contents):
    """The records that an API gives, as rows."""

    store: ApiStore
    _whole: RecordFile | None = None

    @property
    def exists(self) -> bool:
        return True

    def columns(self) -> Schema | None:
        return self.store.declared_schema(self.lake)

    def read(self, selection: Selection = EVERYTHING) -> Frame | None:
        from millpond.stores.web.downloads import Downloads

        # A second download would cost requests, and could give other rows.
        if not self._whole or not self._whole.path.exists():
            with self.store.session(self.lake.secrets) as session:
                self._whole = Downloads(self.store, self.lake, session).all_records().file
        if not self._whole.has_records:
            return self.lake.engine.empty(schema) if (schema := self.columns()) else None
        return self.rows_of([self._whole], selection)[0]

    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        from millpond.stores.web.increments import ApiReading

        return ApiReading(self, cursor, selection).increment()

    def keep_whole(self, file: RecordFile) -> None:
        """Lets `read` use a download of all records."""
        self._whole = file

    def rows_of(self, files: Sequence[RecordFile], selection: Selection) -> list[Frame]:
        """The rows of each file, with the same columns. If none has records, the whole list gives those."""
        store = self.store
        engine = self.lake.engine
        sources = {file: self._source_file(file) for file in files if file.has_records}
        if not sources:
            whole = self.read(selection)
            assert whole
            return [engine.empty(whole.schema) for _ in files]
        reader = JsonFileDataObject.model_construct(
            id=store.id, written=store.written, path=str(files[0].path), allow_missing_columns=("*",)
        )
        around = Surroundings(self.lake, store.id, list, lambda _: [], is_increment=store.has_increments)
        rows = {}
        for batch in reader.decode(self.lake, list(sources.values()), self.columns(), around):
            names = [name for name in batch.rows.schema.names if name != FILE_NUMBER]
            for number, source in enumerate(batch.files):
                is_own = trees.same(trees.column(FILE_NUMBER), trees.literal(number))
                own = engine.select(batch.rows, where=is_own) if len(batch.files) > 1 else batch.rows
                rows[source.path] = engine.select(own, *map(trees.column, names), where=selection.condition())
        nothing = engine.empty(next(iter(rows.values())).schema)
        return [rows[str(file.path)] if file.has_records else nothing for file in files]

    def _source_file(self, file: RecordFile) -> SourceFile:
        stored = StoredFile(file.path.name, file.path.stat().st_size, 0)
        return SourceFile(str(file.path), f"{self.store.id}, page", stored)
