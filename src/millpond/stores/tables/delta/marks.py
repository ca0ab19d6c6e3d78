"""Marks in a Delta table.

Commit metadata expires with the log, while an application transaction lasts but holds only a number. So a mark is a
file of its own, and the transaction that is committed with the data holds the number in its name.
"""

from __future__ import annotations

import json
import secrets

from millpond.diagnostics import RunError, refuse_newer
from millpond.stores.store import Mark
from millpond.stores.tables.delta.log import Log

FOLDER = "_millpond"
VERSION = 1


def application(action: str) -> str:
    return f"millpond/{action}"


def read_mark(log: Log, action: str) -> Mark | None:
    number = log.transaction(application(action))
    return load(log, action, number) if number else None


def load(log: Log, action: str, number: int) -> Mark:
    name = f"{FOLDER}/{number}.json"
    if (text := log.folder.read_text(name)) is None:
        raise RunError(f"{log.folder.show(name)} is gone; it said how far '{action}' had read", hint="restore it")
    try:
        stored = json.loads(text)
    except ValueError as error:
        raise RunError(f"{log.folder.show(name)} is damaged: {error}", hint="restore it") from error
    refuse_newer(stored["version"], VERSION, log.folder.show(name))
    return Mark(action, stored["run"], stored["cursor"])


def to_store(mark: Mark) -> tuple[dict[str, int], dict[str, object]]:
    """The transaction to commit, and the file to deliver with it."""
    number = secrets.randbits(53) or 1
    return {application(mark.action): number}, {f"{FOLDER}/{number}.json": {"version": VERSION, **mark._asdict()}}
