"""The settings that say how an API hands out its records: in which pages, and from which point on."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pydantic import NonNegativeInt
from pydantic.alias_generators import to_camel

from millpond.diagnostics import Diagnostic
from millpond.model import Settings

_USED_SETTINGS = {
    "Link": {"path", "header", "total_path", "has_more_path"},
    "Cursor": {"parameter", "path", "header", "total_path", "has_more_path"},
    "Offset": {"parameter", "start", "total_path", "has_more_path"},
    "PageNumber": {"parameter", "start", "total_path", "has_more_path"},
    "None": set(),
}


class Paging(Settings):
    """How to get from one page to the next."""

    by: Literal["Link", "Cursor", "Offset", "PageNumber", "None"]
    """`Link` follows an address that the answer gives. The others set `parameter`, and `None` reads one page."""
    parameter: str | None = None
    """The query parameter that takes the cursor, the offset or the page number."""
    path: str | None = None
    """Where the link or the cursor is in the answer, such as `meta.next`. `data.-1.id` is the last record's id."""
    header: str | None = None
    """The header that holds the link or the cursor. A link with neither this nor `path` is the `Link` header's."""
    start: NonNegativeInt | None = None
    """The number of the first page, which must be given, or the first offset, which is otherwise 0."""
    total_path: str | None = None
    """Where the answer gives the number of all records. It is an error if the pages end with fewer."""
    has_more_path: str | None = None
    """Where the answer has a value that is false, null or missing on the last page."""

    def problems(self) -> Iterator[Diagnostic]:
        used = _USED_SETTINGS[self.by]
        for field in sorted(self.model_fields_set - used - {"by", "written"}):
            yield self.problem(field, f"paging by {self.by} has no use for {to_camel(field)}", "remove it")
        if "parameter" in used and not self.parameter:
            yield self.problem("by", f"paging by {self.by} needs a parameter", "name the query parameter that it sets")
        if self.path and self.header:
            yield self.problem("header", "path and header exclude each other", "keep one")
        if self.by == "Cursor" and not (self.path or self.header):
            yield self.problem("by", "paging by Cursor needs a path or a header", "say where the answer has the cursor")
        if self.by == "PageNumber" and self.start is None:
            hint = "set start to 0 or 1, as the API counts; a wrong guess would lose the first page"
            yield self.problem("by", "paging by PageNumber needs the number of the first page", hint)


UNDECLARED = Paging.model_construct(by="Link")
"""Where a project says nothing of pages."""


class Incremental(Settings):
    """How to ask for the records that are new or have changed."""

    parameter: str
    """The query parameter, such as `updated_since`. It gets the highest loaded value of `path`, or one before."""
    path: str
    """Where each record has that value: a number, an ISO date or time, or an id of fixed length that rises."""
    initial_value: str | None = None
    """The parameter's value in the first load. Without it, the parameter is left out then."""
