"""The records of a JSON API as rows. Its pages go to a file one by one, from which the engine reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from millpond.engines import FILE_NUMBER, Frame, trees
from millpond.sql.types import Schema
from millpond.stores.files.formats.json import JsonFileDataObject
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.surroundings import Surroundings
from millpond.stores.selection import EVERYTHING, Selection, StoredFile
from millpond.stores.store import Contents
from millpond.stores.web.api_settings import ApiSettings

if TYPE_CHECKING:
    from millpond.stores.web.record_file import RecordFile


class ApiReader(Contents):
    """The records that an API gives, as rows."""

    store: ApiSettings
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
