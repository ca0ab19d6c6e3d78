"""Where sandboxes are kept: each is a state folder of its own, in `sandboxes/NAME` under the project's."""

from __future__ import annotations

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote, unquote
from uuid import uuid4

from millpond.diagnostics import ProjectError, RunError, refuse_newer, suggest
from millpond.engines.locks import locked
from millpond.run.recording import replace_file
from millpond.run.records import profile_runs

VERSION = 1
"""Of a sandbox's layout and its JSON files."""
_FOLDER = "sandboxes"
_DESCRIPTION = "sandbox.json"
_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,99}", re.ASCII)
_SHORTFALLS = {
    "running": "its run has not ended",
    "failed": "its last run failed",
    "interrupted": "its last run was interrupted",
    "killed": "its last run was killed",
}


@dataclass(frozen=True)
class Sandbox:
    """A named place for trying out a change. It need not exist yet."""

    name: str
    folder: Path
    """Holds all of it: its tables, and the records and caches of its runs."""

    @classmethod
    def named(cls, state: Path, name: str) -> Sandbox:
        """The sandbox of this name under a project's state folder."""
        if not _NAME.fullmatch(name):
            hint = "use up to 100 letters, digits, dots, _ and -, starting with a letter or a digit"
            raise ProjectError(f"'{name}' cannot be the name of a sandbox", hint=hint)
        return cls(name, state / _FOLDER / name)

    @property
    def project_state(self) -> Path:
        """The state folder of the project that it belongs to."""
        return self.folder.parent.parent

    @property
    def tables(self) -> list[str]:
        """The ids of the data objects of which it has its own version."""
        return list(map(unquote, _visible_folders(self.folder / "tables")))

    def table_folder(self, id_: str) -> Path:
        """Where it keeps its version of a data object."""
        return self.folder / "tables" / quote(id_, safe="")

    @property
    def profile(self) -> str | None:
        """The profile on whose tables it is built."""
        return self._description().get("profile")

    @property
    def last_run(self) -> datetime | None:
        """When its last run began."""
        time = self._description().get("last_run")
        return datetime.fromisoformat(time) if time else None

    @property
    def shortfall(self) -> str | None:
        """Why its tables may not show the whole change, such as `its last run failed`. None if that run succeeded."""
        record = next(profile_runs(self.folder, None, with_refused=True), None)
        if record is None or record.refusal:
            return "its last run stopped at the check"
        return _SHORTFALLS.get(record.state)

    def _description(self) -> dict[str, str]:
        path = self.folder / _DESCRIPTION
        try:
            description: dict[str, str] = json.loads(path.read_text("utf-8"))
        except FileNotFoundError:
            return {}
        except ValueError as error:
            raise RunError(f"{path} is damaged: {error}", hint=f"run: millpond sandbox drop {self.name}") from error
        refuse_newer(int(description["version"]), VERSION, path)
        return description

    def require(self) -> None:
        """Raises unless it exists."""
        if not self.folder.is_dir():
            names = [one.name for one in sandboxes(self.project_state)]
            hint = suggest(self.name, names, listing="the sandboxes are")
            hint = hint or f"build it with: millpond run --sandbox {self.name}"
            raise ProjectError(f"there is no sandbox '{self.name}'", hint=hint)

    def require_profile(self, profile: str | None) -> None:
        """Raises if it was built on the tables of another profile."""
        if self.last_run and self.profile != profile:
            built = f"the profile '{self.profile}'" if self.profile else "no profile"
            message = f"the sandbox '{self.name}' was built with {built}"
            raise ProjectError(message, hint="give the same --profile, or use a sandbox of another name")

    @contextmanager
    def running(self, profile: str | None) -> Iterator[None]:
        """Makes it if it is new, and keeps other runs out of it for the length of a block."""
        with self._locked():
            self.require_profile(profile)
            description = {"version": VERSION, "profile": profile, "last_run": datetime.now(UTC).isoformat()}
            replace_file(self.folder / _DESCRIPTION, json.dumps(description))
            yield

    def _locked(self) -> AbstractContextManager[None]:
        """The lock of the folder itself is left to a run, which takes it for its scratch files."""
        tables = self.folder / "tables"
        tables.mkdir(parents=True, exist_ok=True)
        return locked(tables)

    def drop(self) -> None:
        """Deletes it, once a run that is using it has ended. The stored tables are not affected."""
        self.require()
        with self._locked():
            for id_ in self.tables:
                self.discard(id_)
            shutil.rmtree(self.folder)

    def discard(self, id_: str) -> None:
        """Deletes its version of one data object, in such a way that a crash leaves no half of it in use."""
        aside = self.draft_folder()
        self.table_folder(id_).rename(aside)
        shutil.rmtree(aside)

    def draft_folder(self) -> Path:
        """A new name for a folder that is on its way in or out."""
        return self.folder / "tables" / f".{uuid4().hex}"

    def remove_drafts(self) -> None:
        """Deletes what an interrupted run has left."""
        for draft in (self.folder / "tables").glob(".*"):
            shutil.rmtree(draft)


def sandboxes(state: Path) -> list[Sandbox]:
    """All sandboxes under a project's state folder, by name, whichever profile they belong to."""
    return [Sandbox(name, state / _FOLDER / name) for name in _visible_folders(state / _FOLDER)]


def _visible_folders(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("[!.]*") if path.is_dir())
