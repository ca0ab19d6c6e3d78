"""`millpond deploy`: plans for every target, and only then changes any."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from millpond.deploy.records import pid_lock
from millpond.deploy.release.building import checked_out
from millpond.deploy.release.first_run import refuse_stops
from millpond.deploy.release.home import DeployHome, Release, home_of
from millpond.deploy.release.repository import Commit, Repository
from millpond.deploy.targets import local
from millpond.diagnostics import ProjectError, refuse_errors
from millpond.diagnostics.masking import mask_urls
from millpond.diagnostics.wording import first_few, printable
from millpond.model import Secrets
from millpond.project import Project
from millpond.project.deployment.checks import unknown_names
from millpond.project.deployment.deploy_file import LOCAL, Target, TargetSettings, read_targets

if TYPE_CHECKING:
    from millpond.deploy.targets.oozie import OozieDeploy

_PROJECT_FILES = (".conf", ".plug", ".mustache", ".sqrl", ".sql", ".hql", ".py", "workflow.xml", "coordinator.xml")
_LISTED = 5


@dataclass(frozen=True)
class Deployer:
    """Deploys the project in a working copy or in a bare repository."""

    directory: Path
    profile: str | None = None
    target: Target | None = None
    """By default, those of `.deploy.conf` that name the profile, or else all of them, or else this machine."""
    home: Path | None = None
    dry_run: bool = False
    force: bool = False
    """Deploy even if the first run would stop on a changed definition."""
    confined: bool = False
    """The commit is somebody else's. One in a bare repository always is."""
    allowed_env: Collection[str] = ()
    """The variables that a confined commit may pass to Oozie."""
    report: Callable[[str], None] = print

    @property
    def _home(self) -> Path:
        return self.home.resolve() if self.home else home_of(self.directory.resolve())

    def deploy(self, revision: str | None = None) -> None:
        repository = Repository(self.directory)
        commit = repository.commit(
            revision or (f"refs/heads/{repository.deploy_branch()}" if repository.is_bare else "HEAD")
        )
        if not revision and not repository.is_bare:
            _refuse_uncommitted(repository)
        self._deploy(repository, commit, self.profile, self.target, None)

    def go_back(self) -> None:
        """To the release before the current one. Data stays as it is."""
        deploy_home = DeployHome.deployed(self._home, self.profile)
        with pid_lock(deploy_home.folder / "back.lock"):
            stacks = {
                key: stack for key, stack in deploy_home.deployments().releases.items() if self.target in (None, key)
            }
            if not stacks or any(len(stack) < 2 for stack in stacks.values()):
                raise ProjectError("there is no earlier release to go back to", hint="name any commit with --commit")
            for target, (*_, earlier, current) in stacks.items():
                self._say(f"Going back from {current.commit[:12]} to {earlier.commit[:12]} ({earlier.subject})")
                if target == "oozie":
                    repository = Repository(self.directory)
                    self._deploy(
                        repository, repository.commit(earlier.commit), deploy_home.named_profile, target, current
                    )
                elif not self.dry_run:
                    with pid_lock(deploy_home.folder / "deploy.lock"):
                        local.go_back(deploy_home, earlier)

    def _deploy(
        self, repository: Repository, commit: Commit, profile: str | None, only: Target | None, leaving: Release | None
    ) -> None:
        with checked_out(repository, commit, profile, confined=self.confined or repository.is_bare) as project:
            deploy_home = DeployHome.of(self._home, project.profile)
            given = read_targets(project.tree)
            meant = [target for target, settings in given.items() if settings.autodeploy == deploy_home.profile]
            plans = {
                target: self._plan(
                    repository, project, commit, deploy_home, target, given.get(target, TargetSettings()), leaving
                )
                for target in ([only] if only else meant or list(given) or [LOCAL])
            }
            for target, plan in plans.items():
                place = "this machine" if target == "local" else "Oozie"
                verb = "Would deploy" if self.dry_run else "Deploying"
                self._say(f"{verb} {commit.id[:12]} ({commit.subject}) to {place}, profile {deploy_home.profile}")
                if self.dry_run:
                    for step in plan.plan():
                        self._say(f"  {step}")
                    continue
                deploy_home.create()
                with pid_lock(deploy_home.folder / "deploy.lock"):
                    plan.apply(lambda line: self._say(f"  {line}"))

    def _plan(
        self,
        repository: Repository,
        project: Project,
        commit: Commit,
        deploy_home: DeployHome,
        target: Target,
        settings: TargetSettings,
        leaving: Release | None,
    ) -> local.LocalDeploy | OozieDeploy:
        plan: local.LocalDeploy | OozieDeploy
        if target == "local":
            in_working_copy = not repository.is_bare and self._home == home_of(repository.folder)
            plan = local.LocalDeploy(project, commit, settings, deploy_home, in_working_copy=in_working_copy)
            if not self.force:
                refuse_stops(plan.first_run)
        else:
            from millpond.deploy.targets.oozie import OozieDeploy

            allowed = [*self.allowed_env, *(repository.setting("allowEnv") or "").split()]
            secrets = Secrets(repository.folder, {})
            plan = OozieDeploy(
                project, commit, settings, deploy_home, secrets=secrets, allowed_env=allowed, leaving=leaving
            )
        if not leaving:
            refuse_errors(unknown_names(plan.draft.project, target, settings))
        return plan

    def _say(self, line: str) -> None:
        self.report(printable(mask_urls(line)))


def _refuse_uncommitted(repository: Repository) -> None:
    changed, new = repository.uncommitted()
    if files := changed + [name for name in new if name.endswith(_PROJECT_FILES) or name.startswith(".plugins/")]:
        hint = "a release is made from a commit: commit them, or leave them out with --commit HEAD"
        raise ProjectError(f"there are uncommitted changes: {first_few(files, _LISTED)}", hint=hint)
