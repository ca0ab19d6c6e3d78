"""The tests of a script: its `/*+test */` tables and its GraphQL files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import ExitStack
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.api.execution.values import converter
from millpond.api.schema.generating import visible
from millpond.api.schema.service import service_of, switch
from millpond.diagnostics import MillpondError, ProjectError, RunError
from millpond.run.workspace import Workspace
from millpond.sql.flink.types import Type
from millpond.sqrl.compiled import Script
from millpond.sqrl.script import Function
from millpond.testing.cases import Case, Rows, Snapshot
from millpond.testing.comparison import differences
from millpond.testing.script_run import ScriptRun, run_script

if TYPE_CHECKING:
    from millpond.testing.operations import OperationTests


class ScriptTests:
    """All share one run of the script, in which every mutation file has been sent, whichever tests are selected."""

    def __init__(
        self,
        workspace: Workspace,
        script: Script,
        now: datetime,
        closing: ExitStack,
        tests: Path | None,
        snapshots: Path | None,
    ) -> None:
        package = script.package
        self._workspace = workspace
        self._script = script
        self._now = now
        self._closing = closing
        if (served := service_of(script)).written:  # A schema that cannot be served fails the tests too.
            from millpond.api.schema.building import build_schema

            served.queries |= script.tests
            build_schema(served)
        self._service = service_of(
            script, generated=switch(package, "test-runner", "use-inferred-schema", default=True)
        )
        if not self._service.written:
            self._service.queries |= script.tests
        self.folder = snapshots or self._folder("snapshot-folder", "snapshots")
        folder = tests or self._folder("test-folder", "tests")
        self._files = sorted(folder.rglob("*.graphql"), key=lambda path: (path.name.lower(), path))
        self._result: ScriptRun | MillpondError | None = None
        self._operation_tests: OperationTests | None = None
        if self._files:
            from millpond.testing.operations import OperationTests

            self._operation_tests = OperationTests(script, self._service, self._files)

    def _folder(self, setting: str, default: str) -> Path:
        package = self._script.package
        return Path(os.path.normpath(package.folder / str(package.get("test-runner", setting, default=default))))

    def cases(self) -> list[Case]:
        files = self._operation_tests.files if self._operation_tests else []
        found = [Case(file.name, file.origin, self.folder, partial(self._response, file.name)) for file in files]
        tables = self._script.tests.items()
        found += [Case(name, test.origin, self.folder, partial(self._table, test)) for name, test in tables]
        first: dict[str, Case] = {}
        for case in found:
            if (other := first.setdefault(case.name.lower(), case)) is not case:
                raise ProjectError(
                    f"there is a test '{other.name}' already, at {other.origin}", case.origin, "rename one"
                )
        return found or [Case(self._script.name, None, self.folder, self._whole)]

    def _run(self) -> ScriptRun:
        if isinstance(self._result, MillpondError):
            raise RunError(f"the script '{self._script.name}' has failed, as reported above")
        if self._result is None:
            try:
                service = service_of(self._script, generated=True)
                service.queries |= self._script.tests
                run = run_script(self._workspace, service, self._now, self._closing)
                if self._operation_tests:
                    self._operation_tests.start(run)
                self._result = run
            except MillpondError as error:
                self._result = error
                raise
        return self._result

    def _whole(self) -> list[Snapshot]:
        """A script without tests still has to run."""
        self._run()
        return []

    def _response(self, name: str) -> Iterator[Snapshot]:
        self._run()
        assert self._operation_tests
        yield Snapshot(name, self._operation_tests.response(name))

    def _table(self, test: Function) -> Iterator[Snapshot]:
        database = self._run().database
        with database.reading() as reader:
            found = reader.rows(test, database.statements(test).ranked())
        whole = Type("ROW", fields=test.columns)
        convert = converter(whole)
        names = [column.name for column in test.columns]
        rows = [_as_selected(convert(dict(zip(names, values[1:], strict=True))), whole) for values in found]
        if "no_rows" in map(str.lower, test.hints.get("test", ())):
            if rows:
                lines = "".join(f"\n    {line}" for line in differences({test.name: []}, {test.name: rows}))
                raise RunError(f"'{test.name}' is to have no rows, and has {len(rows):,}{lines}", test.origin)
            return
        if all(column.is_hidden for column in test.columns):
            raise ProjectError(f"'{test.name}' has only hidden columns, which are not recorded", test.origin)
        body = {"data": {test.name: Rows(rows, [values[0] for values in found])}}
        yield Snapshot(test.name, body, self._service.default_limit, _beyond_graphql(test))


def _beyond_graphql(test: Function) -> tuple[str, ...]:
    shown = {column.name for column in visible(test.columns)}
    return tuple(column.name for column in test.columns if column.name not in shown and not column.is_hidden)


def _as_selected(value: Any, type_: Type) -> Any:
    """Without hidden columns, at any depth."""
    if value is None or not type_.holds("ROW"):
        return value
    if type_.kind == "ROW":
        return {c.name: _as_selected(value[c.name], c.type) for c in type_.fields if not c.is_hidden}
    return [_as_selected(item, type_.items[0]) for item in value] if isinstance(value, list) else value
