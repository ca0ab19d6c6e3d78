"""Makes sure that no record falls between two pages that are asked for by their position in a list.

When a record is added or deleted in mid-read, those after it shift, so one would be read twice or not at all.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx

from millpond.stores.web.documents import item_texts

_POSITION = re.compile(
    r"\$?skip|(page\W?)?offset|start(_?(at|index))?|page\W?_?(number|num|no|index)?\]?|page\[offset\]", re.IGNORECASE
)


class ApiPage(NamedTuple):
    """One answer of an API."""

    number: int
    url: httpx.URL
    """The address that was asked for."""
    response: httpx.Response
    content: Any
    records: list[Any]
    text: str
    """The records as they were written, with commas between them."""

    def without_first(self) -> ApiPage:
        first = next(item_texts(self.text))
        return self._replace(records=self.records[1:], text=self.text[len(first) :].lstrip(", \t\r\n"))


class ShiftedListError(Exception):
    """The pages that have been read no longer join up."""


def names_position(url: httpx.URL) -> bool:
    """Whether a link or a cursor is an offset or a page number after all."""
    return any(value.isdecimal() and _POSITION.fullmatch(name) for name, value in url.params.items())


def continues(earlier: ApiPage, overlapping: ApiPage) -> bool:
    """Whether a page starts with the last record of an earlier one."""
    return bool(overlapping.records) and _is_last_of(earlier, overlapping.records[0])


def confirm(earlier: ApiPage, later: ApiPage, fetch: Callable[[httpx.URL, int], ApiPage]) -> None:
    """Asks for the earlier page again. If it still ends as it did, nothing moved while the later one was made."""
    again = fetch(earlier.url, earlier.number).records
    size = len(earlier.records)
    # A last page may have grown, but then no page can come after it.
    has_its_size = len(again) == size if later.records else len(again) >= size
    if not (has_its_size and _is_last_of(earlier, again[size - 1])):
        raise ShiftedListError


def _is_last_of(page: ApiPage, record: Any) -> bool:
    """A record with an id of its own is known by that, as other fields may differ from request to request."""
    last = page.records[-1]
    if record == last:
        return True
    id_ = last.get("id")
    return id_ is not None and record.get("id") == id_ and sum(one.get("id") == id_ for one in page.records) == 1
