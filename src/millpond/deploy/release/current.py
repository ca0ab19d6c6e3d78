"""The current release as a `Project`, with the data and the state that its schedules use."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from millpond.deploy.release.home import DeployHome, home_of
from millpond.deploy.schedule.status import current_release
from millpond.project import Project, load


def load_release(
    directory: str | os.PathLike[str] = ".",
    *,
    home: str | os.PathLike[str] | None = None,
    profile: str | None = None,
    config: str | Sequence[str] = (),
    overrides: Mapping[str, object] | Sequence[str] = (),
) -> Project:
    """The release that is current in a bare repository, in a working copy, or in the `home` that it was deployed to.

    Without a `profile`, it is that of `MILLPOND_PROFILE`, or the only one that is deployed.
    """
    folder = Path(home) if home else home_of(Path(directory).resolve())
    deploy_home = DeployHome.deployed(folder, profile or os.environ.get("MILLPOND_PROFILE"))
    return release_project(deploy_home, current_release(deploy_home).commit, config=config, overrides=overrides)


def release_project(
    deploy_home: DeployHome,
    commit: str,
    *,
    config: str | Sequence[str] = (),
    overrides: Mapping[str, object] | Sequence[str] = (),
) -> Project:
    """One release of a profile."""
    base = deploy_home.data_folder(in_working_copy=deploy_home.deployments().in_working_copy)
    folder = deploy_home.release_folder(commit)
    project = load(folder, profile=deploy_home.profile, config=config, overrides=overrides, base=base)
    return replace(project, home=deploy_home.folder.parent)
