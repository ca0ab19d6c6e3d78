"""Compares an API's whole list with the entries of the records that were loaded."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from millpond.stores.tracking.digest_blocks import as_array, chosen, next_blocks, surplus
from millpond.stores.web.documents import value_at
from millpond.stores.web.loaded import ENTRY_LETTERS, LoadedRecords, PassedRecords, digest_of, entries_of
from millpond.stores.web.record_file import RecordFile

if TYPE_CHECKING:
    from millpond.stores.tracking.digest_blocks import Flags

_FEW_RECORDS = 2


class WholeList:
    """Its flags have one item for each listed record."""

    def __init__(
        self,
        file: RecordFile,
        before: LoadedRecords,
        new: Sequence[RecordFile],
        edited: RecordFile,
        take_if_passed: Callable[[Any], bool],
    ) -> None:
        """`new` and `edited` are what this load has found by the API's filter. The function is the tracker's."""
        self._file = file
        self._before = before
        self._listed, edits, *parts = (entries_of(one, before.key, before.fields) for one in (file, edited, *new))
        taken = "".join(parts)
        self._known = before.entries + taken
        self._newest = _last_of_each_key(self._known)
        keys = _keys(self._listed)
        has_key = keys != as_array(digest_of([None] * len(before.key)))[0]
        # Pages that shift can bring a record twice.
        self._is_repeat = has_key & ~_is_first(as_array(self._listed, ENTRY_LETTERS))
        self._has_keys = bool(has_key.all() and (_is_first(keys) | self._is_repeat).all())
        is_unknown = self._lacking(self._newest if self._has_keys else self._known) | ~self._lacking(edits)
        is_unknown &= ~self._is_repeat
        self._is_old = self._lacking(taken) & ~is_unknown & ~self._is_repeat
        self._is_found = is_unknown.copy()
        if is_unknown.any():  # One that has come since the first read is left to the next load.
            self._is_found[is_unknown] = [*map(take_if_passed, compress(file.records(), is_unknown))]
        self._is_loaded = self._is_found | ~(is_unknown | self._is_repeat)

    @property
    def size(self) -> int:
        """How many of its records count as loaded afterwards."""
        return int(self._is_loaded.sum())

    def entries(self, key: Sequence[str], fields: Sequence[str]) -> str:
        """Those of the same records."""
        is_same = (key, fields) == (self._before.key, self._before.fields)
        return chosen(self._listed if is_same else entries_of(self._file, key, fields), self._is_loaded)

    def blocks(self, entries: str) -> dict[str, str]:
        """These, and the entries of the keys that are no longer listed, which are not new if they come back."""
        departed = chosen(self._newest, ~np.isin(_keys(self._newest), _keys(self._listed)[self._is_loaded]))
        return next_blocks(self._before.blocks, departed + entries, ENTRY_LETTERS)

    def findings(self, path: str, gained: Collection[str]) -> PassedRecords:
        """`path` leads to the cursor's value. A value in a field that was `gained` is a change."""
        file = self._file
        is_found = self._is_found
        if gained:
            is_found = is_found | (self._is_old & [_has_any(record, gained) for record in file.records()])
        is_late = is_found & ~np.isin(_keys(self._listed), _keys(self._known)) & self._has_keys
        is_first_check = not self._before.blocks
        # If most keys are new, the API may only spell them otherwise.
        may_be_new = is_first_check or 2 * is_late.sum() > max(len(is_late), _FEW_RECORDS)
        is_late &= not may_be_new
        has_lost_rows = bool(surplus(self._known, self._listed, ENTRY_LETTERS).any())
        # With no key, a known record may be one that has changed back.
        is_unsure = self._is_old & ~is_found & (not self._has_keys)
        is_changed = is_found & ~is_late
        is_tied = is_unsure & (is_unsure.any() and is_changed.any() and self._shares_a_value(path, is_changed))
        flags = (is_late, is_changed, is_tied, is_unsure & ~is_tied & has_lost_rows)
        late, changed, tied, unsure = map(file.only, flags)
        return PassedRecords(late, changed, tied, unsure, self._has_keys, has_lost_rows, is_first_check, may_be_new)

    def _lacking(self, entries: str) -> Flags:
        return surplus(self._listed, entries, ENTRY_LETTERS)

    def _shares_a_value(self, path: str, flags: Flags) -> list[bool]:
        values = {repr(value_at(record, path)) for record in compress(self._file.records(), flags)}
        return [repr(value_at(record, path)) in values for record in self._file.records()]


def _keys(entries: str) -> NDArray[Any]:
    return as_array(entries)[::2]


def _last_of_each_key(entries: str) -> str:
    return chosen(entries, _is_first(_keys(entries)[::-1])[::-1])


def _is_first(values: NDArray[Any]) -> Flags:
    flags = np.zeros(len(values), np.bool_)
    flags[np.unique(values, return_index=True)[1]] = True
    return flags


def _has_any(record: dict[str, Any], names: Collection[str]) -> bool:
    return any(value is not None and name.lower() in names for name, value in record.items())
