"""Finds a project's Oozie files among its XML, and follows the paths between them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from millpond.diagnostics import Diagnostic, ProjectError
from millpond.oozie.elements import OozieElement, is_literal, parse
from millpond.render import Tree

DEFAULT_NAMES = {"workflow-app": "workflow.xml", "coordinator-app": "coordinator.xml", "bundle-app": "bundle.xml"}

_HEAD_BYTES = 65536
_ROOT = re.compile(rb"(?:[^<]++|<\?[^>]*+>|<!--.*?-->|<!(?!--)[^>]*+>)*+<(?:[\w.-]+:)?([\w.-]+)([^>]*)", re.DOTALL)
_APPLICATION_SCHEMA = re.compile(rb"uri:oozie:(workflow|coordinator|bundle):")
_OF_DATASETS = re.compile(rb"uri-template|initial-instance|<include>")
_FILE_SYSTEM = r"(?:\$\{[^}]*\}|[a-z]\w*:(?://[^/]*)?)?/*?"


class Applications:
    """Workflows, coordinators, bundles and files of datasets, by their path in the project."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.problems: list[Diagnostic] = []
        self.roots: dict[str, OozieElement] = {}
        self._read: dict[str, OozieElement | None] = {}
        for name in tree.find(".xml"):
            if self._is_oozie(name) and (root := self.read(name)) and _is_application(root):
                self.roots[name] = root

    def read(self, name: str) -> OozieElement | None:
        """Any XML file of the project. None if it is absent or, with a problem noted, unreadable."""
        if name not in self._read:
            self._read[name] = None
            try:
                source = self.tree.source(name) if name in self.files else None
                self._read[name] = parse(source) if source else None
            except ProjectError as error:
                self.problems += error.diagnostics
        return self._read[name]

    def of_kind(self, kind: str) -> dict[str, OozieElement]:
        return {name: root for name, root in self.roots.items() if root.name == kind}

    @cached_property
    def files(self) -> set[str]:
        return set(self.tree.find())

    @cached_property
    def properties_files(self) -> dict[str, str]:
        texts = {}
        for name in self.tree.find(".properties"):
            with suppress(ProjectError):  # They only excuse findings, and Java reads them as Latin-1.
                texts[name] = source.text if (source := self.tree.source(name)) else ""
        return texts

    @cached_property
    def _inside(self) -> re.Pattern[str]:
        folder = str(self.tree.variables().get("PROJECT_DIR", "")).rstrip("/")
        return re.compile(rf"{_FILE_SYSTEM}{re.escape(folder)}(?:/+(.*))?")

    def locate(self, path: str) -> str | None:
        """What a path under `PROJECT_DIR` is called in the project. Of any other path, nothing is known."""
        match = self._inside.fullmatch(path)
        if not match or not is_literal(name := posixpath.normpath(match[1] or ".")) or name.startswith("../"):
            return None
        return "" if name == "." else name

    def application(self, path: str, kind: str) -> str | None:
        """The file that an `app-path` stands for, which may name only its folder."""
        name = self.locate(path)
        if name is None or name in self.files or name.endswith(".xml"):
            return name
        return posixpath.join(name, DEFAULT_NAMES[kind])

    def included(self, block: OozieElement, seen: set[str]) -> Iterator[OozieElement | None]:
        """The files that a `<datasets>` includes, at any depth, with None for each that is unknown."""
        pending = block.find("include")[::-1]
        while pending:
            name = self.locate(pending.pop().text)
            root = self.read(name) if name is not None else None
            if name is None or root is None or root.name != "datasets":
                yield None
            elif name not in seen:
                seen.add(name)
                pending += root.find("include")[::-1]
                yield root

    def datasets(self, coordinator: OozieElement) -> tuple[dict[str, OozieElement], bool]:
        """The datasets that a coordinator sees, and whether those are all. An inline one wins."""
        blocks = [root for block in coordinator.find("datasets") for root in (*self.included(block, set()), block)]
        found = {child.get("name"): child for block in blocks if block for child in block.children}
        found.pop("", None)
        return found, all(blocks) and all(map(is_literal, found))

    def _is_oozie(self, name: str) -> bool:
        """Decided from the first bytes, undecoded, so that data in XML costs nothing and may have any encoding."""
        try:
            with self.tree.original(name).open("rb") as file:
                # Without NULs a workflow in UTF-16 is recognised too, and reading it then says how to save it.
                head = file.read(_HEAD_BYTES).replace(b"\0", b"")
        except OSError as error:
            raise ProjectError(f"cannot read {name}: {error.strerror}") from None
        root = _ROOT.match(head)
        deciding_part = head[: root.start(1)] if root and root[1] != b"datasets" else head
        if b"{{" in deciding_part:
            try:
                source = self.tree.source(name)
            except ProjectError as error:
                self.problems += error.diagnostics
                return False
            head = source.text[:_HEAD_BYTES].encode() if source else b""
            root = _ROOT.match(head)
        if not root:
            return posixpath.basename(name) in DEFAULT_NAMES.values()
        if root[1] == b"datasets":
            return bool(_OF_DATASETS.search(head))
        return root[1].decode() in DEFAULT_NAMES or bool(_APPLICATION_SCHEMA.search(root[2]))


def _is_application(root: OozieElement) -> bool:
    """Fragments that are pasted into workflows, such as a lone `<global>`, are not."""
    return root.name.endswith("app") or root.name in ("datasets", "workflow", "coordinator", "bundle")
