"""A cache of the actions that were found sound and up to date, so that a run need not check and plan them again.

An entry only repeats what the checker and the planner have said, and holds while nothing that they looked at differs:
the declaration, the columns of the inputs, and the files of each table's log. Losing it changes no result.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from uuid import uuid4

import sqlglot

from millpond import sql
from millpond.actions.base import Runnable
from millpond.actions.step import Step
from millpond.diagnostics import MillpondError
from millpond.run.plan.declarations import DELTA_TABLE, Declarations, exact_digest
from millpond.run.plan.fingerprint import fingerprint_of
from millpond.run.plan.planner import Planner
from millpond.run.plan.work import nothing
from millpond.sql.types import DataType, Field, Schema, spark_ddl
from millpond.stores.store import Contents, Lake

_FORMAT = 1
_MOST_SOURCE_FILES = 200
"""A source that has changed is listed a second time, which must cost little."""


class _Verdict(NamedTuple):
    """What was found for one action, and on what grounds."""

    declaration: str
    """A digest of its declaration and of the columns of its inputs."""
    columns: dict[str, list[list[str]]]
    """By output, the name and type of each column."""
    outputs: list[str | None]
    """The stamp of each."""
    inputs: list[str | None]


class _Checked(NamedTuple):
    """An action in which this run's check has found nothing to say."""

    declaration: str
    columns: Mapping[str, Schema | None]


class Verdicts:
    """The cache of one profile. The checker asks it first, then the runner, and `save` stores what they have added."""

    def __init__(self, lake: Lake, state: Path, profile: str) -> None:
        self._file = state / "verdicts" / f"{quote(profile, safe='')}.json"
        self._declarations = Declarations(lake)
        self._verdicts = {id_: one for id_, one in _read(self._file).items() if id_ in lake.pipeline.actions}
        self._has_news = False
        self._declared: dict[str, str] = {}
        self._checked: dict[str, _Checked] = {}
        self._stamps: dict[str, str] = {}

    def checked_columns(
        self, lake: Lake, action: Runnable, inputs: Mapping[str, Schema | None]
    ) -> dict[str, Schema] | None:
        """The columns of each output, if the action was sound with these inputs and its outputs are as they were."""
        if not all(inputs.values()) or not (digest := self._declarations.digest(action)):
            return None
        declaration = self._declared[action.id] = exact_digest(digest, inputs)
        verdict = self._verdicts.get(action.id)
        if not verdict or verdict.declaration != declaration:
            return None
        if verdict.outputs != [self._stamp(lake, id_) for id_ in action.outputs]:
            return None
        return {id_: _schema(columns) for id_, columns in verdict.columns.items()}

    def note_sound(self, action_id: str, columns: Mapping[str, Schema | None]) -> None:
        """Notes that the check has nothing to say of an action, whose outputs will have these columns."""
        if action_id in self._declared:
            self._checked[action_id] = _Checked(self._declared[action_id], columns)

    def is_up_to_date(self, lake: Lake, action: Runnable) -> bool:
        """Whether the planner has found nothing to do for this very declaration and these very tables."""
        verdict = self._verdicts.get(action.id)
        checked = self._checked.get(action.id)
        if not (verdict and checked and verdict.declaration == checked.declaration):
            return False
        if verdict.outputs != [self._stamp(lake, id_) for id_ in action.outputs]:
            return False
        try:
            return verdict.inputs == [self._stamp(lake, id_) or _files_stamp(lake.open(id_)) for id_ in action.inputs]
        except (MillpondError, OSError):  # The action reports it.
            return False

    def input_stamps(self, lake: Lake, action: Runnable) -> dict[str, str | None]:
        """What `learn` needs to know of the inputs from before they are opened."""
        return {id_: self._stamp(lake, id_) for id_ in action.inputs} if action.id in self._checked else {}

    def learn(
        self, lake: Lake, step: Step, action: Runnable, planner: Planner, before: Mapping[str, str | None]
    ) -> None:
        """Plans an action once more after its turn, and remembers it if nothing is left to do.

        Each stamp is older than the look at its table. So a write in between leaves a stamp that never fits again.
        """
        checked = self._checked.get(action.id)
        if not checked or any(fingerprint_of(step.lake, action, id_).traits for id_ in action.outputs):
            return
        with suppress(MillpondError, OSError):  # The next run finds it out for itself.
            inputs = [before[id_] or _files_stamp(step.source(id_)) for id_ in action.inputs]
            outputs = [_table_stamp(lake, id_) for id_ in action.outputs]
            if None in (*inputs, *outputs):
                return
            targets = {id_: lake.open(id_) for id_ in action.outputs}
            stored = {id_: target.columns() or Schema(()) for id_, target in targets.items()}
            columns = {id_: [[name, spark_ddl(type_)] for name, type_ in one] for id_, one in stored.items()}
            if any(_schema(columns[id_]) != checked.columns[id_] for id_ in targets):
                return
            works = map(planner.plan, planner.states(step, action, targets).values())
            if all(vars(work) == vars(nothing()) for work in works):
                self._verdicts[action.id] = _Verdict(checked.declaration, columns, outputs, inputs)
                self._has_news = True

    def forget_stamps(self) -> None:
        """Has every table looked at again, as after anything that takes time or may write."""
        self._stamps = {}

    def save(self) -> None:
        """A cache that cannot be written fails no run."""
        if not self._has_news:
            return
        self._has_news = False
        body = json.dumps(self._verdicts)
        draft = self._file.with_name(f".{uuid4().hex}")
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            try:
                draft.write_text(f"{_seal(body)}\n{body}", "ascii")
                draft.replace(self._file)
            finally:
                draft.unlink(missing_ok=True)

    def _stamp(self, lake: Lake, id_: str) -> str | None:
        stamps = self._stamps
        if id_ not in stamps and (stamp := _table_stamp(lake, id_)):
            stamps[id_] = stamp
        return stamps.get(id_)


def _seal(body: str) -> str:
    """The first line of the file. It fits neither a damaged body, nor one that another installation has written."""
    packages = (Path(__file__).parents[2] / "__init__.py", Path(sqlglot.__file__))  # An upgrade writes these anew.
    digest = exact_digest([file.stat().st_ctime_ns for file in packages], body)
    return json.dumps({"version": _FORMAT, "digest": digest})


def _read(file: Path) -> dict[str, _Verdict]:
    with suppress(OSError, ValueError):
        seal, _, body = file.read_text("ascii").partition("\n")
        if seal == _seal(body):
            return {id_: _Verdict(*fields) for id_, fields in json.loads(body).items()}
    return {}


def _schema(columns: list[list[str]]) -> Schema:
    return Schema(tuple(Field(name, _type(ddl)) for name, ddl in columns))


@cache
def _type(ddl: str) -> DataType:
    return sql.parse_type(ddl)


def _table_stamp(lake: Lake, id_: str) -> str | None:
    """Tells a local Delta table from any other state of it, without replaying its log. None if it is no such table."""
    store = lake.store(id_)
    if store.type != DELTA_TABLE:
        return None
    from millpond.stores.tables.delta.format import commits
    from millpond.stores.tables.delta.tracking import marks

    table = store.location(lake)
    try:
        log = _entries(f"{table}/{commits.LOG}")
        newest = max(name for name in log if name.endswith(".json") and name[0].isdigit())
        with open(f"{table}/{commits.LOG}/{newest}", "rb", buffering=0) as file:  # noqa: PTH123
            commit = file.read()
    except (OSError, ValueError):
        return None
    try:
        stored_marks = _entries(f"{table}/{marks.FOLDER}")
    except OSError:
        stored_marks = {}
    return exact_digest(log, commit, stored_marks)


def _entries(folder: str) -> dict[str, tuple[int, int, int]]:
    """The size and times of a folder and of all in it. No program can set the time of the last change back."""
    found = {}
    for name in ("", *sorted(os.listdir(folder))):  # noqa: PTH208
        status = os.stat(f"{folder}/{name}")  # noqa: PTH116
        found[name] = (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return found


def _files_stamp(contents: Contents) -> str | None:
    """The version of a source of a few files, which is all that the planner compares. None for anything else."""
    files = contents.listing()
    if contents.store.type == DELTA_TABLE or not files or len(files) > _MOST_SOURCE_FILES:
        return None
    return exact_digest(contents.version())
