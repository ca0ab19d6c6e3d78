"""Walks through the pages of a JSON API. Pages that end in an unexpected way are an error, never a shorter list."""

from __future__ import annotations

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import httpx
from xxhash import xxh3_64_intdigest

from millpond.diagnostics import RunError, suggest
from millpond.diagnostics.wording import counted
from millpond.stores.web.base import WebStore
from millpond.stores.web.documents import MISSING, JsonAnswer, parse_answer, paths_in, plain_path, value_at
from millpond.stores.web.http import HttpSession, StatusError, with_parameters
from millpond.stores.web.links import header_link
from millpond.stores.web.paging import UNDECLARED, Paging
from millpond.stores.web.seams import ApiPage, confirm, continues, names_position
from millpond.stores.web.signs import Signs, Total, is_set

MAX_PAGES = 1_000_000
MAX_PAGE_BYTES = 256 * 2**20
_REFUSALS = (400, 404, 416, 422)


@dataclass
class PageWalk:
    """The requests for one list of records."""

    store: WebStore
    session: HttpSession
    paging: Paging
    records_path: str | None
    may_lack_records: bool = False
    allows_shifts: bool = False
    total_place: str | None = None
    """After the last page: where the answers gave just the number of records that came."""
    _takes_any_offset: bool = True

    def pages(self, first: httpx.URL) -> Iterator[ApiPage]:
        """Raises `ShiftedListError` if records have moved from one page to another meanwhile."""
        paging = self.paging
        url = self._numbered(first, pages=0, records=0) if paging.by in ("Offset", "PageNumber") else first
        asked = {xxh3_64_intdigest(str(url).encode())}
        count = 0
        whole = opening = None
        for number in range(1, MAX_PAGES + 1):
            if whole and (overlapping := self._overlapping(first, whole, count)):
                whole = overlapping
                page = whole.without_first()
            else:
                page = whole = self._after(whole, url, number)
            count += len(page.records)
            opening = opening or page
            yield page
            following = self._following(first, page, count)
            digest = xxh3_64_intdigest(str(following).encode())
            # A feed that has nothing more to give hands back the place that it was asked for.
            if following is None or (following == url and not page.records):
                self._check_end(page, count)
                if paging is UNDECLARED:
                    self._check_undeclared_end(opening, page, count)
                totals = (*self.totals(opening), *self.totals(page))
                self.total_place = next((total.place for total in totals if total.records == count), None)
                return
            if digest in asked:
                raise self._error(number, f"the pages lead back to {following}")
            asked.add(digest)
            url = following
        raise self._error(MAX_PAGES, "there are more pages than Millpond reads", "ask for larger pages")

    def totals(self, page: ApiPage) -> list[Total]:
        """What a page gives as the number of all records, or may."""
        if (declared := self._total(page)) is not None:
            return [Total("paging.totalPath", declared)]
        return list(Signs(page, self.records_path).totals())

    def _overlapping(self, first: httpx.URL, earlier: ApiPage, count: int) -> ApiPage | None:
        """The page from the last record of the earlier one on, which shows at no cost that the two join up."""
        if self.paging.by != "Offset" or self.allows_shifts or not self._takes_any_offset or len(earlier.records) < 2:
            return None
        try:
            page = self._fetch(self._numbered(first, pages=0, records=count - 1), earlier.number + 1)
        except StatusError as error:
            if error.response.status_code not in _REFUSALS:
                raise
        else:
            if continues(earlier, page) and page.text != earlier.text:
                return page
        self._takes_any_offset = False
        return None

    def _after(self, earlier: ApiPage | None, url: httpx.URL, number: int) -> ApiPage:
        paging = self.paging
        is_numbered = paging.by in ("Offset", "PageNumber")
        try:
            page = self._fetch(url, number)
        except StatusError as error:
            if earlier and is_numbered and error.response.status_code in (400, 404):
                self._confirm(earlier, earlier)
                hint = "if that is how this API ends its list, set paging.hasMorePath or paging.totalPath"
                raise self._error(number, error.diagnostics[0].message, hint) from None
            raise
        if earlier and (is_numbered or names_position(url)):
            self._confirm(earlier, page)
        if earlier and page.records and page.text == earlier.text and paging.parameter:
            hint = f"check that the API knows the parameter '{paging.parameter}', or set hasMorePath or totalPath"
            raise self._error(number, "it repeats the page before it", hint)
        return page

    def _confirm(self, earlier: ApiPage, later: ApiPage) -> None:
        if earlier.records and not self.allows_shifts:
            confirm(earlier, later, self._fetch)

    def _fetch(self, url: httpx.URL, number: int) -> ApiPage:
        body = io.BytesIO()
        response = self.session.download(url, body, MAX_PAGE_BYTES)
        if response.status_code == httpx.codes.NO_CONTENT:
            return ApiPage(number, url, response, None, [], "")
        try:
            text = body.getvalue().decode(response.charset_encoding or "utf-8").removeprefix("\ufeff")
            answer = parse_answer(text, self.records_path or "")
        except (ValueError, LookupError, RecursionError) as error:
            hint = "download other formats with a WebserviceFileDataObject"
            raise self._error(number, f"the answer is not JSON: {error}", hint) from None
        return ApiPage(number, url, response, answer.content, *self._records(answer, number))

    def _records(self, answer: JsonAnswer, number: int) -> tuple[list[Any], str]:
        records = answer.records
        if isinstance(records, list) and all(isinstance(record, dict) for record in records):
            return records, answer.records_text[1:-1].strip()
        if isinstance(records, dict) and self.records_path:
            return [records], answer.records_text
        paths = dict(paths_in(answer.content))
        if records is None or (records is MISSING and self.may_lack_records):
            if paths.get("error") or paths.get("errors"):
                raise self._error(number, "the answer reports an error, and has no records")
            return [], ""
        lists = [path for path, value in paths.items() if isinstance(value, list)]
        if isinstance(records, dict):
            hint = f'set recordsPath = "{lists[0]}"' if lists else 'if it is one record, set recordsPath = "$"'
            raise self._error(number, "the answer is an object, and not a list of records", hint)
        if records is not MISSING:
            raise self._error(number, "its records are not all JSON objects")
        close = suggest(self.records_path or "", lists, listing="it has lists at")
        hint = close or "if the API leaves an empty list out, set recordsMayBeMissing = true"
        raise self._error(number, f"the answer has no '{self.records_path}'", hint)

    def _numbered(self, first: httpx.URL, *, pages: int, records: int) -> httpx.URL:
        paging = self.paging
        position = (paging.start or 0) + (records if paging.by == "Offset" else pages)
        return with_parameters(first, {paging.parameter or "": position})

    def _following(self, first: httpx.URL, page: ApiPage, count: int) -> httpx.URL | None:
        paging = self.paging
        if paging.by == "None" or (paging.has_more_path and not is_set(self._has_more(page))):
            return None
        if paging.by in ("Offset", "PageNumber"):
            # A short page is not the last one: servers lower the size that they were asked for.
            total = self._total(page)
            is_last = not page.records or (total is not None and count >= total)
            return None if is_last else self._numbered(first, pages=page.number, records=count)
        pointer = self._pointer(page)
        if pointer in (MISSING, None, "") or pointer is False:
            return None
        if not isinstance(pointer, str | int) or (paging.by == "Link" and not isinstance(pointer, str)):
            raise self._error(page.number, f"'{paging.path}' is no {paging.by.lower()}", "correct paging")
        if paging.by == "Link":
            return page.response.url.join(str(pointer))
        return with_parameters(first, {paging.parameter or "": pointer})

    def _pointer(self, page: ApiPage) -> Any:
        """The link or the cursor that a page gives."""
        paging = self.paging
        if paging.path:
            return value_at(page.content, plain_path(paging.path))
        if paging.header and paging.header.lower() != "link":
            return page.response.headers.get(paging.header, MISSING)
        return header_link(page.response) or MISSING

    def _has_more(self, page: ApiPage) -> Any:
        return value_at(page.content, plain_path(self.paging.has_more_path or ""))

    def _total(self, page: ApiPage) -> int | None:
        if not (path := self.paging.total_path):
            return None
        total = str(value_at(page.content, plain_path(path)))
        if not total.isdecimal() and page.number == 1 and page.records:
            raise self._error(page.number, f"the answer has no number at '{path}'", "correct paging.totalPath")
        return int(total) if total.isdecimal() else None

    def _check_end(self, page: ApiPage, count: int) -> None:
        """Refuses a last page that shows that there are more."""
        paging = self.paging
        if count < (total := self._total(page) or 0):
            raise self._error(page.number, f"the pages end after {counted(count, 'record')} of {total:,}")
        if paging.has_more_path:
            has_more = self._has_more(page)
            if page.records and is_set(has_more) and not paging.total_path:
                raise self._error(page.number, "it says that there is more, but not where", "correct paging")
            is_unsure = has_more is MISSING
        else:
            is_unsure = paging.by in ("Link", "Cursor") and self._pointer(page) is MISSING
        if is_unsure and page.records and (sign := Signs(page, self.records_path).of_next_page()):
            raise self._unread(page, sign)

    def _check_undeclared_end(self, first: ApiPage, last: ApiPage, count: int) -> None:
        """With no word from the project on how the list ends, a cursor or a higher count is a sign of more too."""
        signs = Signs(last, self.records_path)
        sign = signs.of_longer_list(last.number, count) if count else None
        if last.number == 1:
            if sign := sign or (signs.of_cursor() if count else signs.of_next_page()):
                raise self._unread(last, sign)
        # A list that has grown or shrunk meanwhile has the higher count on only one of them.
        elif sign and Signs(first, self.records_path).of_longer_list(last.number, count):
            problem = f"the links end after {counted(count, 'record')}, and {sign} shows that there are more"
            hint = "ask for fewer records at a time; if the Link header does lead to all, set paging.by = Link"
            raise self._error(last.number, problem, hint)

    def _unread(self, page: ApiPage, sign: str) -> RunError:
        hint = "say in paging how to get them; if there are none, or one page is enough, set paging.by = None"
        return self._error(page.number, f"{sign} shows that there are more pages", hint)

    def _error(self, number: int, problem: str, hint: str | None = None) -> RunError:
        return RunError(f"'{self.store.id}', page {number}: {problem}", self.store.origin_of("paging"), hint)
