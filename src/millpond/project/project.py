"""The Python API. Each method imports what it needs, so that a command pays only for its own work."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source, Text, suggest
from millpond.project.configuration import Configuration, read_configuration
from millpond.render import Tree, declared_profiles, profile_of_file, render

if TYPE_CHECKING:
    import pyarrow as pa

    from millpond.api.transport.server import Server
    from millpond.engines import Engine, Frame
    from millpond.model import Pipeline
    from millpond.project.loading import Loaded
    from millpond.run.check.pipeline import Findings
    from millpond.run.launch import Workspace
    from millpond.run.results import Observer, RunResult
    from millpond.sqrl.script import Script
    from millpond.testing.cases import SuiteResult

EngineName = Literal["duckdb", "spark"]

_DECLARING = (".conf", ".json", ".properties", ".sqrl", ".xml")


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
    named = profile or (None if confined else os.environ.get("MILLPOND_PROFILE"))
    data = (root / (base or ".")).resolve()
    return Project(
        root, named or None, locations, overrides, data, data / (state_path or ".millpond"), confined, system
    )


@dataclass(frozen=True)
class Project:
    root: Path
    named_profile: str | None
    locations: Sequence[str]
    overrides: Sequence[str] = field(repr=False)
    base: Path
    state: Path
    confined: bool
    system: Mapping[str, str] | None

    def check(self, *, engine: EngineName = "duckdb") -> list[Diagnostic]:
        """Every error, warning and note, for each profile unless one was named. It changes nothing."""
        from millpond.project.checks import check_project

        return check_project(self, engine)

    def run(self, feed: str | None = None, *, observer: Observer | None = None, **options: Any) -> RunResult:
        """Runs all actions, or those of a feed selector. `options` are those of `RunOptions`.

        Raises `ProjectError` before anything is run, or `RunFailedError`, which holds the result, afterwards.
        """
        from millpond.run.launch import RunOptions, launch
        from millpond.run.results import Observer

        given, observer = RunOptions(feed, **options), observer or Observer()
        if not given.test and not given.preview and self.base == self.root:  # A release is never changed.
            observer.noted(self.write_discovered()[1])
        return launch(self.site, given, observer)

    def test(self, *, tests: str | None = None, snapshots: str | None = None, **options: Any) -> SuiteResult:
        """Runs the snapshot tests in scratch storage. `options` are `select`, a list of names, and `update`."""
        from millpond.testing import pipelines
        from millpond.testing.running import run_tests

        self.write_discovered()
        more = pipelines.cases(self.pipeline, self.tree, tests or "tests", snapshots or "snapshots")
        return run_tests(self.site, self.scripts, more_cases=more, tests=tests, snapshots=snapshots, **options)

    def serve(self, **options: Any) -> AbstractContextManager[Server]:
        """Serves the GraphQL API at the result's `url`, for the length of a block. `options` are `ServeOptions`."""
        from millpond.api.transport.server import ServeOptions, serving

        return serving(self.site, self.scripts, self.configuration.merged, ServeOptions(**options))

    def rollback(self, run: int | str) -> dict[str, int | None]:
        """Undoes a run, or the `"last"` one. Gives the version that each table was returned to."""
        from millpond.run.repair.rollback import rollback

        return rollback(self.site, run)

    def sql(self, query: str, *, engine: EngineName = "duckdb", remote: str | None = None) -> pa.Table:
        """Spark SQL over the data objects, each named by its id with `_` for `-`."""
        with self.query(query, engine=engine, remote=remote) as (running, frame):
            return running.to_arrow(frame).read_all()

    @contextmanager
    def query(
        self, query: str, *, engine: EngineName = "duckdb", remote: str | None = None
    ) -> Iterator[tuple[Engine, Frame]]:
        """The plan of `sql`, for a caller that streams its rows."""
        from millpond.engines.choice import EngineChoice
        from millpond.run.launch import reference_time
        from millpond.stores.lake import Views, view_name

        ids, choice = self.pipeline.data_objects, EngineChoice(engine, remote)
        with self.site.lake(reference_time(None), choice, for_checking=engine == "duckdb") as lake:
            try:
                frame = lake.engine.sql(Text.of(Source("query", query)), Views(lake, ids))
            except ProjectError as error:
                found = error.diagnostics[0]
                if found.file == "query" and found.origin and (id_ := _word_at(found.origin)) in ids and "-" in id_:
                    raise ProjectError(found.message, found.origin, f"in SQL, it is {view_name(id_)}") from None
                raise
            yield lake.engine, frame

    def render(self, out: str | os.PathLike[str]) -> None:
        """Writes the project as its profile sees it."""
        self.tree.write(self.root / out, self.data_paths())

    @property
    def is_empty(self) -> bool:
        """Nothing is declared, which mostly means that this is the wrong folder."""
        if self.locations or self.overrides or self.named_profile or (self.root / ".conf").exists() or self.profiles:
            return False
        return not any(name.lower().endswith(_DECLARING) for name in self.tree.find())

    @cached_property
    def profiles(self) -> list[str]:
        return declared_profiles(self.root, confined=self.confined)

    @cached_property
    def profile(self) -> str | None:
        named, declared = self.named_profile, self.profiles
        of_files = {
            profile_of_file(os.path.relpath(self.root / location, self.root)) for location in self.locations
        }.intersection(declared)
        if not named and len(of_files) == 1:  # Naming one of its files chooses that profile.
            return of_files.pop()
        if named and named not in declared and (declared or self.base == self.root):  # A release declares none.
            hint = suggest(named, declared, listing="the profiles are") or f"declare it with envConfig/{named}.conf"
            raise ProjectError(f"unknown profile '{named}'", hint=hint)
        if not named and len(declared) > 1 and not self.locations:
            raise ProjectError(
                f"choose a profile: {', '.join(declared)}", hint="give --profile, or set MILLPOND_PROFILE"
            )
        return named or (declared[0] if len(declared) == 1 and not self._names_environment else None)

    @property
    def _names_environment(self) -> bool:
        return any("envConfig" in Path(location).parts for location in self.locations)

    def with_profile(self, profile: str) -> Project:
        return replace(self, named_profile=profile)

    @cached_property
    def tree(self) -> Tree:
        return render(self.root, self.profile, confined=self.confined, system=self.system)

    @cached_property
    def configuration(self) -> Configuration:
        return read_configuration(self.tree, [x for x in self.locations if x not in self.packages], self.overrides)

    @cached_property
    def packages(self) -> list[str]:
        """Those of `locations` that are scripts or their package files."""
        if not any(location.lower().endswith((".json", ".sqrl", ".graphqls")) for location in self.locations):
            return []
        from millpond.sqrl.packages import is_package

        return [location for location in self.locations if is_package(self.tree, location)]

    @cached_property
    def loaded(self) -> Loaded:
        from millpond.project.loading import load_project

        return load_project(self)

    @property
    def pipeline(self) -> Pipeline:
        """Raises if there is a mistake in it."""
        return self.loaded.without_errors().pipeline

    @property
    def scripts(self) -> list[Script]:
        """Raises likewise."""
        return self.loaded.without_errors().scripts

    def write_discovered(self) -> tuple[list[str], list[Diagnostic]]:
        """Writes the definitions of the data files that scripts import. Gives their names, and warnings."""
        if not self.scripts:
            return [], []
        from millpond.sqrl.discovery import write_discovered

        return write_discovered(self.scripts, self.data_paths())

    @property
    def site(self) -> Workspace:
        from millpond.run.launch import Workspace

        return Workspace(self.pipeline, self.base, self.state)

    def findings(self, engine: EngineName = "duckdb") -> Findings:
        """What checking the pipeline tells of its columns and mistakes."""
        from millpond.project.checks import check_actions

        return check_actions(self, engine)

    def data_paths(self) -> list[Path]:
        """Where local data objects are. Nothing under them is a template."""
        from millpond.project.checks import data_paths

        return data_paths(self)


def _word_at(origin: Origin) -> str:
    words = re.finditer(r"[\w-]+", origin.source.text)
    return next((word[0] for word in words if word.end() > origin.offset), "")
