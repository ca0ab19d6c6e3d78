"""Deploys to Oozie: uploads the release over WebHDFS, then runs the commands."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from millpond.deploy.release.building import Draft
from millpond.deploy.release.home import DeployHome, Deployments, Release
from millpond.deploy.release.repository import Commit
from millpond.deploy.targets.cluster import Cluster, plain_path
from millpond.deploy.targets.jobs import ClusterDeployment, Jobs
from millpond.diagnostics import Diagnostic, ProjectError, RunError
from millpond.model import Secret, Secrets
from millpond.oozie import coordinators
from millpond.oozie.options import origin_of
from millpond.oozie.rest import Oozie
from millpond.oozie.webhdfs import WebHdfs
from millpond.project import Project
from millpond.project.deployment.deploy_file import DEFAULT_PROFILE, STARTS, TargetSettings


class OozieDeploy:
    """Deploys one commit to HDFS and Oozie."""

    def __init__(
        self,
        project: Project,
        commit: Commit,
        settings: TargetSettings,
        deploy_home: DeployHome,
        *,
        secrets: Secrets,
        allowed_env: Collection[str] = (),
        leaving: Release | None = None,
    ) -> None:
        """When going back, `leaving` is the release whose starts are undone, in place of the commands."""
        self._commit = commit
        self._deploy_home = deploy_home
        self._secrets = secrets
        self._going_back = bool(leaving)
        variables = project.tree.variables()
        profile = project.profile or DEFAULT_PROFILE
        parts = Cluster.of(project.tree).folder, variables["CURRENT_NAMESPACE"], variables["CURRENT_PROJECT"]
        self.draft = Draft.at(project, "/".join(map(str, (*parts, commit.id, profile))))
        tree = self.draft.project.tree
        self._count = len(self.draft.files)
        self._cluster = Cluster.of(tree)
        self._folder = str(tree.variables()["PROJECT_DIR"]).rstrip("/")
        steps = plain_path(self._folder).split("/")
        if steps[0] or ".." in steps or commit.id not in steps or profile not in steps:
            message = "PROJECT_DIR must be an absolute path with one folder for the commit and one for the profile"
            raise ProjectError(message, origin_of(tree, "PROJECT_DIR"), "to move releases, set sysoptions.hdfs.dir")
        self._coordinators = {one.name: one for one in coordinators(tree)}
        self._commands = settings.commands()
        if leaving:
            self._commands = {name: ["kill", "start"][: 1 + (name in self._coordinators)] for name in leaving.started}
        for key, secret in self._job_properties().items():
            is_allowed = secret.provider == "CLEAR" or (secret.provider == "ENV" and secret.name in allowed_env)
            if project.confined and not is_allowed:
                hint = "the server's owner allows a variable with --allow-env NAME"
                raise ProjectError(f"a push may not read {secret!r}", origin_of(tree, f"sysoptions.oozie.{key}"), hint)
            if problem := secrets.problem(secret):
                raise ProjectError(problem.message, origin_of(tree, f"sysoptions.oozie.{key}"), problem.hint)

    def _job_properties(self) -> dict[str, Secret]:
        return {key: Secret(value) for key, value in self._cluster.job_properties.items()}

    def plan(self) -> Iterator[str]:
        cluster = self._cluster
        yield f"upload {self._count} files to {self._folder} through {cluster.webhdfs_url}, unless it exists"
        for name, commands in self._commands.items():
            yield f"{name}: {', '.join(commands)} on {cluster.oozie_url} as {cluster.user}"

    def apply(self, report: Callable[[str], None]) -> None:
        cluster = self._cluster
        path = plain_path(self._folder)
        properties = {
            key: self._secrets.reveal(secret, credential=secret.is_reference)
            for key, secret in self._job_properties().items()
        }
        with Oozie(cluster.oozie_url, cluster.user) as oozie, WebHdfs(cluster.webhdfs_url, cluster.user) as hdfs:
            if hdfs.exists(path):
                report(f"{self._folder} is already uploaded")
            else:
                with TemporaryDirectory(prefix="millpond-") as scratch:
                    self.draft.write(Path(scratch))
                    hdfs.upload(Path(scratch), path)
                report(f"uploaded {self._count} files to {self._folder}")
            session = ClusterDeployment(
                cluster, oozie, hdfs, self._folder, self._commit.id, properties, self._going_back, report
            )
            all_jobs = [self._jobs(session, name) for name in self._commands]
            if failures := _for_each(all_jobs, Jobs.prepare):
                raise RunError([*failures, Diagnostic("no job was touched", severity="note")])
            failures = _for_each(all_jobs, Jobs.obey)
        if not (failures and self._going_back):  # So that going back can be tried again.
            self._record()
        if failures:
            raise RunError(failures)

    def _jobs(self, session: ClusterDeployment, name: str) -> Jobs:
        coordinator = self._coordinators.get(name)
        source = self.draft.project.tree.source(coordinator.file) if coordinator else None
        return Jobs(session, name, self._commands[name], coordinator, source.text if source else "")

    def _record(self) -> None:
        started = [] if self._going_back else [name for name, words in self._commands.items() if STARTS & set(words)]
        id_, _, subject = self._commit
        release = Release(commit=id_, subject=subject, deployed=datetime.now(UTC), started=started)
        with Deployments.editing(self._deploy_home.record) as deployments:
            deployments.switch("oozie", release, back=self._going_back)


def _for_each(all_jobs: list[Jobs], step: Callable[[Jobs], None]) -> list[Diagnostic]:
    """One coordinator's failure does not hold up the others."""
    failures = []
    for jobs in all_jobs:
        try:
            step(jobs)
        except RunError as error:
            failures += [Diagnostic(f"{jobs.name}: {one.message}", hint=one.hint) for one in error.diagnostics]
    return failures
