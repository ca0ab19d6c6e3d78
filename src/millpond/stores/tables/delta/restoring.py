"""Returns a Delta table, with its marks, to what it was before a run. It takes one new commit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from millpond.diagnostics import RunError
from millpond.stores.store import ARCHIVING
from millpond.stores.tables.delta import marks
from millpond.stores.tables.delta.changes import NO_VERSION, commit_actions, file_changes, require_files
from millpond.stores.tables.delta.log import Log
from millpond.stores.tables.delta.snapshot import DeltaSnapshot

_COMMITS_OF_A_WRITE = 4
"""New columns and features get commits of their own, before that of the rows."""


class Span(NamedTuple):
    """The versions that one action of a run has made."""

    action: str
    before: int
    after: int


def span_of(log: Log, action: str, run: str, before: int) -> Span | None:
    """Found by its mark, so also where the run was killed as it committed. None if it did not commit."""
    for version in range(before + 1, min(before + _COMMITS_OF_A_WRITE, log.version) + 1):
        for kind, found in commit_actions(log, version):
            if kind == "txn" and found["appId"] == marks.application(action) and found["version"]:
                return Span(action, before, version) if marks.load(log, action, found["version"]).run == run else None
    return None


def at_version(log: Log, version: int) -> Log:
    earlier = Log(log.id, log.folder)
    if version == NO_VERSION:
        earlier.table = None
    elif earlier.table:
        with log.reporting():
            earlier.table.load_as_version(version)
    earlier.version = version
    return earlier


class Restoring:
    """Raises if it would discard later work, or if the past is gone."""

    def __init__(self, table: DeltaSnapshot, spans: Sequence[Span]) -> None:
        self._log = log = table.log
        self.version, last = min(span.before for span in spans), max(span.after for span in spans)
        self._then, after = at_version(log, self.version), at_version(log, last)
        self._marks = _marks(self._then, spans)
        self.is_done = _names(log) == _names(self._then) and _marks(log, spans) == self._marks
        if self.is_done:
            return
        ours = {version for span in spans for version in range(span.before + 1, span.after + 1)}
        between = [version for version in range(self.version + 1, last) if version not in ours]
        is_same = _names(log) == _names(after) or not any(file_changes(log, range(last + 1, log.version + 1)))
        is_same = is_same and log.schema == after.schema and _marks(log, spans) == _marks(after, spans)
        if not is_same or any(file_changes(log, between)):
            raise RunError(f"'{log.id}' has been written since", hint="roll back the later runs first, the last first")
        present = _names(log)
        require_files(log, [file for file in self._then.files if file.name not in present])
        for action, number in self._marks.items():
            if number:
                marks.load(log, action, number)

    def commit(self) -> None:
        from deltalake import CommitProperties, PostCommitHookProperties, Transaction

        log, then = self._log, self._then
        transactions = {marks.application(action): number for action, number in self._marks.items()}
        assert log.table and log.schema
        if not then.table or (_names(log) == _names(then) and log.schema == then.schema):
            # A table that the run has made stays, with no rows.
            log.commit(log.schema, log.partition_columns, {}, [] if then.table else log.files, transactions, {})
            return
        with log.reporting():
            log.table.restore(
                self.version,
                commit_properties=CommitProperties(None, 0, [Transaction(*pair) for pair in transactions.items()]),
                post_commithook_properties=PostCommitHookProperties(False, False),
            )


def _names(log: Log) -> set[str]:
    return {file.name for file in log.files}


def _marks(log: Log, spans: Sequence[Span]) -> Mapping[str, int]:
    actions = [*(span.action for span in spans), ARCHIVING]
    return {action: log.transaction(marks.application(action)) or 0 for action in actions}
