"""Checks and deploys what is pushed: from a bare repository's hooks, or from CI for a hosted one."""

from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from millpond.deploy.deploying import Deployer
from millpond.deploy.records import pid_lock, writing
from millpond.deploy.release.building import checked_out
from millpond.deploy.release.home import deploy_homes, home_of
from millpond.deploy.release.repository import Commit, Repository
from millpond.deploy.targets.write_back import written_back
from millpond.diagnostics import Diagnostic, MillpondError, ProjectError, RunError, errors_in, refuse_errors
from millpond.diagnostics.masking import mask_urls
from millpond.project import Project
from millpond.project.deployment.deploy_file import DEFAULT_PROFILE, FILE, Target, TargetSettings, read_targets

HOOKS = ("pre-receive", "post-receive")

_MARK = "# Written by `millpond hook install`."
_BRANCHES = "refs/heads/"
_CI_BRANCH_VARIABLES = ("GITHUB_REF_NAME", "CI_COMMIT_BRANCH")

_Due = list[tuple[Target, str | None, TargetSettings]]


def install(
    folder: Path,
    *,
    branch: str | None = None,
    home: Path | None = None,
    project_folder: str | None = None,
    allowed_env: Collection[str] = (),
) -> Repository:
    """Settings that are not given stay as an earlier install left them."""
    if not (folder / "HEAD").is_file() or not (repository := Repository(folder)).is_bare:
        raise ProjectError(f"{folder} is not a bare git repository", hint=f"make one with: git init --bare {folder}")
    if elsewhere := repository.ask("config", "--get", "core.hooksPath"):
        hint = "git config core.hooksPath hooks"
        if (repository.folder / elsewhere).resolve() != repository.folder / "hooks":
            raise ProjectError(f"git takes this repository's hooks from {elsewhere}", hint=f"first run in it: {hint}")
    if branch and repository.ask("check-ref-format", _BRANCHES + branch) is None:
        raise ProjectError(f"'{branch}' cannot be the name of a branch")
    scripts = {name: repository.git_folder / "hooks" / name for name in HOOKS}
    for name, script in scripts.items():
        if script.exists() and _MARK.encode() not in script.read_bytes():
            hint = f"move it away, or have it pipe its input to: millpond hook {name}"
            raise ProjectError(f"there is already a hook {script}", hint=hint)
    inner = project_folder and f"{project_folder.strip('/')}/"
    settings = {"branch": branch, "home": home and home.resolve(), "folder": inner, "allowEnv": " ".join(allowed_env)}
    for key, value in settings.items():
        if value:
            repository.git("config", f"millpond.{key}", str(value))
    for name, script in scripts.items():
        with writing(script):
            script.parent.mkdir(exist_ok=True)
            script.write_text(f"#!/bin/sh\n{_MARK}\nexec {shlex.quote(sys.executable)} -P -m millpond hook {name}\n")
            script.chmod(0o755)
    return repository


@dataclass(frozen=True)
class Receiver:
    """Checks and deploys the commits that are pushed to a repository."""

    deployer: Deployer
    repository: Repository

    @classmethod
    def at(
        cls, folder: Path, report: Callable[[str], None], home: Path | None = None, allowed_env: Collection[str] = ()
    ) -> Receiver:
        deployer = Deployer(folder, home=home, confined=True, allowed_env=allowed_env, report=report)
        return cls(deployer, Repository(folder))

    def pre_receive(self, lines: Iterable[str]) -> None:
        """Raises, and so rejects the push, if a branch would hold errors."""
        pushed = _pushed_branches(lines)
        deploy_branch = self.repository.deploy_branch(pushed)
        for branch, id_ in pushed.items():
            self._check(self.repository.commit(id_), branch, deploy_branch)

    def post_receive(self, lines: Iterable[str]) -> None:
        repository = self.repository
        pushed = _pushed_branches(lines)
        branch = repository.deploy_branch()
        if branch not in pushed:
            return
        commit = repository.commit(pushed[branch])
        ref = _BRANCHES + branch

        def move_branch(id_: str) -> None:
            repository.git("update-ref", ref, id_, commit.id)

        with pid_lock(home_of(repository.folder) / "push.lock"):
            repository.git("config", "millpond.branch", branch)  # The choice must not move as branches appear.
            if repository.commit_id(ref) == commit.id:
                self._deploy(commit, move_branch, lambda: repository.commit_id(ref))
            else:
                self.deployer.report(f"Not deploying {commit.id[:12]}: a later push has replaced it")

    def run_in_ci(self, deploy_branch: str | None, remote: str) -> None:
        """Does for the checked-out commit what both hooks do."""
        repository = self.repository
        commit = self.repository.commit("HEAD")
        named = (os.environ.get(name) for name in _CI_BRANCH_VARIABLES if os.environ.get("GITHUB_REF_TYPE") != "tag")
        branch = next(filter(None, named), None) or repository.ask("branch", "--show-current") or "(no branch)"
        deploy_branch = deploy_branch or ("master" if branch == "master" and not self._tip(remote, "main") else "main")
        due = self._check(commit, branch, deploy_branch)
        if not due or branch != deploy_branch:
            return
        if not self.deployer.home and any(target == "local" for target, _, _ in due):
            raise ProjectError("a local release would vanish with this checkout", hint="name a lasting folder: --home")

        def move_branch(id_: str) -> None:
            repository.git("push", "--quiet", "--", remote, f"{id_}:{_BRANCHES}{branch}")

        if self._tip(remote, branch) == commit.id:
            self._deploy(commit, move_branch, lambda: self._tip(remote, branch))
        else:
            self.deployer.report(f"Not deploying {commit.id[:12]}: it is not the tip of {branch} on {remote}")

    def _tip(self, remote: str, branch: str) -> str:
        return self.repository.git("ls-remote", "--", remote, _BRANCHES + branch).partition("\t")[0]

    def _check(self, commit: Commit, branch: str, deploy_branch: str) -> _Due:
        report = self.deployer.report
        with checked_out(self.repository, commit, None, confined=True) as project:
            refuse_errors(found := project.check())
            found += self._check_against_deployed(project)
            due = _due(project)
        for warning in dict.fromkeys(str(one) for one in found if one.severity == "warning"):
            report(warning)
        report(f"Checked {branch} at {commit.id[:12]}: no mistakes found")
        if due and branch != deploy_branch:
            report(f"Not deploying: only {deploy_branch} deploys")
        elif not due and branch == deploy_branch:
            report(f"Not deploying: that takes 'autodeploy', and 'everyPush: true' or 'done: false', in {FILE}")
        for target, profile, _ in due if branch == deploy_branch else ():
            replace(self.deployer, profile=profile, target=target, dry_run=True, report=lambda _: None).deploy(
                commit.id
            )
        return due

    def _check_against_deployed(self, project: Project) -> list[Diagnostic]:
        """Checks each deployed profile with the columns that its runs have seen. Raises the errors."""
        found = []
        for deploy_home in deploy_homes(self.deployer.home or home_of(self.repository.folder)):
            state = deploy_home.state_folder(in_working_copy=deploy_home.deployments().in_working_copy)
            has_profile = deploy_home.profile in project.profiles if project.profiles else not deploy_home.named_profile
            if has_profile and state.is_dir():
                found += replace(project, named_profile=deploy_home.named_profile, state=state).check()
        refuse_errors(found)
        return found

    def _deploy(self, commit: Commit, move_branch: Callable[[str], None], tip: Callable[[], str | None]) -> None:
        with checked_out(self.repository, commit, None, confined=True) as project:
            if not (due := _due(project)):
                return
            content = (project.root / FILE).read_bytes()
        outcomes: dict[Target, tuple[TargetSettings, list[str]]] = {
            target: (settings, []) for target, _, settings in due
        }
        failures = []
        for target, profile, _ in due:
            try:
                replace(self.deployer, profile=profile, target=target).deploy(commit.id)
            except MillpondError as error:
                failures += error.diagnostics
                outcomes[target][1].extend(mask_urls(one.message) for one in errors_in(error.diagnostics))
        recorded = {target: outcome for target, outcome in outcomes.items() if not outcome[0].every_push}
        if recorded and (updated := written_back(content, recorded)) != content:
            subject = f"Record {'a failed' if failures else 'the'} deploy of {commit.id[:12]} [skip ci]"
            try:
                move_branch(self.repository.commit_file(commit.id, FILE, updated, subject))
                self.deployer.report(f"Updated {FILE}: pull before your next push")
            except RunError as error:
                if tip() == commit.id:
                    raise RunError([*failures, *error.diagnostics]) from None
                # Marking the later commit as done would keep it from ever being deployed.
                self.deployer.report(f"Left {FILE} as it is: a later push has arrived")
        if failures:
            raise RunError(failures)


def _pushed_branches(lines: Iterable[str]) -> dict[str, str]:
    updates = (line.split() for line in lines)
    return {ref.removeprefix(_BRANCHES): new for _, new, ref in updates if ref.startswith(_BRANCHES) and new.strip("0")}


def _due(project: Project) -> _Due:
    due: _Due = []
    for variant in map(project.with_profile, project.profiles) if project.profiles else [project]:
        for target, settings in read_targets(variant.tree).items():
            is_wanted = settings.every_push or not settings.done
            if is_wanted and settings.autodeploy == (variant.profile or DEFAULT_PROFILE):
                due.append((target, variant.profile, settings))
    return due
