"""Finds the data objects that are read under one id and written under another, by where they are stored."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from millpond.diagnostics import ProjectError
from millpond.model.pipeline import Overlap
from millpond.stores.environment import without_secrets
from millpond.stores.files.settings import FileSettings
from millpond.stores.store import Lake, Store

_SCHEMES = {"s3a:": "s3:", "s3n:": "s3:", "abfss:": "abfs:", "wasb:": "abfs:", "wasbs:": "abfs:"}
_WILDCARD = re.compile(r"[*?]|\[.*?\]|\{.*\}")

_Parts = tuple[str, ...]


class _Place(NamedTuple):
    store: Store
    parts: _Parts
    """The names in its path, or its database and its table."""
    schema: str = ""
    is_folder: bool = False
    """Whether other places can lie inside it."""


def overlaps_in(lake: Lake) -> dict[str, list[Overlap]]:
    """By a data object that is read, the others through which its data is written."""
    pipeline = lake.pipeline
    places = list(_places(lake))
    written = _Written([place for place in places if place.store.id in pipeline.writers])
    read = (place for place in places if place.store.id in pipeline.readers)
    return {place.store.id: found for place in read if (found := list(written.overlapping(place)))}


def _places(lake: Lake) -> Iterator[_Place]:
    for store in lake.pipeline.data_objects.values():
        # A bad path concerns only the actions that use it.
        with suppress(ProjectError, ValueError, OSError, RuntimeError):
            if isinstance(store, Store) and (place := _place(lake, store)):
                yield place


def _place(lake: Lake, store: Store) -> _Place | None:
    if isinstance(location := store.location(lake), Path):
        return _Place(store, location.parts, is_folder=True)
    if location:
        scheme, *names = filter(None, without_secrets(location).split("/"))
        return _Place(store, (_SCHEMES.get(scheme, scheme), *names), is_folder=True)
    address = store.address(lake)
    if getattr(store, "runs_sql", False):
        database, _, table = address.rpartition("/")
        schema, _, name = table.lower().rpartition(".")
        return _Place(store, (database, name), schema)
    # The address of a Python data object names its code, and says nothing of its data.
    return _Place(store, (address,)) if "://" in address or address.startswith("iceberg:") else None


class _Written:
    """An index of the written places, in which a look-up takes as long as the path."""

    def __init__(self, places: list[_Place]) -> None:
        self._at: dict[_Parts, list[_Place]] = defaultdict(list)
        self._below: dict[_Parts, list[_Place]] = defaultdict(list)
        self._listed_in: dict[_Parts, list[_Place]] = defaultdict(list)
        for place in places:
            self._at[place.parts].append(place)
            for length in range(1, len(place.parts)) if place.is_folder else ():
                self._below[place.parts[:length]].append(place)
                if _is_listed(place.parts, length):
                    self._listed_in[place.parts[:length]].append(place)

    def overlapping(self, read: _Place) -> Iterator[Overlap]:
        if query := getattr(getattr(read.store, "table", None), "query", None):
            for word in dict.fromkeys(re.findall(r"[\w$]+", query.lower())):
                yield from (Overlap(one.store.id, "part") for one in self._at.get((read.parts[0], word), ()))
            return
        for one in self._at.get(read.parts, ()):
            if one.store is not read.store and not _are_apart(one, read):
                yield Overlap(one.store.id, "same" if one.schema == read.schema else "possible")
        if not read.is_folder:
            return
        for length in range(1, len(read.parts)):
            for one in self._at.get(read.parts[:length], ()):
                is_reached = _is_deep(one.store) or _is_listed(read.parts, length)
                yield Overlap(one.store.id, "inside" if is_reached else "possible", "/".join(read.parts[length:]))
        for one in (self._below if _is_deep(read.store) else self._listed_in).get(read.parts, ()):
            if not _are_apart(one, read):
                yield Overlap(one.store.id, "part")


def _is_listed(parts: _Parts, length: int) -> bool:
    """Whether a plain listing of the folder of this many parts gets there: to a partition, or to a file."""
    if not all("=" in name for name in parts[length:-1]):
        return False
    return "=" in parts[-1] or ("." in parts[-1] and not (parts[0] == "/" and Path(*parts).is_dir()))


def _is_deep(store: Store) -> bool:
    """Whether it has files in folders that are not `name=value`."""
    return isinstance(store, FileSettings) and bool(store.layout_setting or store.file_options.recursive_file_lookup)


def _are_apart(written: _Place, read: _Place) -> bool:
    """Whether their schemas differ, or no file's name can fit both of them."""
    if written.schema and read.schema:
        return written.schema.rpartition(".")[2] != read.schema.rpartition(".")[2]
    if not (isinstance(written.store, FileSettings) and isinstance(read.store, FileSettings)):
        return False
    is_file = written.parts != read.parts and written.parts[-1].lower().endswith(written.store.extensions)
    names = written.parts[-1] if is_file else written.store.file_options.path_glob_filter
    one, other = (_WILDCARD.split(glob.lower()) for glob in (names, read.store.file_options.path_glob_filter))
    start_alike = one[0].startswith(other[0]) or other[0].startswith(one[0])
    return not (start_alike and (one[-1].endswith(other[-1]) or other[-1].endswith(one[-1])))
