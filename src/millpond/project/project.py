"""The Python API. Each method imports what it needs, so that a command pays only for its own work."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from millpond.diagnostics import Diagnostic, ProjectError, Source, Text
from millpond.project.declarations import EngineName, ProjectDeclarations

if TYPE_CHECKING:
    from datetime import datetime

    import pyarrow as pa

    from millpond.api.transport.server import Server
    from millpond.engines import Engine, Frame
    from millpond.run.check.pipeline import Findings
    from millpond.run.plan.forecast import RunPlan
    from millpond.run.repair.erase.erasure import ErasureResult
    from millpond.run.repair.rollback import RollbackResult
    from millpond.run.results import Observer, RunResult
    from millpond.run.sandbox.diff import TableDiff
    from millpond.run.sandbox.folders import Sandbox
    from millpond.run.status import LakeStatus
    from millpond.run.views.database import ViewsResult
    from millpond.testing.cases import CaseResult, SuiteResult


def load(
    directory: str | os.PathLike[str] = ".",
    *,
    profile: str | None = None,
    config: str | Sequence[str] = (),
    overrides: Mapping[str, object] | Sequence[str] = (),
    state_path: str | os.PathLike[str] | None = None,
    base: str | os.PathLike[str] | None = None,
    confined: bool = False,
    system: Mapping[str, str] | None = None,
) -> Project:
    """The project in a folder. Its files are read when they are first needed.

    `config`, `overrides` and `state_path` are the options `-c`, `-o` and `--state-path`. Data paths and the state are
    relative to `base`, which is the folder unless given. A `confined` project is somebody else's: checking it runs none
    of its code, and reads nothing outside it. `system` overrides the system variables of templates.
    """
    root = Path(directory).resolve()
    if not root.is_dir():
        raise ProjectError(f"there is no folder {directory}")
    entries = [config] if isinstance(config, str) else config
    locations = [location.strip() for entry in entries for location in str(entry).split(",") if location.strip()]
    if isinstance(overrides, Mapping):
        overrides = [
            f"{path}={str(value).lower() if isinstance(value, bool) else value}" for path, value in overrides.items()
        ]
    if not profile and not confined:
        profile = os.environ.get("MILLPOND_PROFILE")
    data = (root / (base or ".")).resolve()
    return Project(
        root=root,
        named_profile=profile or None,
        locations=locations,
        overrides=overrides,
        base=data,
        state=data / (state_path or ".millpond"),
        confined=confined,
        system=system,
    )


class Project(ProjectDeclarations):
    """A project with all that can be done to it: a method for each command. `load` makes one."""

    def check(self, *, engine: EngineName | None = None) -> list[Diagnostic]:
        """Gives every error, warning and note, for each profile unless one was named. It changes nothing.

        Without an engine, it checks for those of the schedules.
        """
        from millpond.project.checks import check_project

        return check_project(self, engine)

    def run(
        self,
        feed: str | None = None,
        *,
        partition_values: Sequence[Mapping[str, Any]] = (),
        reference_time: datetime | str | None = None,
        full_refresh: bool = False,
        force: bool = False,
        accept_changes: bool = False,
        preview: bool = False,
        sandbox: str | None = None,
        test: Literal["config", "dry-run"] | None = None,
        streaming: bool = False,
        name: str | None = None,
        resume: bool = False,
        resume_alike: bool = False,
        key: str | None = None,
        engine: EngineName = "duckdb",
        remote: str | None = None,
        master: str | None = None,
        parallelism: int = 1,
        observer: Observer | None = None,
    ) -> RunResult:
        """Runs all actions, or those of a feed selector.

        Args:
            feed: A feed selector, such as `ids:load-.*`.
            partition_values: Work on these partitions alone, such as `[{"dt": "2024-01-31"}]`.
            reference_time: The run's clock, in UTC unless it has a zone. By default, now.
            full_refresh: Rebuild everything selected, or the given partitions of it. A history is kept.
            force: Let a full refresh drop rows whose input is gone.
            accept_changes: Let actions that have stopped go on, with their stored rows as they are.
            preview: Compute everything and tell what would change, but publish nothing.
            sandbox: Build what differs from the stored tables in the sandbox of this name, and change nothing else.
            test: Stop after loading (`config`), or after checking too (`dry-run`).
            streaming: Run again and again, until a batch fails or the process is interrupted.
            name: The application's name, for expressions. By default, the selector.
            resume: If the last such run failed, go on with it and skip its finished actions.
            resume_alike: Resume only a run with these very options, and say nothing if there is none.
            key: Runs with one key are attempts of one run. Once that has succeeded, they do nothing.
            engine: The engine that computes the rows.
            remote: The address of a Spark Connect server.
            master: The master of a Spark that Millpond starts.
            parallelism: How many actions may run at once.
            observer: Is told of the run's progress.

        Raises:
            ProjectError: The project or an argument is wrong, and nothing has run.
            RunFailedError: An action failed. The error's `result` tells what became of each.
        """
        from millpond.engines.duckdb.connection import open_ahead

        if engine == "duckdb" and not test:
            open_ahead()  # First, so that the imports and the loading below hide it.
        from millpond.run.launch import launch
        from millpond.run.options import RunOptions
        from millpond.run.results import Observer

        options = RunOptions(
            feed=feed,
            partition_values=partition_values,
            reference_time=reference_time,
            full_refresh=full_refresh,
            force=force,
            accept_changes=accept_changes,
            preview=preview,
            test=test,
            streaming=streaming,
            name=name,
            resume=resume,
            resume_alike=resume_alike,
            key=key,
            engine=engine,
            remote=remote,
            master=master,
            parallelism=parallelism,
        )
        self.require_declarations()
        observer = observer or Observer()
        if sandbox is not None or self.sandbox:
            from millpond.run.sandbox.launch import launch_in_sandbox

            inside = self if sandbox is None else self._seen_from(sandbox)
            return launch_in_sandbox(inside.workspace, self.profile, options, observer)
        if not test and not preview and self.base == self.root:  # A release is never changed.
            _, warnings = self.write_discovered()
            observer.noted(warnings)
        if not test and not preview and (server := self.pipeline.options.open_lineage) and server.url:
            from millpond.run.openlineage.sending import launch_with_events

            return launch_with_events(self.workspace, options, observer, server)
        return launch(self.workspace, options, observer)

    def plan(
        self,
        feed: str | None = None,
        *,
        partition_values: Sequence[Mapping[str, Any]] = (),
        reference_time: datetime | str | None = None,
        full_refresh: bool = False,
        force: bool = False,
        accept_changes: bool = False,
        engine: EngineName = "duckdb",
        observer: Observer | None = None,
    ) -> RunPlan:
        """Tells what `run` would do with these arguments, and why. It reads only metadata, and changes nothing.

        Raises:
            ProjectError: The project or an argument is wrong.
        """
        from millpond.run.launch import plan
        from millpond.run.options import RunOptions
        from millpond.run.results import Observer

        options = RunOptions(
            feed=feed,
            partition_values=partition_values,
            reference_time=reference_time,
            full_refresh=full_refresh,
            force=force,
            accept_changes=accept_changes,
            engine=engine,
        )
        self.require_declarations()
        return plan(self.workspace, options, observer or Observer())

    def status(self, feed: str | None = None, *, reference_time: datetime | str | None = None) -> LakeStatus:
        """Tells how old each data object is, and whether it is behind its inputs or its definition.

        With a feed selector, it covers what those actions read and write. It changes nothing.
        """
        from millpond.run.options import RunOptions
        from millpond.run.status import status

        self.require_declarations()
        return status(
            self.workspace, RunOptions(feed=feed, reference_time=reference_time, engine=self.scheduled_engine)
        )

    def test(
        self,
        *,
        select: Sequence[str] | str = (),
        update: bool = False,
        tests: str | None = None,
        snapshots: str | None = None,
        reference_time: datetime | str | None = None,
        ended: Callable[[CaseResult], None] = lambda outcome: None,
    ) -> SuiteResult:
        """Runs the snapshot tests in scratch storage.

        Args:
            select: The names of the tests to run, in which `*` stands for anything. By default, all.
            update: Write missing and changed snapshots, and delete orphaned ones.
            tests: The folder of test files. By default, the package's, or `tests`.
            snapshots: The folder of snapshots. By default, the package's, or `snapshots`.
            reference_time: The clock of scripts. By default, the start of 2030 in UTC.
            ended: Is called with the outcome of each test when it ends.
        """
        from millpond.testing import pipelines
        from millpond.testing.running import run_tests

        self.write_discovered()
        pipeline_cases = pipelines.cases(self.pipeline, self.tree, tests or "tests", snapshots or "snapshots")
        return run_tests(
            self.workspace,
            self.scripts,
            more_cases=pipeline_cases,
            tests=tests,
            snapshots=snapshots,
            select=select,
            update=update,
            reference_time=reference_time,
            ended=ended,
        )

    def serve(
        self,
        *,
        host: str = "127.0.0.1",
        port: int = 8888,
        allow_host: Sequence[str] = (),
        allow_origin: Sequence[str] = (),
        timeout: float = 30,
        refresh: float = 60,
    ) -> AbstractContextManager[Server]:
        """Serves the GraphQL API at the result's `url`, for the length of a `with` block.

        Args:
            host: The address to listen on.
            port: The port to listen on. 0 takes a free one.
            allow_host: Names by which callers reach the server, besides addresses, `localhost` and the machine's own.
            allow_origin: Sites whose pages may call the server, such as `http://localhost:3000`.
            timeout: Seconds for one request.
            refresh: Seconds after which an input that is no local file is read again.
        """
        from millpond.api.transport.server import ServeOptions, serving

        options = ServeOptions(
            host=host, port=port, allow_host=allow_host, allow_origin=allow_origin, timeout=timeout, refresh=refresh
        )
        return serving(self.workspace, self.scripts, self.configuration.merged, options)

    def rollback(self, run: int | str, feed: str | None = None) -> RollbackResult:
        """Undoes a run or the `"last"` one, or with a feed selector a part of it. See the result's `not_undone`.

        Raises:
            RunError: It would discard or strand later work, and nothing was changed.
        """
        from millpond.run.repair.rollback import rollback
        from millpond.run.views.keeping import refresh_views

        self._refuse_sandbox("rollback")
        result = rollback(self.workspace, run, feed)
        refresh_views(self.workspace)
        return result

    def erase(
        self, id_: str, where: str, *, yes: bool = False, engine: EngineName = "duckdb", remote: str | None = None
    ) -> ErasureResult:
        """Removes the rows that meet a Spark SQL condition for good, from a data object and all that is made from it.

        Without `yes`, it only tells what it would do. The result's `remaining` names what still holds the rows.
        `engine` and `remote` are for computing derived tables again.
        """
        from millpond.run.options import RunOptions
        from millpond.run.repair.erase.erasure import erase

        self._refuse_sandbox("erase")
        return erase(self.workspace, id_, where, RunOptions(preview=not yes, engine=engine, remote=remote))

    def _refuse_sandbox(self, command: str) -> None:
        if self.sandbox:
            raise ProjectError(
                f"{command} works on the stored tables, not in a sandbox", hint="drop the sandbox instead"
            )

    def sql(
        self,
        query: str,
        parameters: Mapping[str, Any] | Sequence[Any] | None = None,
        *,
        engine: EngineName = "duckdb",
        remote: str | None = None,
    ) -> pa.Table:
        """Answers a Spark SQL query over the data objects, each named by its id with `_` for `-`.

        `parameters` has the values for `:name` markers by name, or those for `?` markers in order.
        """
        if parameters is not None:
            from millpond.sql.spark.syntax.parameters import with_parameters

            query = with_parameters(Text.of(Source("query", query)), parameters)
        with self.query(query, engine=engine, remote=remote) as (running, frame):
            return running.to_arrow(frame).read_all()

    def query(
        self, query: str, *, engine: EngineName = "duckdb", remote: str | None = None
    ) -> AbstractContextManager[tuple[Engine, Frame]]:
        """Like `sql`, but yields the engine and the planned query, for a caller that streams the rows."""
        from millpond.engines.choice import EngineChoice
        from millpond.project.querying import planned_query

        return planned_query(self.workspace, query, EngineChoice(engine, remote))

    def export(
        self, query: str, path: str | os.PathLike[str], *, engine: EngineName = "duckdb", remote: str | None = None
    ) -> None:
        """Writes the result of a query to a `.csv`, `.tsv`, `.json`, `.jsonl` or `.parquet` file."""
        from millpond.project.exporting import export, require_exportable

        require_exportable(self.root / path)
        with self.query(query, engine=engine, remote=remote) as (running, frame):
            export(running, frame, self.root / path)

    def views(self, path: str | os.PathLike[str] = "lake.duckdb", *, copy: bool = False) -> ViewsResult:
        """Writes a DuckDB file of views over the tables, which runs then keep current. `copy` puts all rows in it."""
        from millpond.run.views.keeping import write_views

        return write_views(self.workspace, (self.base / path).resolve(), copies_all=copy)

    def in_sandbox(self, name: str) -> Project:
        """The same project with the tables of a sandbox in place of the stored ones, for `sql` and the catalog."""
        inside = self._seen_from(name)
        assert inside.sandbox
        inside.sandbox.require()
        inside.sandbox.require_profile(self.profile)
        return inside

    def _seen_from(self, name: str) -> Project:
        from millpond.run.sandbox.folders import Sandbox

        sandbox = Sandbox.named(self._own_state, name)
        return replace(self, state=sandbox.folder, sandbox=sandbox)

    @property
    def _own_state(self) -> Path:
        return self.sandbox.project_state if self.sandbox else self.state

    def sandboxes(self) -> list[Sandbox]:
        """The sandboxes that runs have built, by name."""
        from millpond.run.sandbox.folders import sandboxes

        return sandboxes(self._own_state)

    def drop_sandbox(self, name: str) -> None:
        """Deletes a sandbox. The stored tables are not affected."""
        from millpond.run.sandbox.folders import Sandbox

        Sandbox.named(self._own_state, name).drop()

    def diff(
        self,
        sandbox: str,
        ids: Sequence[str] = (),
        *,
        key: Sequence[str] = (),
        ignore: Sequence[str] = (),
        engine: EngineName = "duckdb",
        remote: str | None = None,
    ) -> dict[str, TableDiff]:
        """Tells how each table that a sandbox has built differs from the stored one, by id.

        Args:
            sandbox: The sandbox's name.
            ids: The data objects to compare. By default, all.
            key: For one data object, the columns that match its rows. By default, its primary key.
            ignore: Columns whose values are not compared.
            engine: The engine that compares the rows.
            remote: The address of a Spark Connect server.
        """
        from millpond.engines.choice import EngineChoice
        from millpond.run.sandbox.diff import diff_sandbox

        workspace = self.in_sandbox(sandbox).workspace
        ids, key, ignore = ([names] if isinstance(names, str) else names for names in (ids, key, ignore))
        return diff_sandbox(workspace, EngineChoice(engine, remote), ids=ids, key=key, ignore=ignore)

    def render(self, out: str | os.PathLike[str]) -> None:
        """Writes the project as its profile sees it."""
        self.tree.write(self.root / out, self.data_paths())

    def write_discovered(self) -> tuple[list[str], list[Diagnostic]]:
        """Writes the definitions of the data files that scripts import. Gives their names, and warnings."""
        if not self.scripts:
            return [], []
        from millpond.sqrl.discovered_files import write_discovered

        return write_discovered(self.scripts, self.data_paths())

    def findings(self, engine: EngineName = "duckdb") -> Findings:
        """What checking the pipeline tells of its columns and mistakes."""
        from millpond.project.checks import check_actions

        return check_actions(self, engine)
