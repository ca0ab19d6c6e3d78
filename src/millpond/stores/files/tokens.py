"""The version of a folder: for each partition a token that sums up its files, and what has changed since one."""

from __future__ import annotations

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_64, xxh3_64_hexdigest

from millpond.stores.files.digest_cache import DigestCache
from millpond.stores.files.disks.stamps import is_unsure
from millpond.stores.files.folders import Folder
from millpond.stores.selection import StoredFile
from millpond.stores.tracking.versions import WHOLE, Changes, Version, key_of

_CHEAP_TO_READ = 256 * 2**20
"""The content of local files is always remembered, if that takes reading no more than so many bytes."""
_TOKEN = re.compile(r"(\d+)-(\w+)-(\w+)(?:-(\w+))?")


class _Token(NamedTuple):
    """The number of some files, and digests of what is known of them."""

    files: int
    names: str
    """Of their names and sizes."""
    times: str
    """Of their times and stamps."""
    content: str | None = None

    @classmethod
    def of(cls, files: Sequence[StoredFile]) -> _Token:
        names = _digest(f"{file.name}\0{file.size}" for file in files)
        times = _digest(f"{file.modified_ns} {file.stamp}" for file in files)
        return cls(len(files), names, times)

    @classmethod
    def parse(cls, text: str) -> _Token | None:
        found = _TOKEN.fullmatch(text)
        return cls(int(found[1]), found[2], found[3], found[4]) if found else None

    def __str__(self) -> str:
        return "-".join(str(part) for part in self if part is not None)


class FolderVersion:
    """Makes the tokens of a folder's partitions, and compares its files with earlier tokens."""

    def __init__(
        self, partitions: Mapping[str, Sequence[StoredFile]], folder: Folder, staged_paths: Mapping[str, str]
    ) -> None:
        self._partitions = partitions
        self._folder = folder
        self._staged_paths = staged_paths
        self._is_local = isinstance(folder.location, Path)
        self._cache = DigestCache(folder.lake.state, str(folder.location))
        self._contents: dict[str, str | None] = {}

    @cached_property
    def _tokens(self) -> dict[str, _Token]:
        return {key: _Token.of(files) for key, files in self._partitions.items()}

    def version(self) -> Version:
        """The tokens, from what a listing shows."""
        return {key: str(token) for key, token in self._tokens.items()}

    def tokens(self, keys: Collection[str], *, exact: bool) -> Version:
        """The tokens of these partitions, with their content if that is asked for or is cheap to read."""
        # A remote file is fetched for this only where a later listing would not show a correction.
        known = {key for key in keys if self._is_unsure(key) or not self._unread(self._partitions[key])}
        if self._is_local and (exact or sum(file.size for file in self._unread(self._files(keys))) <= _CHEAP_TO_READ):
            known = set(keys)
        self._read(self._files(known))
        contents = {key: self._content(self._partitions[key]) for key in known}
        return {key: str(self._tokens[key]._replace(content=contents.get(key))) for key in keys}

    def _is_unsure(self, key: str) -> bool:
        return any(is_unsure(file.stamp) for file in self._partitions[key])

    def _files(self, keys: Iterable[str]) -> list[StoredFile]:
        return [file for key in keys for file in self._partitions[key]]

    def changes(self, since: Version) -> Changes:
        """Reads a file only where nothing but its time or stamp differs from a token that knows the content."""
        earlier = {key: _Token.parse(since[key]) for key in self._partitions if key in since}
        touched = [key for key, token in earlier.items() if token and _needs_content(self._tokens[key], token)]
        self._read(self._files(touched))
        changed = [
            key for key, token in earlier.items() if not self._matches(self._partitions[key], self._tokens[key], token)
        ]
        return Changes(
            added=[key for key in self._partitions if key not in since],
            changed=changed,
            removed=[key for key in since if key not in self._partitions],
            only_grew=all(self._only_grew(self._partitions[key], earlier[key]) for key in changed),
        )

    def added_files(self, since: Version) -> list[StoredFile] | None:
        """The files that have come since it gave these tokens. None if others have changed or gone."""
        changes = self.changes(since)
        if changes.removed or not changes.only_grew:
            return None
        added = self._files(changes.added)
        for key in changes.changed:
            earlier = {file.name for file in self._earlier_files(self._partitions[key], _Token.parse(since[key]))}
            added += [file for file in self._partitions[key] if file.name not in earlier]
        return added

    def _matches(self, files: Sequence[StoredFile], now: _Token, earlier: _Token | None) -> bool:
        if not earlier:
            return False
        if _needs_content(now, earlier):
            return self._content(files) == earlier.content
        return (now.names, now.times) == (earlier.names, earlier.times)

    def _only_grew(self, files: Sequence[StoredFile], earlier: _Token | None) -> bool:
        return bool(earlier and len(files) > earlier.files == len(self._earlier_files(files, earlier)))

    def _earlier_files(self, files: Sequence[StoredFile], earlier: _Token | None) -> Sequence[StoredFile]:
        """Looks for the earlier files among the oldest ones, and among the first by name, as times may be copied."""
        if not earlier or earlier.files >= len(files):
            return ()
        oldest = sorted(files, key=lambda file: file.modified_ns)[: earlier.files]
        candidates = (sorted(oldest, key=lambda file: file.name), files[: earlier.files])
        return next((some for some in candidates if self._matches(some, _Token.of(some), earlier)), ())

    def _content(self, files: Sequence[StoredFile]) -> str | None:
        """None if there are no files, or if one cannot be read as it was listed."""
        self._read(files)
        digests = [self._contents[file.name] for file in files]
        if not digests or None in digests:
            return None
        return _digest(f"{file.name}\0{digest}" for file, digest in zip(files, digests, strict=True))

    def _unread(self, files: Sequence[StoredFile]) -> list[StoredFile]:
        """Those whose content is not known without reading them."""
        for file in files:
            if file.name not in self._contents and (known := self._known_content(file)):
                self._contents[file.name] = known
        return [file for file in files if file.name not in self._contents]

    def _known_content(self, file: StoredFile) -> str | None:
        if is_unsure(file.stamp) or file.name in self._staged_paths:
            return None
        return file.stamp if file.stamp and self._folder.is_object_store else self._cache.get(file)

    def _read(self, files: Sequence[StoredFile]) -> None:
        if not (unread := self._unread(files)):
            return
        stored = [file for file in unread if file.name not in self._staged_paths]
        names = [file.name for file in stored]
        paths = {**dict(zip(names, self._folder.local(names), strict=True)), **self._staged_paths}
        digest = partial(_file_digest, is_in_place=self._is_local)
        digests = self._folder.lake.engine.each(digest, [(paths[file.name], file) for file in unread])
        self._contents.update(zip((file.name for file in unread), digests, strict=True))
        present = {file.name for some in self._partitions.values() for file in some}
        self._cache.add([file for file in stored if not is_unsure(file.stamp)], self._contents, present)


def by_partition(files: Sequence[StoredFile], *, is_partitioned: bool) -> dict[str, list[StoredFile]]:
    """Files in the order of their names, by the key of their partition."""
    ordered = sorted(files, key=lambda file: file.name)
    if not is_partitioned:
        return {WHOLE: ordered} if ordered else {}
    groups = defaultdict(list)
    for file in ordered:
        groups[tuple(file.partition.items())].append(file)
    partitions: dict[str, list[StoredFile]] = {}
    for values, group in groups.items():
        partitions.setdefault(key_of(dict(values)), []).extend(group)
    return partitions


def _needs_content(now: _Token, earlier: _Token) -> bool:
    return now.names == earlier.names and now.times != earlier.times and earlier.content is not None


def _digest(texts: Iterable[str]) -> str:
    return xxh3_64_hexdigest(os.fsencode("\0".join(texts)))


def _file_digest(pair: tuple[str, StoredFile], *, is_in_place: bool) -> str | None:
    """None if the file has changed since it was listed: its new content must not pass for what a run has read."""
    path, listed = pair
    try:
        with Path(path).open("rb") as stream:
            digest = hashlib.file_digest(stream, xxh3_64)
            status = os.fstat(stream.fileno())
    except OSError:
        return None
    if status.st_size != listed.size or (is_in_place and status.st_mtime_ns != listed.modified_ns):
        return None
    return digest.hexdigest()
