"""Returns a Delta table, with its marks, to what it was before a run. It takes one new commit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from millpond.diagnostics import RunError
from millpond.stores.tables.delta.format.commits import ROLLBACK
from millpond.stores.tables.delta.format.entries import NextCommit
from millpond.stores.tables.delta.format.log import Log, at_version
from millpond.stores.tables.delta.tracking import marks
from millpond.stores.tables.delta.tracking.changes import file_changes, require_files
from millpond.stores.tables.delta.writes import pending
from millpond.stores.tracking.restoring import Restoration, VersionSpan

_COMMITS_OF_A_WRITE = 4
"""Release 0.1.0 gave new columns and features commits of their own, before that of the rows."""


def span_of(log: Log, action: str, run: str, before: int) -> VersionSpan | None:
    """Found by its mark, so also where the run was killed as it committed. None if it did not commit."""
    for version in range(before + 1, min(before + _COMMITS_OF_A_WRITE, log.version) + 1):
        if runs := marks.runs_of_commit(log.folder, version):
            return VersionSpan(action, before, version) if run in runs else None
    return None


def plan(log: Log, spans: Sequence[VersionSpan]) -> Restoration:
    """Plans to undo these versions. Raises if that would discard later work, or if the past is gone."""
    version = min(span.before for span in spans)
    then = at_version(log, version)
    stored = marks.in_force(log)
    record = marks.in_force(then).record()
    present = _keys(log)
    is_done = present == _keys(then) and stored.record().marks == record.marks
    if not is_done:
        _refuse_later_work(log, spans)
        require_files(log, [file for file in then.files if file.key not in present])
    return _DeltaRestoration(log, then, stored.followed_by(record), version, is_done)


def _refuse_later_work(log: Log, spans: Sequence[VersionSpan]) -> None:
    """Raises if anybody else has changed rows or columns between these versions or after them. Marks do not count."""
    first = min(span.before for span in spans)
    last = max(span.after for span in spans)
    after = at_version(log, last)
    ours = {version for span in spans for version in range(span.before + 1, span.after + 1)}
    between = [version for version in range(first + 1, last) if version not in ours]
    is_same = _keys(log) == _keys(after) or not any(file_changes(log, range(last + 1, log.version + 1)))
    is_same = is_same and log.columns == after.columns
    if not is_same or any(file_changes(log, between)):
        raise RunError(f"'{log.id}' has been written since", hint="roll back the later runs first, the last first")


@dataclass
class _DeltaRestoration(Restoration):
    log: Log
    then: Log
    restored_marks: marks.StoredMarks
    version: int
    is_done: bool

    def commit(self) -> None:
        log = self.log
        then = self.then
        before = _keys(then)
        present = _keys(log)
        add = [file for file in then.files if file.key not in present]
        remove = [file for file in log.files if file.key not in before]
        commit = NextCommit(add, remove, self.restored_marks.transactions)
        if not then.exists:  # A table that the run has made stays, with no rows.
            commit = replace(commit, note=ROLLBACK if remove else None)
        elif add or remove or log.columns != then.columns:
            commit = replace(commit, columns=then.columns, restores=self.version)
        pending.deliver(log, log.folder.staging(), commit, self.restored_marks.files)


def _keys(log: Log) -> set[tuple[str, str]]:
    return {file.key for file in log.files}
