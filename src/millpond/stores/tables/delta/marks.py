"""Marks in a Delta table.

Commit metadata expires with the log, while an application transaction lasts but holds only a number. So a mark is a
file of its own, and the transaction that is committed with the data holds the number in its name.
"""

from __future__ import annotations

import secrets

from millpond.diagnostics import RunError
from millpond.stores.marks import (
    Mark,
    decode_mark,
    encode_mark,
)
from millpond.stores.tables.delta.log import Log

FOLDER = "_millpond"


def application(action: str) -> str:
    """The id of the Delta application transaction that holds an action's mark."""
    return f"millpond/{action}"


def read_mark(log: Log, action: str) -> Mark | None:
    """The mark that an action last committed, if any."""
    number = log.transaction(application(action))
    return load(log, action, number) if number else None


def load(log: Log, action: str, number: int) -> Mark:
    """Reads the file of the mark with this number."""
    name = f"{FOLDER}/{number}.json"
    if (text := log.folder.read_text(name)) is None:
        raise RunError(f"{log.folder.show(name)} is gone; it said how far '{action}' had read", hint="restore it")
    try:
        return decode_mark(text, log.folder.show(name))
    except ValueError as error:
        raise RunError(f"{log.folder.show(name)} is damaged: {error}", hint="restore it") from error


def to_store(mark: Mark) -> tuple[dict[str, int], dict[str, str]]:
    """The transaction to commit, and the file to deliver with it."""
    number = secrets.randbits(53) or 1
    return {application(mark.action): number}, {f"{FOLDER}/{number}.json": encode_mark(mark)}
