"""Reads the files of a Delta log: its commits and its checkpoints."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from millpond.diagnostics import RunError
from millpond.stores.files.disks.disk import DirectoryEntry
from millpond.stores.files.folders import Folder
from millpond.stores.tracking.restoring import PastIsGoneError

Action = dict[str, Any]
LOG = "_delta_log"
NO_VERSION = -1
COMPACTION = "compaction"
"""The note of a commit that only merges files."""
ROLLBACK = "rollback"
"""The note of a commit that undoes the write which made the table."""
_COMMIT = re.compile(r"(\d{20})\.json")
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint\.(?:\d{10}\.(\d{10})\.|[0-9a-f-]{36}\.)?(?:parquet|json)")
"""Gives its version, and the number of its parts if it has several."""


class LogListing(NamedTuple):
    """The files of a log."""

    commits: Mapping[int, DirectoryEntry]
    checkpoints: Mapping[int, list[str]]
    """By version, the files of each complete checkpoint."""

    @property
    def newest(self) -> int:
        return max((*self.commits, *self.checkpoints), default=NO_VERSION)

    def checkpoint_before(self, version: int) -> int:
        """The last checkpoint from which this version can be reached, or `NO_VERSION`."""
        return max((number for number in self.checkpoints if number <= version), default=NO_VERSION)


def list_log(folder: Folder) -> LogListing:
    commits = {}
    parts: dict[tuple[int, int], list[str]] = {}
    for entry in folder.entries(LOG):
        if match := _COMMIT.fullmatch(entry.name):
            commits[int(match[1])] = entry
        elif (match := _CHECKPOINT.fullmatch(entry.name)) and entry.size:  # A power loss can leave an empty one.
            parts.setdefault((int(match[1]), int(match[2] or 1)), []).append(f"{LOG}/{entry.name}")
    whole = {version: sorted(names)[:count] for (version, count), names in parts.items() if len(names) >= count}
    return LogListing(commits, whole)


def commit_name(version: int) -> str:
    return f"{LOG}/{version:020}.json"


def commit_text(folder: Folder, version: int) -> str | None:
    """The JSON lines of one commit, or None if the log does not have it."""
    return folder.read_text(commit_name(version))


def commit_actions(folder: Folder, version: int, *kinds: str) -> list[tuple[str, Action]]:
    """A commit's actions of these kinds, such as `add` or `txn`, each with its kind."""
    if (text := commit_text(folder, version)) is None:
        raise PastIsGoneError(f"version {version} of {folder.lake.show(folder.location)} has expired from its log")
    quoted = [f'"{kind}"' for kind in kinds]
    lines = (line for line in text.split("\n") if any(word in line for word in quoted))
    return parse_actions(folder, commit_name(version), lines, kinds)


def parse_actions(
    folder: Folder, name: str, lines: Iterable[str | bytes], kinds: tuple[str, ...]
) -> list[tuple[str, Action]]:
    """The actions of these kinds in the JSON lines of one of the log's files."""
    try:
        rows = [json.loads(line) for line in lines if line.strip()]
        return [(kind, action) for row in rows for kind, action in row.items() if action and kind in kinds]
    except (ValueError, AttributeError) as error:
        raise RunError(f"{folder.show(name)} is damaged: a line is no JSON object", hint="restore it") from error


def checkpoint_actions(folder: Folder, names: Iterable[str], *kinds: str) -> Iterator[tuple[str, Action]]:
    """The actions of these kinds in the files of a checkpoint, and in its sidecars."""
    for name in names:
        for kind, action in parse_actions(folder, name, _checkpoint_lines(folder, name, kinds), (*kinds, "sidecar")):
            if kind != "sidecar":
                yield kind, action
            elif {"add", "remove"} & set(kinds):
                file = unquote(action["path"]).rpartition("/")[2]
                yield from checkpoint_actions(folder, [f"{LOG}/_sidecars/{file}"], *kinds)


def _checkpoint_lines(folder: Folder, name: str, kinds: tuple[str, ...]) -> Sequence[str | bytes]:
    if name.endswith(".json"):
        return folder.read_bytes(name).split(b"\n")
    from millpond.engines.duckdb.converting import parquet_as_json

    path = folder.local([name])[0]
    try:
        return parquet_as_json(path, [*kinds, "sidecar", "protocol", *(["add"] if "remove" in kinds else [])])
    except RunError as error:
        raise RunError(f"{folder.show(name)} is damaged: {error}", hint="restore it") from error


def replay(folder: Folder, version: int, *kinds: str) -> Iterator[tuple[str, Action]]:
    """The actions of these kinds in the last checkpoint up to a version and the commits after it, the oldest first."""
    listing = list_log(folder)
    start = listing.checkpoint_before(version)
    yield from checkpoint_actions(folder, listing.checkpoints.get(start, ()), *kinds)
    for number in range(start + 1, version + 1):
        yield from commit_actions(folder, number, *kinds)


def file_of(action: Mapping[str, Any]) -> tuple[str, str]:
    """What identifies the rows that an action adds or removes: the file's name, and its deletion vector if any."""
    vector = action.get("deletionVector")
    return unquote(action["path"]), f"{vector['pathOrInlineDv']}@{vector.get('offset') or 0}" if vector else ""


def restored_version(folder: Folder, version: int, info: Action) -> int | None:
    """The version to which a commit with this `commitInfo` returned the table, if it did. Raises if that is gone."""
    if info.get("millpond") == ROLLBACK:
        return NO_VERSION
    if info.get("operation") != "RESTORE":
        return None
    if (given := str((info.get("operationParameters") or {}).get("version"))).isdecimal():
        return int(given)
    # It was given a time. Clocks differ, so go by the last version that had the same files.
    balance = Counter[tuple[str, str]]()
    for number in range(version, NO_VERSION, -1):
        for kind, action in commit_actions(folder, number, "add", "remove"):
            balance[file_of(action)] += 1 if kind == "add" else -1
        if not any(balance.values()):
            return number - 1
    return NO_VERSION
