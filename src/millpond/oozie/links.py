"""Paths and names that lead from one Oozie file to another. A path matches exactly or not at all."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator
from functools import cached_property

from millpond.diagnostics import Diagnostic, suggest
from millpond.oozie.applications import Applications
from millpond.oozie.elements import OozieElement, is_literal, properties

_APP_PATHS = {
    "coordinator-app": (("action", "workflow", "app-path"), "workflow-app"),
    "workflow-app": (("action", "sub-workflow", "app-path"), "workflow-app"),
    "bundle-app": (("coordinator", "app-path"), "coordinator-app"),
}
_RELATIVE = re.compile(r"[^/:$][^:$]*")
_VARIABLE = re.compile(r"\$\{\s*([A-Za-z_]\w*)\s*\}")
_CONSTANTS = {
    *("KB", "MB", "GB", "TB", "PB", "MINUTES", "HOURS", "DAYS", "true", "false", "null"),
    *("RECORDS", "MAP_IN", "MAP_OUT", "REDUCE_IN", "REDUCE_OUT", "GROUPS"),
}
_HINTS = 50  # Each suggestion compares a path with all the project's.


class Links:
    """Checks what Oozie's files say about each other."""

    def __init__(self, apps: Applications, job_properties: Collection[str]) -> None:
        self._apps = apps
        self._job_properties = job_properties
        self._hints_left = _HINTS

    def check(self, root: OozieElement) -> Iterator[Diagnostic]:
        if root.name in _APP_PATHS:
            place, kind = _APP_PATHS[root.name]
            for path in root.find(*place):
                yield from self._check_target(path, self._apps.application(path.text, kind), kind)
        for include in root.find("include") + root.find("datasets", "include"):
            yield from self._check_target(include, self._apps.locate(include.text), "datasets")
        if root.name == "workflow-app":
            for element in _attachments(root):
                name = self._apps.locate(element.text.partition("#")[0])
                if name and name not in self._paths:
                    yield self._missing(element, name)
        if root.name == "coordinator-app":
            yield from self._check_datasets(root)
            name = self._apps.application(root.text_of("action", "workflow", "app-path"), "workflow-app")
            if name in self._apps.roots and self._apps.roots[name].name == "workflow-app":
                yield from self._check_started(root, name)

    @cached_property
    def _paths(self) -> set[str]:
        """Files and folders."""
        files = self._apps.files
        return files | {name[: slash.start()] for name in files for slash in re.finditer("/", name)}

    def _missing(self, path: OozieElement, name: str) -> Diagnostic:
        self._hints_left -= 1
        suffix = posixpath.splitext(name)[1]
        similar = (file for file in self._apps.files if file.endswith(suffix))
        hint = suggest(name, sorted(similar)) if self._hints_left >= 0 else None
        return Diagnostic(f"the project has no file '{name}'", path.text_origin(), hint)

    def _check_target(self, path: OozieElement, name: str | None, kind: str) -> Iterator[Diagnostic]:
        if not path.text:
            yield Diagnostic(f"<{path.name}> is empty", path.origin())
        elif name is None:
            if _RELATIVE.fullmatch(path.text):
                message = f"Oozie does not look for '{path.text}' in the project"
                yield Diagnostic(message, path.text_origin(), "start the path with {{PROJECT_DIR}}/", "warning")
        elif name not in self._apps.files:
            yield self._missing(path, name)
        elif (target := self._apps.read(name)) and target.name != kind:
            yield Diagnostic(f"'{name}' holds a <{target.name}>, and a <{kind}> is needed", path.text_origin())

    def _check_datasets(self, coordinator: OozieElement) -> Iterator[Diagnostic]:
        first: dict[str, OozieElement] = {}
        for block in coordinator.find("datasets"):
            for root in filter(None, self._apps.included(block, set())):
                for dataset in root.find("dataset"):
                    if (other := first.setdefault(name := dataset.get("name"), dataset)) is not dataset:
                        message = f"the dataset '{name}' is already defined at {other.origin()}"
                        hint = f"both are included by {block.origin()}"
                        yield Diagnostic(message, dataset.origin("name"), hint)
        known, complete = self._apps.datasets(coordinator)
        for event in coordinator.find("input-events", "data-in") + coordinator.find("output-events", "data-out"):
            if complete and is_literal(name := event.get("dataset")) and name not in known:
                hint = suggest(name, known, listing="datasets") or "define it in <datasets>, or include its file there"
                yield Diagnostic(f"there is no dataset '{name}'", event.origin("dataset"), hint)

    def _check_started(self, coordinator: OozieElement, name: str) -> Iterator[Diagnostic]:
        """Warnings only: whoever submits the job may add properties, and a build may add files."""
        workflow = self._apps.roots[name]
        folder = posixpath.dirname(name)
        for element in _attachments(workflow):
            path = element.text.partition("#")[0]
            beside = posixpath.normpath(posixpath.join(folder, path))
            if _RELATIVE.fullmatch(path) and beside not in self._paths:
                yield Diagnostic(f"the project has no file '{beside}'", element.text_origin(), None, "warning")
        given = self._given(coordinator, workflow, folder)
        for element in workflow.walk():
            for variable in _VARIABLE.findall(" ".join((*element.pieces, *element.attributes.values()))):
                if variable not in given and variable not in _CONSTANTS:
                    hint = suggest(variable, given) or f"set it in the <configuration> of {coordinator.origin().file}"
                    yield Diagnostic(f"nothing sets ${{{variable}}}", element.text_origin(), hint, "warning")
                    given.add(variable)

    def _given(self, coordinator: OozieElement, workflow: OozieElement, folder: str) -> set[str]:
        own_folder = posixpath.dirname(self._name_of[coordinator])
        defaults = (f"{folder}/config-default.xml", f"{own_folder}/coord-config-default.xml")
        blocks = [
            *coordinator.find("action", "workflow", "configuration"),
            *coordinator.find("parameters"),
            *filter(None, (self._apps.read(name.lstrip("/")) for name in defaults)),
        ]
        optional = (name for name, entry in properties(*workflow.find("parameters")).items() if entry.find("value"))
        return {*self._job_properties, *properties(*blocks), *optional, *self._in_files.get(own_folder, ())}

    @cached_property
    def _name_of(self) -> dict[OozieElement, str]:
        return {root: name for name, root in self._apps.roots.items()}

    @cached_property
    def _in_files(self) -> dict[str, set[str]]:
        """By folder, the keys of `.properties` files, with which a job is submitted by hand."""
        keys: dict[str, set[str]] = {}
        for name, text in self._apps.properties_files.items():
            keys.setdefault(posixpath.dirname(name), set()).update(re.findall(r"(?m)^[ \t]*([\w.]+)", text))
        return keys


def _attachments(workflow: OozieElement) -> list[OozieElement]:
    named = workflow.find("action", "*", "*") + workflow.find("global", "job-xml")
    return [element for element in named if element.name in ("file", "archive", "script", "job-xml")]
