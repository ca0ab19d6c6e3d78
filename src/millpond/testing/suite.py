"""Runs cases, and holds what they give against the stored snapshots."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from millpond.diagnostics import Diagnostic, MillpondError, ProjectError, errors_in, suggest
from millpond.testing.cases import Case, CaseResult, Rows, Snapshot, SuiteResult
from millpond.testing.comparison import begins_with, differences, same
from millpond.testing.snapshots import SUFFIX, read_snapshot, write_snapshot

_COMPLETE = {"complete": True}
"""In `extensions`, it tells a whole table from the part of one that DataSQRL records."""


def run_cases(
    cases: Sequence[Case],
    root: Path,
    *,
    select: Sequence[str] = (),
    update: bool = False,
    ended: Callable[[CaseResult], None] = lambda outcome: None,
) -> SuiteResult:
    """`select` has names, with `*` for anything."""
    suite = _Suite(root, update)
    report = SuiteResult()
    for outcome in suite.run(_selected(cases, select), () if select else [case.folder for case in cases]):
        report.outcomes.append(outcome)
        ended(outcome)
    return report


def _selected(cases: Sequence[Case], patterns: Sequence[str]) -> list[Case]:
    chosen: set[str] = set()
    for pattern in patterns:
        if not (names := {case.name for case in cases if fnmatchcase(case.name.lower(), pattern.lower())}):
            hint = suggest(pattern, (case.name for case in cases), listing="the tests are")
            raise ProjectError(f"there is no test '{pattern}'", hint=hint)
        chosen |= names
    return [case for case in cases if case.name in chosen or not patterns]


@dataclass
class _Suite:
    root: Path
    update: bool
    given: dict[Path, Case] = field(default_factory=dict)
    broken: set[Path] = field(default_factory=set)
    """Folders of cases that stopped early, so that their snapshots may only look like orphans."""

    def run(self, cases: Sequence[Case], folders: Sequence[Path]) -> Iterator[CaseResult]:
        yield from map(self._outcome, cases)
        for folder in (folder for folder in dict.fromkeys(folders) if folder not in self.broken):
            for path in sorted(set(folder.glob(f"*{SUFFIX}")) - self.given.keys()):
                if self.update:
                    path.unlink()
                    yield CaseResult(
                        path.stem, "updated", (Diagnostic(f"deleted {self._shown(path)}", severity="note"),)
                    )
                else:
                    hint = "bring its test back, or delete it with --update"
                    yield CaseResult(path.stem, "failed", (Diagnostic(f"no test has {self._shown(path)}", None, hint),))

    def _outcome(self, case: Case) -> CaseResult:
        start = time.monotonic()
        found: list[Diagnostic] = []
        is_written = False
        try:
            for snapshot in list(case.run()):
                path = case.folder / f"{snapshot.name}{SUFFIX}"
                if (other := self.given.setdefault(path, case)) is not case:
                    raise ProjectError(f"the test at {other.origin} has {self._shown(path)} too", case.origin)
                if (finding := self._compare(case, snapshot, path)) and self.update:
                    write_snapshot(path, _to_store(snapshot))
                    finding = Diagnostic(f"wrote {self._shown(path)}", severity="note")
                    is_written = True
                found += [finding] if finding else []
        except MillpondError as error:
            self.broken.add(case.folder)
            found += error.diagnostics
        seconds = time.monotonic() - start
        if errors_in(found):
            return CaseResult(case.name, "failed", tuple(found), seconds, case.origin)
        return CaseResult(case.name, "updated" if is_written else "passed", tuple(found), seconds, case.origin)

    def _compare(self, case: Case, snapshot: Snapshot, path: Path) -> Diagnostic | None:
        shown = self._shown(path)
        actual = snapshot.body
        if not path.is_file():
            return Diagnostic(f"there is no snapshot {shown}", case.origin, "write it with --update, and review it")
        try:
            stored = read_snapshot(path, shown)
        except MillpondError as error:
            return error.diagnostics[0]
        is_complete = isinstance(stored, dict) and stored.pop("extensions", None) == _COMPLETE
        gaps: list[str] = []
        if snapshot.page and (table := _table(stored)) is not None:
            stored = {"data": dict.fromkeys(stored["data"], table)}
            if not is_complete:
                rows, gaps = _as_recorded(snapshot, table)
                actual = {"data": dict.fromkeys(actual["data"], rows)}
        if isinstance(stored, dict) and "error" in stored:
            stored.pop("cause", None)  # DataSQRL adds the text of a Java exception to a refused token.
        if same(stored, actual):
            message = f"{shown} {' and '.join(gaps)}; what it holds matches"
            return Diagnostic(message, None, "--update records the whole table", "note") if gaps else None
        lines = "".join(f"\n    {line}" for line in differences(stored, actual))
        return Diagnostic(f"the result differs from {shown}{lines}", None, "if it is right, accept it with --update")

    def _shown(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()


def _table(body: Any) -> list[Any] | None:
    """Later versions of DataSQRL record a table of `LIMIT 1` as a bare row."""
    if not (isinstance(body, dict) and list(body) == ["data"] and isinstance(body["data"], dict)):
        return None
    match list(body["data"].values()):
        case [list(rows)]:
            return rows
        case [row]:
            return [] if row is None else [row]
    return None


def _as_recorded(snapshot: Snapshot, table: list[Any]) -> tuple[list[Any], list[str]]:
    """The part of a table that a snapshot of DataSQRL's covers, and what it leaves out."""
    (rows,) = snapshot.body["data"].values()
    gaps = []
    if absent := [name for name in snapshot.optional if table and isinstance(table[0], dict) and name not in table[0]]:
        rows = Rows(({key: item for key, item in row.items() if key not in absent} for row in rows), rows.ranks)
        gaps.append(f"leaves out {', '.join(absent)}")
    if len(table) == snapshot.page < len(rows):  # type: ignore[operator]
        gaps.append(f"holds only the first {len(table)} of {len(rows):,} rows")
        rows = table if begins_with(table, rows) else rows[: len(table)]
    return rows, gaps


def _to_store(snapshot: Snapshot) -> Any:
    looks_partial = snapshot.optional or (snapshot.page and len(_table(snapshot.body) or ()) == snapshot.page)
    return {**snapshot.body, "extensions": _COMPLETE} if looks_partial else snapshot.body
