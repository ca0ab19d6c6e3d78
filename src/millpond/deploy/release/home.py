"""Where a profile's releases live, and the record of which one is current.

HOME/PROFILE/releases/COMMIT/     the rendered project, never changed
HOME/PROFILE/manifests/COMMIT.json
HOME/PROFILE/deployments.json     replaced in one step to switch release
HOME/PROFILE/schedules/           how far each schedule has got
HOME/PROFILE/data/, state/        unless those of a working copy are used
"""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from millpond.deploy.records import JsonRecord, writing
from millpond.diagnostics import ProjectError, suggest
from millpond.project.deployment.deploy_file import DEFAULT_PROFILE, Target
from millpond.project.deployment.timing import Timing

_RECORD = "deployments.json"
_REMEMBERED = 50


class Release(BaseModel):
    """One deployed commit."""

    commit: str
    subject: str
    deployed: datetime
    started: list[str] = []
    """The coordinators that its deploy started."""


class ReleaseManifest(JsonRecord):
    """What is needed of a local release without loading its project."""

    schedules: dict[str, Timing] = {}
    inputs: list[str] = []
    """Committed files that data objects read, which are copied to the data folder."""


class Deployments(JsonRecord):
    """The record of which releases each target has had."""

    in_working_copy: bool = False
    """Whether data and state are those of the working copy that holds this record."""
    releases: dict[Target, list[Release]] = {}
    """Oldest first. The last is current."""

    def current(self, target: Target) -> Release | None:
        return next(reversed(self.releases.get(target, [])), None)

    def switch(self, target: Target, release: Release, *, back: bool) -> None:
        earlier = self.releases.get(target, [])[: -1 if back else None]
        if earlier and earlier[-1].commit == release.commit:
            release.started = list(dict.fromkeys([*earlier.pop().started, *release.started]))
        self.releases[target] = [*earlier, release][-_REMEMBERED:]


@dataclass(frozen=True)
class DeployHome:
    """The folder that holds one profile's releases, with the records of its deploys and schedules."""

    folder: Path

    @classmethod
    def of(cls, home: Path, profile: str | None) -> DeployHome:
        return cls(home.absolute() / (profile or DEFAULT_PROFILE))

    @classmethod
    def deployed(cls, home: Path, profile: str | None) -> DeployHome:
        """The named profile's, or the only one there is."""
        found = [deploy_home.folder.name for deploy_home in deploy_homes(home)]
        if not found:
            raise ProjectError(f"nothing is deployed in {home}", hint="run millpond deploy first")
        if profile and profile not in found:
            raise ProjectError(
                f"the profile '{profile}' is not deployed", hint=suggest(profile, found, listing="these are")
            )
        if not profile and len(found) > 1:
            raise ProjectError("several profiles are deployed", hint=f"name one with --profile: {', '.join(found)}")
        return cls.of(home, profile or found[0])

    @property
    def profile(self) -> str:
        return self.folder.name

    @property
    def named_profile(self) -> str | None:
        return None if self.profile == DEFAULT_PROFILE else self.profile

    @property
    def record(self) -> Path:
        return self.folder / _RECORD

    @property
    def switch_lock(self) -> Path:
        """Held while the release and its schedules change, and while a run picks its release."""
        return self.folder / "switch.lock"

    def deployments(self) -> Deployments:
        return Deployments.read(self.record)

    def release_folder(self, commit: str) -> Path:
        return self.folder / "releases" / commit

    def manifest_file(self, commit: str) -> Path:
        return self.folder / "manifests" / f"{commit}.json"

    def manifest(self, commit: str) -> ReleaseManifest:
        if not (file := self.manifest_file(commit)).exists():
            raise ProjectError(f"{file} was removed", hint=f"millpond deploy --commit {commit[:12]}")
        return ReleaseManifest.read(file)

    def create(self) -> None:
        """Wherever it lies, neither git nor Millpond takes this folder for part of a project."""
        from millpond.render.folder import RENDERED_MARK

        with writing(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
            (self.folder / ".gitignore").write_text("*\n")
            (self.folder / RENDERED_MARK).touch()

    def data_folder(self, *, in_working_copy: bool) -> Path:
        return self.folder.parents[2] if in_working_copy else self.folder / "data"

    def state_folder(self, *, in_working_copy: bool) -> Path:
        """Where the runs of its releases keep their records and caches."""
        return self.data_folder(in_working_copy=in_working_copy) / ".millpond"

    def progress_file(self, schedule: str) -> Path:
        return self.folder / "schedules" / f"{schedule}.json"

    def run_lock(self, schedule: str) -> Path:
        return self.folder / "schedules" / f"{schedule}.running"


def deploy_homes(home: Path) -> list[DeployHome]:
    """The folder of each profile that is deployed under `home`."""
    return [DeployHome(record.parent.absolute()) for record in sorted(home.glob(f"*/{_RECORD}"))]


def home_of(folder: Path) -> Path:
    """Where the releases of a working copy or of a bare repository are kept, unless another place is named."""
    if (folder / "HEAD").is_file() and (folder / "objects").is_dir():
        from millpond.deploy.release.repository import Repository

        return Path(Repository(folder).setting("home") or folder / "millpond")
    return folder / ".millpond" / "deploy"
