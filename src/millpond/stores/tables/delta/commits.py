"""Reads the actions in a Delta log's own files, for what `deltalake` does not tell."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

from millpond.stores.files.folders import Folder
from millpond.stores.store import PastIsGoneError
from millpond.stores.tables.delta.log import NO_VERSION, ROLLBACK, Log, commit_text
from millpond.stores.tables.delta.pending import listing

Action = dict[str, Any]
_CHECKPOINT = re.compile(r"(\d{20})\.checkpoint\.(?:\d+\.(\d+)\.)?.*")
"""Gives its version, and the number of its parts if it has several."""


def commit_actions(folder: Folder, version: int, *kinds: str) -> list[tuple[str, Action]]:
    """A commit's actions of these kinds, such as `add` or `txn`, each with its kind."""
    if (text := commit_text(folder, version)) is None:
        raise PastIsGoneError(f"version {version} of {folder.lake.show(folder.location)} has expired from its log")
    return _parsed(text, kinds)


def _parsed(text: str, kinds: tuple[str, ...]) -> list[tuple[str, Action]]:
    quoted = [f'"{kind}"' for kind in kinds]
    lines = (line for line in text.split("\n") if any(word in line for word in quoted))
    return [(kind, action) for line in lines for kind, action in json.loads(line).items() if kind in kinds]


def file_of(action: Action) -> tuple[str, str]:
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


def checkpoints(folder: Folder) -> Mapping[int, list[str]]:
    """By version, the files of each complete checkpoint."""
    found: dict[tuple[int, int], list[str]] = {}
    for file in listing(folder, "_delta_log"):
        if match := _CHECKPOINT.fullmatch(file.name):
            found.setdefault((int(match[1]), int(match[2] or 1)), []).append(f"_delta_log/{file.name}")
    return {version: names[:parts] for (version, parts), names in found.items() if len(names) >= parts}


def replay(log: Log, kind: str) -> Iterator[Action]:
    """The actions of one kind in the last checkpoint and the commits after it, the oldest first."""
    by_version = checkpoints(log.folder)
    start = max((version for version in by_version if version <= log.version), default=NO_VERSION)
    for name in by_version.get(start, ()):
        yield from _in_checkpoint(log.folder, name, kind)
        for sidecar in _in_checkpoint(log.folder, name, "sidecar"):
            file = unquote(sidecar["path"]).rpartition("/")[2]
            yield from _in_checkpoint(log.folder, f"_delta_log/_sidecars/{file}", kind)
    for version in range(start + 1, log.version + 1):
        yield from (action for _, action in commit_actions(log.folder, version, kind))


def _in_checkpoint(folder: Folder, name: str, kind: str) -> list[Action]:
    if name.endswith(".json"):
        return [action for _, action in _parsed(folder.read_text(name) or "", (kind,))]
    from pyarrow.parquet import ParquetFile

    with ParquetFile(folder.local([name])[0]) as file:
        if kind not in file.schema_arrow.names:
            return []
        return list(file.read([kind])[kind].drop_null().to_pylist())
