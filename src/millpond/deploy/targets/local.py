"""Deploys to this machine: a folder for the release, and a record that says it is current."""

from __future__ import annotations

import filecmp
import re
import shutil
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from millpond.deploy.records import pid_lock, writing
from millpond.deploy.release.building import Draft
from millpond.deploy.release.current import release_project
from millpond.deploy.release.first_run import describe, plan_first_run, plan_pushed_run
from millpond.deploy.release.home import DeployHome, Deployments, Release, ReleaseManifest
from millpond.deploy.release.repository import Commit
from millpond.deploy.schedule.progress import ScheduleProgress
from millpond.diagnostics import ProjectError
from millpond.engines.choice import EngineChoice
from millpond.project import Project
from millpond.project.deployment.deploy_file import TargetSettings
from millpond.project.deployment.schedules import read_schedules
from millpond.stores.store import Lake, Store

_SQLITE = re.compile(r"jdbc:sqlite:(?:file:)?([^?]+)", re.IGNORECASE)


class LocalDeploy:
    """Deploys one commit as a release on this machine."""

    def __init__(
        self,
        project: Project,
        commit: Commit,
        settings: TargetSettings,
        deploy_home: DeployHome,
        *,
        in_working_copy: bool,
    ) -> None:
        self._deploy_home = deploy_home
        self._commands = settings.commands()
        self._in_working_copy = in_working_copy
        self._folder = deploy_home.release_folder(commit.id)
        state = deploy_home.state_folder(in_working_copy=in_working_copy)
        self.draft = Draft.at(replace(project, state=state), str(self._folder))
        self._count = len(self.draft.files)
        schedules = read_schedules(self.draft.project.configuration.merged)[0]
        self._commit = commit
        self._manifest = ReleaseManifest(
            schedules={name: schedule.timing() for name, schedule in schedules.items()},
            inputs=[] if in_working_copy else sorted(self._committed_inputs()),
        )
        self._refuse_data_in_release()
        data = deploy_home.data_folder(in_working_copy=in_working_copy)
        feeds = [schedule.feed for schedule in schedules.values()] or [None]
        current = deploy_home.deployments().current("local")
        if project.confined and current:
            deployed = replace(release_project(deploy_home, current.commit), confined=True, state=state)
            self.first_run = plan_pushed_run(self.draft.project, deployed, data, feeds)
        else:
            self.first_run = plan_first_run(self.draft.project, data, feeds)

    def _refuse_data_in_release(self) -> None:
        project = self.draft.project
        for id_, path in _locations(project, written=True):
            if path.is_relative_to(self._folder.resolve()):
                message = f"'{id_}' would be written inside the release, and be lost with it"
                origin = project.pipeline.data_objects[id_].origin_of("path")
                raise ProjectError(message, origin, "leave PROJECT_DIR out: a relative path outlives releases")

    def _committed_inputs(self) -> Iterator[str]:
        project = self.draft.project
        sources = {Path(re.split(r"/[^/]*[*?\[{]", str(path))[0]) for _, path in _locations(project, written=False)}
        outputs = {path for _, path in _locations(project, written=True)}
        for name in self.draft.files:
            places = {project.root / name, *(project.root / name).parents}
            if places & sources and not places & outputs:
                yield name

    def plan(self) -> Iterator[str]:
        yield (
            f"keep {self._folder}, which exists"
            if self._folder.exists()
            else f"write {self._count} files to {self._folder}"
        )
        current = self._deploy_home.deployments().current("local")
        yield "make it the current release" + (f", in place of {current.commit[:12]}" if current else "")
        yield f"keep data and state in {self._deploy_home.data_folder(in_working_copy=self._in_working_copy)}"
        for name, timing in self._manifest.schedules.items():
            since = f", catching up from {timing.start}" if timing.start and timing.catch_up else ""
            yield f"schedule {name} at {timing.cron} ({timing.timezone})" + (
                "" if self._deploy_home.progress_file(name).exists() else since
            )
        yield from (f"{name}: {', '.join(commands)}" for name, commands in self._commands.items())
        yield from describe(self.first_run)

    def apply(self, report: Callable[[str], None]) -> None:
        if not self._folder.exists():
            self.draft.install(self._folder)
        self._manifest.write(self._deploy_home.manifest_file(self._commit.id))
        release = Release(commit=self._commit.id, subject=self._commit.subject, deployed=datetime.now(UTC))
        _switch(self._deploy_home, release, self._commands, in_working_copy=self._in_working_copy)
        report(f"{release.commit[:12]} is the current release, in {self._folder}")
        for name, commands in self._commands.items():
            report(f"{name}: {', '.join(commands)}")
        for line in describe(self.first_run):
            report(line)


def _locations(project: Project, *, written: bool) -> Iterator[tuple[str, Path]]:
    pipeline = project.pipeline
    with project.workspace.lake(datetime.now(UTC), EngineChoice("duckdb"), for_checking=True) as lake:
        for id_, store in pipeline.data_objects.items():
            is_wanted = isinstance(store, Store) and (id_ in pipeline.writers) == written
            if is_wanted and isinstance(path := lake.store(id_).location(lake) or _database_file(lake, id_), Path):
                yield id_, path


def _database_file(lake: Lake, id_: str) -> Path | None:
    connections = lake.pipeline.connections
    for reference in lake.store(id_).references("connection_id"):
        if match := _SQLITE.match(str(getattr(connections[reference.id], "url", ""))):
            return (lake.base / match[1]).resolve()
    return None


def go_back(deploy_home: DeployHome, earlier: Release) -> None:
    if not deploy_home.release_folder(earlier.commit).is_dir():
        raise ProjectError(f"the release {earlier.commit[:12]} was removed", hint="deploy it again with --commit")
    release = earlier.model_copy(update={"deployed": datetime.now(UTC)})
    _switch(deploy_home, release, {}, in_working_copy=deploy_home.deployments().in_working_copy, back=True)


def _switch(
    deploy_home: DeployHome,
    release: Release,
    commands: dict[str, list[str]],
    *,
    in_working_copy: bool,
    back: bool = False,
) -> None:
    now = release.deployed
    with pid_lock(deploy_home.switch_lock), Deployments.editing(deploy_home.record) as deployments:
        previous = deployments.current("local")
        earlier = ReleaseManifest.read(deploy_home.manifest_file(previous.commit)) if previous else ReleaseManifest()
        manifest = deploy_home.manifest(release.commit)
        if not in_working_copy:
            brought = (
                {name: deploy_home.release_folder(previous.commit) / name for name in earlier.inputs}
                if previous
                else {}
            )
            _bring_inputs(
                deploy_home,
                {name: deploy_home.release_folder(release.commit) / name for name in manifest.inputs},
                brought,
            )
        for name, timing in manifest.schedules.items():
            file = deploy_home.progress_file(name)
            before = earlier.schedules.get(name)
            is_new = not file.exists()
            with ScheduleProgress.editing(file) as progress:
                if is_new:
                    progress.first_deployed = now
                elif before and (before.cron, before.timezone) != (timing.cron, timing.timezone):
                    # The new times count from now, unless the old ones are behind.
                    progress.cursor = progress.cursor if progress.is_behind(before, now) else now
                progress.obey(commands.get(name, []), now)
        deployments.in_working_copy = in_working_copy
        deployments.switch("local", release, back=back)


def _bring_inputs(deploy_home: DeployHome, inputs: dict[str, Path], before: dict[str, Path]) -> None:
    """Committed input files follow the release. One that has not changed is left as runs have left it."""
    data = deploy_home.data_folder(in_working_copy=False)
    with writing(data):
        data.mkdir(parents=True, exist_ok=True)
        for name in before.keys() - inputs.keys():
            (data / name).unlink(missing_ok=True)
        for name, new in inputs.items():
            old = before.get(name)
            if not (old and old.exists() and filecmp.cmp(old, new, shallow=False)):
                (data / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(new, data / ".incoming").replace(data / name)
