"""The data object for a JSON API, and the base of those for particular kinds of API."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from millpond.stores.selection import EVERYTHING, Selection
from millpond.stores.store import Contents, Lake
from millpond.stores.tracking.increments import Increment
from millpond.stores.web.api_reader import ApiReader
from millpond.stores.web.api_settings import ApiRequest, ApiSettings
from millpond.stores.web.paging import UNDECLARED, Incremental, Paging

if TYPE_CHECKING:
    from millpond.stores.web.cursor import Since


class ApiStore(ApiSettings):
    """A web service whose records are read as rows, whole or from a cursor on."""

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


class _ApiContents(ApiReader):
    def increment(self, cursor: Any, selection: Selection = EVERYTHING) -> Increment | None:
        from millpond.stores.web.increments import ApiReading

        return ApiReading(self, cursor, selection).increment()
