"""The tokens of a Delta table's partitions, and what has happened to a partition since it had one.

A token is the sum of a hash of each file. So it depends on nothing but the files, and a commit can be taken out of it
again. To compare, the log is undone from its end until the earlier token appears, noting which commits changed rows.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from typing import NamedTuple

from millpond.stores.selection import PartitionValues
from millpond.stores.tables.delta.format.commits import NO_VERSION, commit_actions, restored_version
from millpond.stores.tables.delta.format.log import Log
from millpond.stores.tables.delta.format.partition_values import PartitionNormalizer
from millpond.stores.tables.delta.format.statistics import DataFile
from millpond.stores.tracking.restoring import PastIsGoneError
from millpond.stores.tracking.versions import Version

_RANDOM_NAME = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}")
_TOKEN = re.compile(r"[0-9a-f]{16}")


class FileChange(NamedTuple):
    """A file that came or went."""

    name: str
    deletion_vector: str
    partition: PartitionValues
    came: bool
    changes_rows: bool


class LogEntry(NamedTuple):
    """What one version did to the files of the table."""

    version: int
    files: Sequence[FileChange]
    restored_to: int | None = None


class Fate(NamedTuple):
    """What has happened to the rows of a partition."""

    gained: bool = False
    lost: bool = False
    restored_to: int | None = None
    """The earliest version to which it was returned."""
    found_at: int | None = None
    """The last version in which it had the earlier token. None if the log does not show one."""

    @property
    def is_changed(self) -> bool:
        return self.gained or self.lost or self.restored_to is not None


@dataclass(frozen=True)
class TokenMaker:
    """Makes the tokens of one table."""

    normalizer: PartitionNormalizer
    identity: str | None
    columns: str
    """The table's columns as text."""
    is_mapped: bool
    """With column mapping, a column can be dropped or renamed while all files stay."""

    def sums(self, files: Iterable[DataFile]) -> Counter[str]:
        """The sum for each partition that has files."""
        sums = Counter[str]()
        for file in files:
            sums[self.normalizer.key(file.partition)] += self.of_file(*file.key)
        return sums

    def of_file(self, name: str, deletion_vector: str) -> int:
        """Only a name such as `part-0.parquet` needs the table's id, which a staged first write does not have yet."""
        table = "" if _RANDOM_NAME.search(name.rpartition("/")[2]) else self.identity
        return _hash(f"{table}\n{name}\n{deletion_vector}\n{self.columns if self.is_mapped else ''}")

    def token(self, total: int) -> str:
        """The token for a sum. That of no files stands for the table and its columns."""
        return format((total or _hash(f"{self.identity}\n{self.columns}")) % 2**64, "016x")


def _hash(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())


def history(log: Log) -> Iterator[LogEntry]:
    """The commits from the log's own version backwards, as far as it has them."""
    folder = log.folder
    with suppress(PastIsGoneError):
        for version in range(log.version, NO_VERSION, -1):
            files = []
            restored_to = None
            for kind, action in commit_actions(folder, version, "add", "remove", "commitInfo"):
                if kind == "commitInfo":
                    restored_to = restored_version(folder, version, action)
                    continue
                file = log.data_file(action)
                files.append(FileChange(*file.key, file.partition, kind == "add", action.get("dataChange", True)))
            yield LogEntry(version, files, restored_to)


@dataclass
class _Search:
    """One partition on its way back to an earlier token."""

    total: int
    fate: Fate = field(default_factory=Fate)
    seen: dict[int, Fate] = field(default_factory=dict)

    def undo(self, tokens: TokenMaker, files: Sequence[FileChange], restored_to: int | None) -> None:
        self.seen[self.total] = self.fate
        gained, lost, earliest, _ = self.fate
        for file in files:
            self.total -= tokens.of_file(file.name, file.deletion_vector) * (1 if file.came else -1)
            if file.changes_rows or restored_to is not None:
                gained = gained or file.came
                lost = lost or not file.came
        if restored_to is not None:
            earliest = restored_to if earliest is None else min(earliest, restored_to)
        # Where the same files come up again, as before a write that was rolled back, nothing between counts.
        self.fate = self.seen.get(self.total, Fate(gained, lost, earliest))


def fates(
    tokens: TokenMaker,
    sums: Mapping[str, int],
    since: Version,
    commits: Iterable[LogEntry],
    *,
    optional: Collection[str] = (),
    patience: int = 0,
) -> dict[str, Fate]:
    """What has happened to each partition since its token. One whose token is not found has gained and lost rows.

    For the `optional` partitions alone, no more than `patience` commits are read.
    """
    searches = {key: _Search(sums.get(key, 0)) for key, token in since.items() if _TOKEN.fullmatch(token)}
    needed = searches.keys() - optional
    found = {}
    for count, commit in enumerate(commits if searches else (), 1):
        by_key = defaultdict(list)
        for file in commit.files:
            by_key[tokens.normalizer.key(file.partition)].append(file)
        for key in by_key.keys() & searches.keys():
            search = searches[key]
            search.undo(tokens, by_key[key], commit.restored_to)
            if tokens.token(search.total) == since[key]:
                fate = searches.pop(key).fate._replace(found_at=commit.version - 1)
                is_undone = fate.restored_to is not None and fate.restored_to < commit.version
                found[key] = fate if is_undone else fate._replace(restored_to=None)
                needed.discard(key)
        if not searches or (not needed and count >= patience):
            break
    found |= {key: Fate(True, True, search.fate.restored_to) for key, search in searches.items()}
    return {key: found.get(key, Fate(True, True)) for key in since}
