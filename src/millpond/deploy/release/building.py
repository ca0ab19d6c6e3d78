"""From a commit to the checked and rendered files of a release."""

from __future__ import annotations

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from millpond.deploy.records import writing
from millpond.deploy.release.leaks import leaks, secrets_files
from millpond.deploy.release.repository import Commit, Repository
from millpond.diagnostics import ProjectError, refuse_errors
from millpond.project import Project, load
from millpond.project.deployment.deploy_file import harmless_names
from millpond.render import render
from millpond.render.folder import ProjectFolder
from millpond.render.variables import system_variables
from millpond.render.writing import write_files

_SCANNED_BYTES = 5_000_000
_DATA_SUFFIXES = (".csv", ".tsv", ".jsonl", ".snapshot")


@contextmanager
def checked_out(repository: Repository, commit: Commit, profile: str | None, *, confined: bool) -> Iterator[Project]:
    """The project as committed. Its clock is the commit's, so that one commit always renders alike."""
    namespace, name = repository.names()
    with TemporaryDirectory(prefix="millpond-") as scratch:
        root = Path(scratch).resolve() / "project"
        repository.export(commit.id, root)
        system = system_variables(ProjectFolder(root, confined=False), None, commit.time)
        del system["CURRENT_PROFILE"]
        system |= {"CURRENT_NAMESPACE": namespace, "CURRENT_PROJECT": name, "CURRENT_REF": commit.id}
        yield load(root, profile=profile, confined=confined, system=system)


@dataclass
class Draft:
    """A release that is not yet anywhere."""

    project: Project

    @classmethod
    def at(cls, project: Project, folder: str) -> Draft:
        """For a release that is to live in `folder`."""
        system = {**(project.system or {}), "PROJECT_DIR": folder}
        return cls(replace(project, named_profile=project.profile, system=system))

    @cached_property
    def data_paths(self) -> set[Path]:
        return set(self.project.data_paths())

    @cached_property
    def files(self) -> dict[str, tuple[Path, str | None]]:
        """Raises unless the project is free of errors and the files of secrets."""
        project = self.project
        refuse_errors(project.check())
        files = project.tree.contents(self.data_paths)
        if project.tree.templated and not project.confined:
            self._refuse_environment(files)
        for name in secrets_files(project):
            files.pop(name, None)
        texts = {name: text for name, (original, text) in files.items() if self._may_hold_settings(name, original)}
        refuse_errors(leaks(project, texts, harmless_names(project.tree)))
        return files

    def _may_hold_settings(self, name: str, original: Path) -> bool:
        is_data = name.endswith(_DATA_SUFFIXES) or not self.data_paths.isdisjoint((original, *original.parents))
        return not is_data and original.stat().st_size < _SCANNED_BYTES

    def _refuse_environment(self, files: dict[str, tuple[Path, str | None]]) -> None:
        project = self.project
        hint = "a release depends on its commit alone: put the value in a profile, or read it in the pipeline's HOCON"
        try:
            alone = render(project.root, project.profile, env={}, system=project.system).contents(self.data_paths)
        except ProjectError as error:
            raise ProjectError(replace(found, hint=hint) for found in error.diagnostics) from None
        if changed := [name for name in files if files[name] != alone.get(name)]:
            raise ProjectError(f"{changed[0]} would take a value from this machine's environment", hint=hint)

    def write(self, out: Path) -> None:
        write_files(self.project.root, out, self.files)

    def install(self, folder: Path) -> None:
        """`folder` appears whole, with read-only files. The caller holds the lock on its parent."""
        staging = folder.with_name(".staging")
        with writing(folder):
            shutil.rmtree(staging, ignore_errors=True)
            self.write(staging)
            for name in self.files:
                (staging / name).chmod((staging / name).stat().st_mode & ~0o222)
            staging.rename(folder)
