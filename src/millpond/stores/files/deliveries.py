"""What a cursor knows of each file that was loaded, and which of those a file with another name or time is."""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from millpond.stores.selection import PartitionValues

_REPLACED = "//"
"""In a key of the cursor, it follows the name under which other content has come since. No path holds it."""
TAKEN = f"{_REPLACED}taken"
"""Follows the name of a file that was taken away although its writer may not have finished it."""
PACKED = "z"
"""Begins the form of a packed file."""
_PACKED_NAME = re.compile(r"\.(gz|bz2|xz|zst|zip)\Z", re.IGNORECASE)
_LINE_END_BYTES = (1, 2, 4)
_MOST_COMPARED_BY_NAME = 20
_SERIAL = re.compile(r"[0-9a-f]{8}[0-9a-f-]*|\d+", re.IGNORECASE)


class Delivery(NamedTuple):
    """One file as it was, or is to be, loaded. The cursor holds the fields from `size` on, under its key."""

    key: str
    partition: PartitionValues
    size: int
    modified_ns: int
    digest: str | None = None
    """Release 0.1.0 took none of a remote file."""
    created_ns: int | None = None
    stamp: str | None = None
    first_line: str | None = None
    """For a text file whose last line has no line end, what tells its rest from the next delivery."""
    form: str | None = None
    """How it is saved, unless as plain text with LF."""

    @property
    def is_packed(self) -> bool:
        return (self.form or "").startswith(PACKED)

    @property
    def name(self) -> str:
        return self.key.partition(_REPLACED)[0]

    @property
    def was_replaced(self) -> bool:
        return _REPLACED in self.key

    @property
    def place(self) -> Hashable:
        return tuple(self.partition.items())

    def entry(self) -> list[Any]:
        return list(self[2:] if self.form else self[2:-1] if self.first_line else self[2:-2])

    def replaced(self) -> Delivery:
        """As it is remembered once its name belongs to other content."""
        return self._replace(key=f"{self.name}{_REPLACED}{self.modified_ns}-{self.digest or self.size}")


class Absentees:
    """The loaded files that are not where and as they were. Each can turn out to be one of the unknown files."""

    def __init__(self, deliveries: Sequence[Delivery]) -> None:
        self.left = {one.key: one for one in deliveries}
        self._by_creation: dict[Hashable, Delivery] = {
            (one.place, one.created_ns): one for one in deliveries if one.created_ns and not one.was_replaced
        }
        self._newest_first: dict[Hashable, list[Delivery]] = defaultdict(list)
        self._by_content: dict[Hashable, list[Delivery]] = defaultdict(list)
        for one in sorted(deliveries, key=lambda one: -one.modified_ns):
            self._newest_first[one.place].append(one)
            self._by_content[one.place, one.digest].append(one)

    def claim_equal(self, files: Sequence[Delivery], *, by_name: bool) -> dict[str, Delivery]:
        """By the name of each file that was only renamed, touched or put back, what it was loaded as."""
        likenesses: list[Callable[[Delivery], Hashable]] = [
            lambda one: (one.key, one.size, one.modified_ns, one.digest),
            lambda one: (one.place, one.size, one.modified_ns, one.digest),
            # A file that is written in place keeps its creation time, so that says nothing of an earlier content.
            lambda one: one.created_ns and not one.was_replaced and (one.place, one.digest, one.created_ns),
            lambda one: by_name and (one.key, one.digest),
        ]
        found: dict[str, Delivery] = {}
        for likeness in likenesses:
            alike = defaultdict(list)
            for one in self.left.values():
                alike[likeness(one)].append(one.key)
            for file in files:
                if file.name in found or not likeness(file):
                    continue
                if keys := alike.get(likeness(file)) or alike.get(likeness(file._replace(digest=None))):
                    found[file.name] = self.left.pop(keys.pop())
        return found

    def forerunners(self, file: Delivery, sizes: Mapping[str, int], *, renames_keep_times: bool) -> list[Delivery]:
        """Those that the file is, if it begins with their bytes. `sizes` has the names that are there now.

        Equal bytes alone do not tell a renamed file from the next day's, so it takes another sign.
        """
        found = [self._by_creation.get((file.place, file.created_ns)), self.left.get(file.name)]
        equal = self._by_content[file.place, file.digest]
        for one in (*equal[:_MOST_COMPARED_BY_NAME], *self._newest_first[file.place][:_MOST_COMPARED_BY_NAME]):
            has_no_other_sign = not (one.created_ns and file.created_ns) and (
                file.size > one.size or not renames_keep_times
            )
            is_rotated = one.key in sizes and _extends(file.name, one.name)
            if is_rotated or (has_no_other_sign and _looks_renamed(file.name, one.name)):
                found.append(one)
        return [one for one in found if one and one.digest and one.size <= file.size]

    def in_other_forms(self, file: Delivery, sizes: Mapping[str, int]) -> list[Delivery]:
        """Those that the file may be, packed, unpacked or saved again. The next delivery of the same form has none."""
        bare = _PACKED_NAME.sub("", file.name)
        found = [self.left.get(name) for name in (file.name, bare, f"{bare}.gz")]
        if file.is_packed:
            for one in self._newest_first[file.place][:_MOST_COMPARED_BY_NAME]:
                is_rotated = one.key in sizes and _extends(file.name, one.name)
                if not one.is_packed and (is_rotated or posixpath.splitext(one.key)[0] == bare):
                    found.append(one)
        known = {one.key: one for one in found if one and one.digest and one.key in self.left}
        return [one for one in known.values() if _is_other_form(file, one)]


def _is_other_form(file: Delivery, old: Delivery) -> bool:
    if old.is_packed:
        return old.form != PACKED and old.name != file.name
    has_lost_line_end = not old.first_line and old.size - file.size in _LINE_END_BYTES
    return file.form != old.form or has_lost_line_end


def _extends(name: str, old: str) -> bool:
    """As `app.log.1` and `app-2024.log` do `app.log`."""
    base = posixpath.basename(name)
    old_base = posixpath.basename(old)
    stem = posixpath.splitext(old_base)[0]
    return base != old_base and base.startswith(stem) and not base[len(stem) :][:1].isalnum()


def _looks_renamed(name: str, old: str) -> bool:
    """Paths that differ only in a number, a date or an id are those of a series of deliveries."""
    return _extends(name, old) or _SERIAL.sub("0", name) != _SERIAL.sub("0", old)
