"""Marks in a Delta table.

Commit metadata expires with the log, while an application transaction lasts but holds only a number. So the marks are
a file of their own, and the transaction that is committed with the data holds the number in its name.

A file holds all marks, or a patch to an earlier file. The nth patch since a whole file applies to the one whose count
is n without its lowest set bit. So a read takes O(log n) files, and each change is stored O(log n) times.

In format 1, each action has a transaction of its own, whose file holds its whole mark.
"""

from __future__ import annotations

import json
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from millpond.diagnostics import RunError, refuse_newer
from millpond.stores.files.folders import Folder
from millpond.stores.tables.delta.format.commits import NO_VERSION, commit_actions, restored_version
from millpond.stores.tables.delta.format.log import Log, at_version
from millpond.stores.tables.delta.tracking.patches import difference, patched
from millpond.stores.tracking.marks import VERSION, Mark, decode_mark, embed_marks, extract_marks
from millpond.stores.tracking.restoring import PastIsGoneError

FOLDER = "_millpond"
APPLICATION = "millpond"
"""The id of the application transaction that holds the marks."""
_OF_AN_ACTION = f"{APPLICATION}/"
"""Starts the ids of the transactions of format 1."""
_SMALL = 4096
"""Marks of fewer characters are always stored whole: a patch would take a disk block too."""


class Record(NamedTuple):
    """What a table stores beside its rows."""

    marks: Mapping[str, Mark] = {}
    contradicted: tuple[str, ...] = ()
    """The names of marks whose rows a restore has undone, where the marks of the restored version are gone."""
    compacted: Mapping[str, list[str]] = {}
    """By the key of a partition, tokens that our compaction has shown to stand for the same rows."""

    def with_mark(self, mark: Mark) -> Record:
        """The record once this mark has been published."""
        others = tuple(name for name in self.contradicted if name != mark.action)
        return self._replace(marks={**self.marks, mark.action: mark}, contradicted=others)


class Link(NamedTuple):
    """One file in a chain of patches."""

    number: int
    count_since_whole: int
    text: str


@dataclass(frozen=True)
class StoredMarks:
    """The marks that are in force at one version. They are kept as text, so that no caller can change them."""

    chain: tuple[Link, ...] = ()
    """A whole file, and the patches to it."""
    is_restored: bool = False
    """Another tool's restore has put them in force, so the table's transaction does not name them."""

    @classmethod
    def of(cls, record: Record, *, is_restored: bool = False) -> StoredMarks:
        """Marks that no file holds."""
        return cls((Link(0, 0, json.dumps({"whole": _embed(record)})),), is_restored)

    @property
    def number(self) -> int:
        """That of the last file, or 0 if there is none."""
        return self.chain[-1].number if self.chain else 0

    def record(self) -> Record:
        """Applies the patches."""
        if not self.chain:
            return Record()
        content = _content(self.chain)
        return Record(extract_marks(content["marks"]), tuple(content["contradicted"]), content["compacted"])

    def followed_by(self, record: Record, run: str | None = None) -> StoredMarks:
        """The marks for the next commit, which a run may own. Their last file is yet to be written."""
        number = secrets.randbits(53) or 1
        header = {"version": VERSION, "run": run}
        whole = json.dumps({**header, "whole": _embed(record)})
        if self.number and not self.is_restored and len(whole) > _SMALL:
            count = self.chain[-1].count_since_whole + 1
            base = tuple(link for link in self.chain if link.count_since_whole <= count & (count - 1))
            patch = difference(_content(base), json.loads(whole)["whole"])
            text = json.dumps({**header, "count": count, "base": base[-1].number, "patch": patch})
            if len(text) < len(whole) // 2:
                return StoredMarks((*base, Link(number, count, text)))
        return StoredMarks((Link(number, 0, whole),))

    @property
    def transactions(self) -> dict[str, int]:
        """What to commit for them."""
        return {APPLICATION: self.number}

    @property
    def files(self) -> dict[str, str]:
        """What to deliver before that commit, by name."""
        return {file_name(self.number): self.chain[-1].text}


def _embed(record: Record) -> dict[str, Any]:
    return {"marks": embed_marks(record.marks), "contradicted": record.contradicted, "compacted": record.compacted}


def _content(chain: tuple[Link, ...]) -> Any:
    content = json.loads(chain[0].text)["whole"]
    for link in chain[1:]:
        content = patched(content, json.loads(link.text)["patch"])
    return content


def file_name(number: int) -> str:
    """The file that a transaction with this number stands for."""
    return f"{FOLDER}/{number}.json"


def in_force(log: Log) -> StoredMarks:
    """The marks that describe the rows of this version.

    A restore leaves transactions as they are. So after one by another tool, those of the restored version hold.
    """
    if not log.exists:
        return StoredMarks()
    committed = _committed(log)
    if committed.number and f":{committed.number}," in (log.state.last_commit or ""):  # No restore can have followed.
        return committed
    if not committed.chain or not (restore := _last_restore(log)):
        return committed
    with suppress(RunError):
        target = restored_version(log.folder, *restore)
        assert target is not None
        return replace(in_force(at_version(log, target)), is_restored=True)
    record = committed.record()
    return StoredMarks.of(record._replace(contradicted=tuple(record.marks)), is_restored=True)


def _last_restore(log: Log) -> tuple[int, dict[str, Any]] | None:
    """The version and `commitInfo` of the last restore, unless we have committed marks with it or since."""
    with suppress(PastIsGoneError):
        for version in range(log.version, NO_VERSION, -1):
            if _transactions(log.folder, version):
                break
            for _, info in commit_actions(log.folder, version, "commitInfo"):
                if info.get("operation") == "RESTORE":
                    return version, info
    return None


def _transactions(folder: Folder, version: int) -> dict[str, int]:
    """Ours in one commit, by id."""
    found = (action for _, action in commit_actions(folder, version, "txn"))
    return {one["appId"]: one["version"] for one in found if f"{one['appId']}/".startswith(_OF_AN_ACTION)}


def _committed(log: Log) -> StoredMarks:
    if number := log.transaction(APPLICATION):
        return load(log.folder, number)
    marks = [_load_format_1(log.folder, number) for number in _numbers_of_format_1(log)]
    return StoredMarks.of(Record({mark.action: mark for mark in marks})) if marks else StoredMarks()


def _numbers_of_format_1(log: Log) -> list[int]:
    numbers = {id_: action["version"] for id_, action in log.state.transactions.items()}
    return [number for id_, number in numbers.items() if number and id_.startswith(_OF_AN_ACTION)]


def numbers_in_use(log: Log) -> list[int]:
    """The files that the transactions of this version need."""
    if number := log.transaction(APPLICATION):
        return [link.number for link in load(log.folder, number).chain]
    return _numbers_of_format_1(log)


def runs_of_commit(folder: Folder, version: int) -> list[str | None]:
    """The run that owns each file of marks in a commit. Upkeep and rollbacks belong to none."""
    runs = []
    for number in filter(None, _transactions(folder, version).values()):
        with _reading(folder, number) as text:
            runs.append(json.loads(text)["run"])
    return runs


def load(folder: Folder, number: int) -> StoredMarks:
    """Reads the file with this number, and those that it patches."""
    chain: list[Link] = []
    while number:
        with _reading(folder, number) as text:
            document = json.loads(text)
        refuse_newer(document["version"], VERSION, folder.show(file_name(number)))
        chain.insert(0, Link(number, document.get("count", 0), text))
        number = document.get("base", 0)
    return StoredMarks(tuple(chain))


def _load_format_1(folder: Folder, number: int) -> Mark:
    with _reading(folder, number) as text:
        return decode_mark(text, folder.show(file_name(number)))


@contextmanager
def _reading(folder: Folder, number: int) -> Iterator[str]:
    name = file_name(number)
    if (text := folder.read_text(name)) is None:
        raise RunError(f"{folder.show(name)} is gone; it said how far the table's writers had read", hint="restore it")
    try:
        yield text
    except ValueError as error:
        raise RunError(f"{folder.show(name)} is damaged: {error}", hint="restore it") from error
