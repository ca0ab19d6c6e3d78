"""What a project declares, read step by step: its profile, its files, their configuration, and the pipeline."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

from millpond.diagnostics import ProjectError, suggest
from millpond.project.configuration import Configuration, is_declaration, read_configuration
from millpond.render import Tree, declared_profiles, profile_of_file, render

if TYPE_CHECKING:
    from millpond.model import Pipeline
    from millpond.project.deployment.schedules import Schedule
    from millpond.project.loading import Loaded
    from millpond.run.check.memory import CheckMemory
    from millpond.run.sandbox.folders import Sandbox
    from millpond.run.workspace import Workspace
    from millpond.sqrl.compiled import Script
    from millpond.stores.store import Lake

EngineName = Literal["duckdb", "spark"]


@dataclass(frozen=True)
class ProjectDeclarations:
    """A folder of declarations, as one profile sees it. It reads each file once, when that is first needed."""

    root: Path
    """The project's folder."""
    named_profile: str | None
    """The profile that was asked for. `profile` is the one in use."""
    locations: Sequence[str]
    """The configuration files and folders to read. If there are none, all are found."""
    overrides: Sequence[str] = field(repr=False)
    """Settings in the form `path=value`, which win over the files."""
    base: Path
    """The folder that relative data paths start from."""
    state: Path
    """The folder for the records of runs."""
    confined: bool
    """Whether the project is untrusted: checking it then runs none of its code, and reads nothing outside it."""
    system: Mapping[str, str] | None
    """Values that override the system variables of templates."""
    sandbox: Sandbox | None = None
    """The sandbox whose tables it sees in place of the stored ones. `in_sandbox` sets it."""
    home: Path | None = None
    """For a deployed release, the folder that holds the releases of all profiles."""
    unsaved: Mapping[str, str] = field(default_factory=dict, repr=False)
    """An editor's text of some files, by their path from the project's folder."""
    memory: CheckMemory | None = field(default=None, repr=False)
    """What an editor's earlier checks have found."""

    def require_declarations(self) -> None:
        """Raises if nothing is declared, which mostly means that this is the wrong folder."""
        has_own_files = (self.root / ".conf").exists() or (self.root / ".deploy.conf").exists()
        if self.locations or self.named_profile or has_own_files or self.profiles:
            return
        if not any(map(is_declaration, self.tree.find())):
            hint = (
                "name a project's folder with -C or its deployed release with --home, or start one with millpond init"
            )
            raise ProjectError(f"there is no configuration or script in {self.root}", hint=hint)

    @cached_property
    def schedules(self) -> dict[str, Schedule]:
        """By name, the schedules that have no mistake."""
        if "schedules" not in self.configuration.merged.fields:
            return {}
        from millpond.project.deployment.schedules import read_schedules

        return read_schedules(self.configuration.merged)[0]

    @property
    def scheduled_engine(self) -> EngineName:
        """Spark if a schedule runs on it, so that SQL which only Spark has is no mistake."""
        return "spark" if any(one.engine == "spark" for one in self.schedules.values()) else "duckdb"

    @cached_property
    def profiles(self) -> list[str]:
        """The names of the profiles that the project declares."""
        return declared_profiles(self.root, confined=self.confined)

    @cached_property
    def profile(self) -> str | None:
        """The profile in use: the one that was named, or the only one. Raises if the user has to choose."""
        named = self.named_profile
        declared = self.profiles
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
        if not named and len(declared) == 1 and not self._names_environment:
            return declared[0]
        return named or None

    @property
    def _names_environment(self) -> bool:
        return any("envConfig" in Path(location).parts for location in self.locations)

    def with_profile(self, profile: str) -> Self:
        """The same project, as another profile sees it."""
        return replace(self, named_profile=profile)

    @cached_property
    def tree(self) -> Tree:
        """The project's files, with their templates and plugins filled in."""
        return render(self.root, self.profile, confined=self.confined, system=self.system, unsaved=self.unsaved)

    @cached_property
    def configuration(self) -> Configuration:
        """The merged HOCON of the configuration files and the overrides."""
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
        """The pipeline and the scripts, with the mistakes that loading them has found."""
        from millpond.project.loading import load_project

        return load_project(
            self.tree, self.configuration, self.packages, self.overrides, self.checking_lake, confined=self.confined
        )

    @property
    def pipeline(self) -> Pipeline:
        """The graph of data objects and actions. Raises `ProjectError` if loading has found an error."""
        return self.loaded.without_errors().pipeline

    @property
    def scripts(self) -> list[Script]:
        """The compiled SQRL scripts. Raises `ProjectError` if loading has found an error."""
        return self.loaded.without_errors().scripts

    @property
    def workspace(self) -> Workspace:
        """The pipeline with the folders of its data and its state, which is all that a run needs."""
        from millpond.run.workspace import Workspace

        return Workspace(self.pipeline, self.base, self.state, self.profile or "default", self.sandbox)

    def checking_lake(self, pipeline: Pipeline, engine: EngineName = "duckdb") -> AbstractContextManager[Lake]:
        """Opens a lake for checks: it starts no Spark, and leaves nothing in the project."""
        from millpond.engines.choice import EngineChoice
        from millpond.run.options import reference_time
        from millpond.run.workspace import Workspace

        workspace = Workspace(pipeline, self.base, self.state, sandbox=self.sandbox)
        return workspace.lake(reference_time(None), EngineChoice(engine), for_checking=True)

    def data_paths(self) -> list[Path]:
        """Where local data objects are, as far as mistakes let that be known. Nothing under them is a template."""
        from millpond.stores.store import Store

        paths = []
        with suppress(ProjectError), self.checking_lake(self.loaded.pipeline) as lake:
            for store in lake.pipeline.data_objects.values():
                with suppress(ProjectError):
                    if isinstance(store, Store) and isinstance(location := store.location(lake), Path):
                        paths.append(location)
        return paths
