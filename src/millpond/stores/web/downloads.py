"""Reads an API's list into a file, and again from its first page if it shifts meanwhile."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import httpx

from millpond.diagnostics import RunError
from millpond.stores.store import Lake
from millpond.stores.web.api_settings import ApiSettings
from millpond.stores.web.cursor import CursorTracker, Since
from millpond.stores.web.http import HttpSession, with_parameters
from millpond.stores.web.pages import PageWalk
from millpond.stores.web.record_file import RecordFile
from millpond.stores.web.seams import ApiPage, ShiftedListError

_MOST_READS = 4
Tracker = TypeVar("Tracker", bound=CursorTracker | None)


class Download(NamedTuple, Generic[Tracker]):
    """One read of a list that has gone through."""

    file: RecordFile
    tracker: Tracker
    total_place: str | None
    """Where the answers gave just the number of records that came."""


@dataclass(frozen=True)
class Downloads:
    """The reads of one API in one session."""

    store: ApiSettings
    lake: Lake
    session: HttpSession

    def new_records(self, start: Callable[[], CursorTracker]) -> Download[CursorTracker]:
        """`start` gives the tracker for one read."""
        return self._read(start, Since())

    def all_records(self, *, ignores_limit: bool = False) -> Download[None]:
        return self._read(lambda: None, Since(ignores_limit=ignores_limit))

    def total(self, place: str) -> int:
        """The number of all records, from the first page of the whole list. 0 if that does not tell."""
        walk, url = self._walk(Since())
        return dict(walk.totals(next(walk.pages(url)))).get(place, 0)

    def _read(self, start: Callable[[], Tracker], since: Since) -> Download[Tracker]:
        """`since` holds where there is no tracker."""
        store = self.store
        for _ in range(_MOST_READS):
            tracker = start()
            walk, url = self._walk(since if tracker is None else tracker.since)
            with suppress(ShiftedListError):
                file = RecordFile.write(self.lake.scratch.folder(), _texts(walk.pages(url), tracker))
                return Download(file, tracker, walk.total_place)
        message = f"the records of '{store.id}' moved between its pages in each of {_MOST_READS} reads"
        hint = (
            "ask for larger pages or for the oldest records first, or page by a cursor; to take the pages as they"
            " come, with records missing or repeated, set allowShiftingPages = true"
        )
        raise RunError(message, store.origin_of("paging"), hint)

    def _walk(self, since: Since) -> tuple[PageWalk, httpx.URL]:
        """With the address of its first page."""
        store = self.store
        request = store.request(self.lake, since)
        listing = (request.paging, request.records_path, request.may_lack_records, store.allow_shifting_pages)
        return PageWalk(store, self.session, *listing), with_parameters(self.session.home, request.parameters)


def _texts(pages: Iterator[ApiPage], tracker: CursorTracker | None) -> Iterator[str]:
    """The records to take from each page."""
    for page in pages:
        yield tracker.new_records(page) if tracker else page.text
    if tracker:
        yield tracker.late_ties()
