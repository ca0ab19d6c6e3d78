"""Checks a project again and again, with the editor's unsaved text in place of the files."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from millpond.diagnostics import Diagnostic, MillpondError, ProjectError
from millpond.editor.outline import Outline
from millpond.project import Project
from millpond.run.check.memory import CheckMemory


class EditedProject:
    """A project that is open in an editor."""

    def __init__(self, project: Project) -> None:
        self.root = project.root
        self.outline = Outline()
        self._project = project
        self._memory = CheckMemory()
        self._checked = project

    def check(self, unsaved: Mapping[str, str], *, afresh: bool) -> list[Diagnostic]:
        """The diagnostics of `millpond check`. Unless `afresh`, only `unsaved` may have changed since the last call."""
        if afresh:
            self._memory = CheckMemory()
        self._checked = replace(self._project, unsaved=unsaved, memory=self._memory)
        try:
            return self._checked.check()
        except MillpondError as error:
            return error.diagnostics

    def update_outline(self) -> None:
        """Takes in what the last check has found. Of several profiles, it shows the one that was checked last."""
        project = self._checked
        with suppress(ProjectError):  # The check has reported it.
            if not project.named_profile and not project.locations and len(project.profiles) > 1:
                project = project.with_profile(project.profiles[-1])
            self.outline = self.outline.updated(project, self._memory.columns)
