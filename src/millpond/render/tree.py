"""A project's files as one profile sees them. Nothing is read before it is asked for."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError, Source, refuse_errors
from millpond.render.filling import Filling, Templates
from millpond.render.folder import VARIABLES_FILE, ProjectFolder, parents
from millpond.render.plugs import Expansion, GeneratedFile
from millpond.render.profiles import profile_of_file
from millpond.render.variables import Scope, Scopes, laid_over, system_variables
from millpond.render.verbatim import PYTHON_TEMPLATES, Verbatim, holds_tags, left_tags


def render(
    root: Path,
    profile: str | None,
    *,
    env: Mapping[str, str] | None = None,
    confined: bool = False,
    system: Mapping[str, str] | None = None,
    now: datetime | None = None,
    unsaved: Mapping[str, str] = {},
) -> Tree:
    """The project at `root`, for one profile.

    A `confined` tree reads neither files outside `root` nor the environment. `system` overrides system variables,
    such as `PROJECT_DIR`, and `now` is the time in `DEPLOY_DATE` and its like.
    """
    folder = ProjectFolder(root, confined=confined, unsaved=unsaved)
    variables = {**system_variables(folder, profile, now), **(system or {})}
    seed = f"{variables['CURRENT_REF']}\n{profile}"
    return Tree(Scopes(folder, profile, {} if confined else env, variables), seed)


class Tree:
    """A project's files with their templates and plugins filled in for one profile. Each is read on first use."""

    def __init__(self, scopes: Scopes, seed: str) -> None:
        self._scopes = scopes
        self._folder = scopes.folder
        self._templates = Templates(self._folder, seed)
        self._sources: dict[str, Source | None] = {}
        self._included: set[str] = set()
        self._tagged: dict[str, bool] = {}
        self.root = self._folder.root
        self.profile = scopes.profile
        self.env = scopes.env
        """What to resolve this tree's documents with: empty if it is confined, None for the process's own."""
        self.templated = self._folder.is_file(VARIABLES_FILE)

    def find(self, *suffixes: str) -> list[str]:
        """The files that end in one of `suffixes`, or all, without dot files. A broken plug is an error."""
        if self._expansion.problems:
            raise ProjectError(dict.fromkeys(self._expansion.problems))
        return [name for name in self._names if name.endswith(suffixes or "")]

    def source(self, path: str | Path, extra: Mapping[str, Any] | None = None) -> Source | None:
        """A file's rendered text, or None if there is no such file. `extra` is laid over its folder's variables."""
        name = self._folder.name(path)
        if extra is not None:
            return self._render(self._templates, name, extra=extra)
        if name not in self._sources:
            self._sources[name] = self._render(self._templates, name)
        return self._sources[name]

    def document(self, path: str | Path) -> hocon.Document:
        def read(file: Path) -> Source | None:
            source = self.source(file)
            if source and file != top:
                self._included.add(self._folder.name(file))
            return source

        name = self._folder.name(path)
        top = self.root / name
        return hocon.parse_file(top, name=name, read=read)

    def variables(self, folder: str | Path = "") -> dict[str, Any]:
        """What a template in that folder sees, as plain data."""
        scope = self._scope_of_folder(self._folder.name(folder))
        return {name: hocon.to_python(value) for name, value in scope.items()}

    def problems(self, verbatim: Iterable[Path] = ()) -> list[Diagnostic]:
        """Renders everything, except what lies under `verbatim`, and returns every error and warning."""
        try:
            found = list(self._expansion.problems)
            if not self.templated:
                return [*self._idle_plugs(), *self._folder.warnings]
            templates = self._template_names(self._names, verbatim)
        except ProjectError as error:
            return error.diagnostics
        for name in self._expansion.files:
            if posixpath.basename(name) == VARIABLES_FILE:
                try:
                    self._scopes.of(posixpath.dirname(name))
                except ProjectError as error:
                    found += error.diagnostics
        for name in templates:
            try:
                if self._holds_tags(name) and name not in self._folder.variables_files:
                    _ = self._for_release(self._templates, name) if _is_script(name) else self.source(name)
            except ProjectError as error:
                found += error.diagnostics
        found += self._left_tags()
        return list(dict.fromkeys([*found, *self._folder.warnings, *filter(None, self._templates.doubts.values())]))

    def write(self, out: Path, verbatim: Iterable[Path] = ()) -> None:
        """Writes `contents` into a folder. A project with errors writes nothing."""
        from millpond.render.writing import check_destination, write_files

        check_destination(self.root, out)
        write_files(self.root, out, self.contents(verbatim))

    def original(self, path: str | Path) -> Path:
        """The file on disk that a rendered file comes from: itself, or a plugin's template."""
        return self._folder.path(self._original(self._folder.name(path)))

    def contents(self, verbatim: Iterable[Path] = ()) -> dict[str, tuple[Path, str | None]]:
        """The rendered project, with no variables file and no file of another profile.

        Each file comes with its original, and with its rendered text unless it is a plain copy.
        """
        verbatim = list(verbatim)
        refuse_errors(self.problems(verbatim))
        names = self._released_names()
        candidates = [*self._names, *self._included] if self.templated else []
        templates = set(self._template_names(candidates, verbatim))
        exact = Templates(self._folder, self._templates.seed, exact=True)
        files = {}
        for name in names:
            rendered = self._for_release(exact, name) if name in templates and self._holds_tags(name) else None
            files[name] = self.original(name), rendered.text if rendered else None
        return files

    @cached_property
    def _files(self) -> list[str]:
        return sorted([*self._folder.walk(), *self._folder.new_files()])

    @cached_property
    def _expansion(self) -> Expansion:
        return Expansion(self._scopes, self._files, expand=self.templated)

    @cached_property
    def _names(self) -> list[str]:
        names = [*self._expansion.files, *self._expansion.outputs]
        return sorted(name for name in names if not self._is_only_input(name))

    @cached_property
    def _verbatim(self) -> Verbatim:
        if not self.templated:
            return Verbatim(None)
        root = self._scopes.of("")
        return Verbatim(root.get("verbatim"), root.get(PYTHON_TEMPLATES))

    @cached_property
    def _script_configs(self) -> list[tuple[str, set[str]]]:
        """The names that this profile's packages give values, by the folder of the scripts that get them."""
        found = [n for n in self._names if n.endswith(".json") and "package" in posixpath.basename(n)]
        top = [name for name in found if "/" not in name and self._is_for_profile(name)]
        used = list(filter(profile_of_file, top)) or [name for name in top if name == "package.json"] or top
        configs = []
        for name in (*used, *(name for name in found if "/" in name and self._is_for_profile(name))):
            with suppress(ProjectError, AttributeError):  # The package's own reader reports its mistakes.
                script = hocon.to_python(hocon.resolve([self.document(name)], env=self.env)).get("script", {})
                for one in (script, *script.get("include", {}).values(), *script.get("shared", {}).values()):
                    inner = one.get("path") or posixpath.dirname(str(one.get("package", "")))
                    folder = self._folder.name(posixpath.join(posixpath.dirname(name), str(inner)))
                    configs.append((folder, set(_dotted_names(one.get("config")))))
        return configs

    def _is_only_input(self, name: str) -> bool:
        is_ours = self.templated and name.lower().endswith((".plug", ".mustache"))
        return is_ours or posixpath.basename(name).startswith(".")

    def _is_for_profile(self, name: str) -> bool:
        return profile_of_file(name) in (None, self.profile)

    def _template_names(self, names: Iterable[str], verbatim: Iterable[Path]) -> list[str]:
        data = {self._folder.name(path) for path in verbatim}
        globs = [path for path in data if "*" in path or "?" in path]

        def is_data(path: str) -> bool:
            return path in data or any(fnmatchcase(path, glob) for glob in globs)

        return [
            name
            for name in names
            if self._is_for_profile(name) and name not in self._verbatim
            if not any(map(is_data, (name, *parents(name))))
        ]

    def _released_names(self) -> list[str]:
        partitions = set(self._folder.walk(partitions=True)).difference(self._files)
        names = {name for name in (*self._names, *partitions) if not self._is_only_input(name)}
        names = set(filter(self._is_for_profile, names)) - self._folder.variables_files
        self._included.clear()
        for name in names:
            if name.endswith(".conf"):  # What it includes is needed too, even from a dot folder.
                with suppress(ProjectError):
                    self.document(name)
        inside = {name for name in self._included if not Path(name).is_absolute()}
        return sorted(names | {name for name in inside if posixpath.basename(name) != VARIABLES_FILE})

    def _left_tags(self) -> Iterator[Diagnostic]:
        for name in self._names:
            if self._verbatim.is_unlisted_python(original := self._original(name)):
                with suppress(ProjectError, OSError):  # Whatever runs the file reports that it cannot be read.
                    if holds_tags(self._folder.path(original)) and (source := self._templates.read(original)):
                        folder = posixpath.dirname(name)
                        output = self._output(name)
                        scope = self._expansion.scope(output, folder) if output else self._scope_of_folder(folder)
                        yield from left_tags(source, scope)

    def _idle_plugs(self) -> list[Diagnostic]:
        message = "is not expanded: the project has no root '.conf'"
        hint = "add that file; it may be empty"
        return [Diagnostic(f"{name} {message}", hint=hint) for name in self._files if name.endswith(".plug")]

    def _output(self, name: str) -> GeneratedFile | None:
        return self._expansion.outputs.get(name) if self.templated else None

    def _original(self, name: str) -> str:
        return output.template if (output := self._output(name)) else name

    def _holds_tags(self, name: str) -> bool:
        original = self._original(name)
        if original in self._folder.unsaved:
            return original not in self._verbatim and "{{" in self._folder.unsaved[original]
        if original not in self._tagged:
            try:
                self._tagged[original] = original not in self._verbatim and holds_tags(self._folder.path(original))
            except OSError as error:
                raise ProjectError(f"cannot read {original}: {error.strerror}") from None
        return self._tagged[original]

    def _scope_of_folder(self, folder: str) -> Scope:
        if Path(folder).is_absolute():
            folder = ""
        return self._scopes.placed(self._scopes.of(folder) if self.templated else self._scopes.system, folder)

    def _for_release(self, templates: Templates, name: str) -> Source | None:
        """A script keeps the tags that `script.config` fills in when it is compiled."""
        if not _is_script(name):
            return self._render(templates, name)
        later = {key for folder, keys in self._script_configs if Path(name).is_relative_to(folder) for key in keys}
        return self._render(templates, name, later=later)

    def _render(
        self, templates: Templates, name: str, *, extra: Mapping[str, Any] | None = None, later: set[str] | None = None
    ) -> Source | None:
        output = self._output(name)
        template = templates.read(output.template, output.plug.origin) if output else templates.read(name)
        if not template or "{{" not in template.text or not (self.templated or extra is not None):
            return template
        if name in self._verbatim or template.name in self._verbatim:
            return template
        folder = posixpath.dirname(name)
        scope = self._expansion.scope(output, folder) if output else self._scope_of_folder(folder)
        return Filling(templates, name, laid_over(scope, extra) if extra else scope, later).fill(template)


def _dotted_names(values: Any, prefix: str = "") -> Iterator[str]:
    for key, value in values.items() if isinstance(values, dict) else ():
        yield prefix + key
        yield from _dotted_names(value, f"{prefix}{key}.")


def _is_script(name: str) -> bool:
    return name.endswith(".sqrl")
