"""Records of an API in a temporary file: one JSON array with a line for each page, so that a line names its page."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from millpond.engines.scratch import fresh_path
from millpond.stores.web.documents import item_texts, parse_items

if TYPE_CHECKING:
    from millpond.stores.tracking.digest_blocks import Flags


class RecordFile(NamedTuple):
    """Holds the records as they were sent, so that every digit reaches the engine."""

    path: Path
    has_records: bool

    @classmethod
    def write(cls, folder: Path, pages: Iterable[str]) -> RecordFile:
        """`pages` are the texts of records, with commas between those of one page."""
        path = fresh_path(folder, ".json")
        has_records = False
        with path.open("w", encoding="utf-8") as file:
            for text in pages:
                if text:
                    file.write("," if has_records else "[")
                    file.write(text.replace("\n", " ").replace("\r", " "))
                    has_records = True
                file.write("\n")
            file.write("]")
        return cls(path, has_records)

    def records(self) -> Iterator[dict[str, Any]]:
        for page in self._pages():
            yield from parse_items(page)

    def only(self, flags: Flags) -> RecordFile:
        """A file of the records whose flag is set."""
        rest = iter(flags)
        pages = (",".join(compress(item_texts(page), rest)) for page in self._pages())
        return self.write(self.path.parent, pages if flags.any() else ())

    def _pages(self) -> Iterator[str]:
        with self.path.open(encoding="utf-8") as file:
            yield from (line[1:] for line in file)
