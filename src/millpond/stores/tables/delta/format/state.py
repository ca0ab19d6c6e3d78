"""Replays a Delta log to the actions that are in force at one version."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from millpond.diagnostics import RunError
from millpond.stores.files.folders import Folder
from millpond.stores.store import Lake
from millpond.stores.tables.delta.format.commits import (
    NO_VERSION,
    Action,
    checkpoint_actions,
    commit_name,
    commit_text,
    file_of,
    list_log,
    parse_actions,
)
from millpond.stores.tracking.restoring import PastIsGoneError

_KINDS = ("protocol", "metaData", "add", "txn", "domainMetadata")
_LOCAL_ROOT = re.compile(r"^(file:)?/+")


@dataclass(frozen=True)
class LogState:
    """The actions in force at one version, as they were logged. Nobody may change them."""

    version: int = NO_VERSION
    protocol: Action = field(default_factory=dict)
    metadata: Action = field(default_factory=dict)
    adds: Mapping[tuple[str, str], Action] = field(default_factory=dict)
    transactions: Mapping[str, Action] = field(default_factory=dict)
    domains: Mapping[str, Action] = field(default_factory=dict)
    last_commit: str | None = None
    """The text of that version's commit, which tells it from the same version of a table that was made again."""
    checkpoint: int = NO_VERSION
    """The version of the last checkpoint up to here."""

    def after(self, actions: Iterable[tuple[str, Action]], version: int, last_commit: str | None) -> LogState:
        """The state once these actions have been applied."""
        single = {"protocol": self.protocol, "metaData": self.metadata}
        adds = dict(self.adds)
        transactions = dict(self.transactions)
        domains = dict(self.domains)
        for kind, action in actions:
            if kind == "add":
                adds[logical_file(action)] = action
            elif kind == "remove":
                adds.pop(logical_file(action), None)
            elif kind == "txn":
                transactions[action["appId"]] = action
            elif kind == "domainMetadata":
                domains[action["domain"]] = action
            elif kind in single:
                single[kind] = action
        domains = {name: action for name, action in domains.items() if not action.get("removed")}
        protocol = single["protocol"]
        metadata = single["metaData"]
        return LogState(version, protocol, metadata, adds, transactions, domains, last_commit, self.checkpoint)


def logical_file(action: Mapping[str, Any]) -> tuple[str, str]:
    """What a removal must share with an addition. As in other readers, two spellings of a path are two files."""
    vector = file_of(action)[1] if action.get("deletionVector") else ""
    return _LOCAL_ROOT.sub("file:///", action["path"]), vector


_newest: WeakKeyDictionary[Lake, dict[Path | str, LogState]] = WeakKeyDictionary()


def remember(folder: Folder, state: LogState) -> None:
    """Keeps a table's newest state for as long as its lake is in use, so that only later commits are read again."""
    _newest.setdefault(folder.lake, {})[folder.location] = state


def read_state(folder: Folder, version: int | None = None) -> LogState:
    """The state at a version, or at the newest. Raises `PastIsGoneError` if the log does not reach the version."""
    if version == NO_VERSION:
        return LogState()
    state = _newest.get(folder.lake, {}).get(folder.location)
    if state and not is_in_log(folder, state):
        state = None
    if state and version is None and commit_text(folder, state.version + 1) is None:
        return state
    listing = list_log(folder)
    target = listing.newest if version is None else version
    if target == NO_VERSION:
        return LogState()
    start = listing.checkpoint_before(target)
    if not (state and start <= state.version <= target):
        actions = checkpoint_actions(folder, listing.checkpoints.get(start, ()), *_KINDS)
        state = LogState().after(actions, start, commit_text(folder, start) if start in listing.commits else None)
    if state.version < target:
        state = _replayed(folder, state, target, is_newest=version is None)
    state = replace(state, checkpoint=start)
    if not (state.protocol and state.metadata):
        raise RunError(f"{folder.show(commit_name(0))} is damaged: it describes no table", hint="restore it")
    if version is None:
        remember(folder, state)
    return state


def is_in_log(folder: Folder, state: LogState) -> bool:
    """Whether the log still has the commit that led to this state."""
    return bool(state.last_commit) and commit_text(folder, state.version) == state.last_commit


def _replayed(folder: Folder, state: LogState, target: int, *, is_newest: bool) -> LogState:
    actions = []
    text = None
    for number in range(state.version + 1, target + 1):
        name = commit_name(number)
        if (text := commit_text(folder, number)) is None:
            if is_newest:
                raise RunError(f"{folder.show(name)} is gone, and later versions build on it", hint="restore it")
            raise PastIsGoneError(f"version {target} of {folder.lake.show(folder.location)} is not in its log")
        actions += parse_actions(folder, name, text.split("\n"), (*_KINDS, "remove"))
    return state.after(actions, target, text)
