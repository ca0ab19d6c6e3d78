"""What an answer says of the rest of its list, in the words that APIs have for that."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

from millpond.stores.web.documents import MISSING, paths_in, plain_path, value_at
from millpond.stores.web.links import header_link
from millpond.stores.web.seams import ApiPage

# All of these match a name in lower case and with only its letters.
_THINGS = "(?:records?|results?|items?|entries|elements|rows|hits|objects|resources|matches)"
_PLACE = "(?:link|url|uri|href|path|token|cursor|offset|after|marker|start|startindex|skip|key|number|range)"
_NEXT = re.compile(
    rf"next(?:page|{_THINGS})?{_PLACE}?|has(?:more|next)[a-z]*|more(?:{_THINGS}|pages|data)?(?:available|incollection)?"
    r"|(?:next)?continuation(?:token|url|uri)?|(?:is)?truncated|lastevaluatedkey|exceededtransferlimit"
)
"""Where one is set, there is more."""
_END = re.compile(r"(?:is)?last(?:page)?|done|endofstream")
"""Where one is false, there is more."""
_CURSOR = re.compile(
    r"(?:end|after|page|paging|pagination|scroll|skip)(?:cursor|token|key|url)|cursor|after|marker|bookmark|continue"
    r"|scrollid|offset"
)
"""Some APIs give one on their last page too."""
_PAGES = re.compile(r"(?:total|num|nb|numberof)?pages|pages?(?:count|total)|totalpagecount|lastpage")
_TOTAL = re.compile(
    rf"total{_THINGS}?(?:count|size)?|(?:num|nb|numberof){_THINGS}|{_THINGS}(?:count|total)|count|numfound|contentrange"
)
_ENVELOPE = re.compile(
    r"(?:response|result|search)?(?:meta(?:data)?|info)|pag(?:es?|er|ing|ination)(?:info|meta(?:data)?|details)?"
    r"|cursors?|links|additionaldata|odata|"
)
"""The objects that describe a list. In any other, a count or a cursor is about something else."""
_MONEY = re.compile(r"currency(?:code)?|subtotal|tax|vat")
_HEADER_PREFIX = re.compile(r"^(?:x-)?(?:wp-|ms-|pagination-|paging-)?")
_NEXT_ANYWHERE = re.compile(
    r"(?:^|[._-])(?:next[._-]?(?:page)?[._-]?(?:link|url|uri|href|token|cursor|offset|after)?|has_?(?:more|next)\w*)$",
    re.IGNORECASE,
)
"""The paths that are signs in any object."""


class Total(NamedTuple):
    """The number of all records of a list, and where an answer gives it."""

    place: str
    records: int


class _Fact(NamedTuple):
    place: str
    name: str
    value: Any


class Signs:
    """Reads the headers of a page, and what its body has around the records."""

    def __init__(self, page: ApiPage, records_path: str | None) -> None:
        self._page = page
        self._path = plain_path(records_path or "")
        self._headers = [
            _Fact(f"the header {name.title()}", _letters(_HEADER_PREFIX.sub("", name)), value)
            for name, value in page.response.headers.items()
        ]

    def of_next_page(self) -> str | None:
        """The place of something that no last page has."""
        if header_link(self._page.response):
            return "the header Link"
        for place, name, value in self._around():
            if name == "links" and isinstance(value, list) and any(map(_is_next_link, value)):
                return place
            if (_NEXT.fullmatch(name) and self._leads_on(value)) or (_END.fullmatch(name) and _is_false(value)):
                return place
        paths = paths_in(self._page.content)
        return next(
            (f"'{path}'" for path, value in paths if _NEXT_ANYWHERE.search(path) and self._leads_on(value)), None
        )

    def of_cursor(self) -> str | None:
        """The place of what looks like a cursor. An offset that is a number only tells where the page began."""
        for place, name, value in self._open_ended():
            is_position = name == "offset" and re.fullmatch(r"[-+\d:.]*|Z", str(value))
            if _CURSOR.fullmatch(name) and type(value) in (str, int) and self._leads_on(value) and not is_position:
                return place
        return None

    def of_longer_list(self, pages: int, records: int) -> str | None:
        """The place of a count that is higher than these."""
        facts = self._open_ended()
        counts = [fact._replace(value=_number(fact.value) or 0) for fact in facts if _PAGES.fullmatch(fact.name)]
        if higher := [place for place, _, count in counts if count > pages]:
            return higher[0]
        # The number of the last page may count from 0.
        if not facts or any(count == pages and name != "lastpage" for _, name, count in counts):
            return None
        return next((total.place for total in self.totals() if total.records > records), None)

    def totals(self) -> Iterator[Total]:
        facts = self._around()
        for place, name, value in facts:
            if name == "contentrange":
                value = None if str(value).startswith("bytes") else str(value).rpartition("/")[2]
            elif name == "total" and isinstance(value, dict) and "relation" in value:  # Elasticsearch
                value = value.get("value")
            if not _TOTAL.fullmatch(name) or (number := _number(value)) is None:
                continue
            if name in ("total", "totalsize", "count") and number != len(self._page.records):
                has_money = name == "total" and any(_MONEY.fullmatch(other.name) for other in facts)
                if has_money or self._is_sum(number):
                    continue
            yield Total(place, number)

    def _around(self) -> list[_Fact]:
        """What describes the list. Around one record, only the headers do."""
        facts = list(self._headers)
        if not isinstance(value_at(self._page.content, self._path), dict):
            for path, value in paths_in(self._page.content):
                *parents, name = path.split(".")
                if all(key in self._path.split(".") or _ENVELOPE.fullmatch(_letters(key)) for key in parents):
                    facts.append(_Fact(f"'{path}'", _letters(name), value))
        return facts

    def _open_ended(self) -> list[_Fact]:
        """The same, or nothing if the page says that it is the last."""
        facts = self._around()
        for _, name, value in facts:
            denies_more = name.startswith(("next", "has", "more")) and _NEXT.fullmatch(name) and not is_set(value)
            if denies_more or (_END.fullmatch(name) and value in (True, "true") and type(value) is not int):
                return []
        return facts

    def _leads_on(self, value: Any) -> bool:
        """Some APIs repeat the place that they were asked for. A number may only equal the size of a page."""
        asked = isinstance(value, str) and not value.isdecimal() and value in self._page.url.params.values()
        return is_set(value) and value not in ("0", -1) and not asked

    def _is_sum(self, number: int) -> bool:
        """Whether it adds up a field of the records, as an amount of money does. Ids add up only by chance."""
        records = self._page.records
        for field in records[0] if records else ():
            with suppress(InvalidOperation):
                is_id = re.search(r"(?:^|_)(?:id|number)$|Id$|Number$|^ID$", field)
                if not is_id and sum(Decimal(str(record.get(field) or 0)) for record in records) == number:
                    return True
        return False


def is_set(value: Any) -> bool:
    return bool(value) and value is not MISSING and not _is_false(value)


def _is_false(value: Any) -> bool:
    return value is False or value in ("false", "False")


def _is_next_link(link: Any) -> bool:
    return isinstance(link, dict) and "next" in (link.get("rel"), link.get("relation"))


def _number(value: Any) -> int | None:
    return int(value) if type(value) is int or (isinstance(value, str) and re.fullmatch(r"\d{1,18}", value)) else None


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())
