"""What a template can see: system variables, then each folder's `.conf` with its profile block."""

from __future__ import annotations

import posixpath
from collections import ChainMap
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeAlias

from millpond import hocon
from millpond.diagnostics import ProjectError, Source
from millpond.render.folder import VARIABLES_FILE, ProjectFolder, parents
from millpond.render.profiles import profiles_in

Scope: TypeAlias = ChainMap[str, hocon.Value]
KeyPath: TypeAlias = tuple[str, ...]

RANDOM_LENGTHS = {f"_rnd_alnum_{length}_": length for length in (5, 10, 15, 20)}
_SYSTEM = Source("system variables", "").origin(0)


def system_variables(folder: ProjectFolder, profile: str | None, now: datetime | None) -> dict[str, str]:
    now = (now or datetime.now(UTC)).astimezone(UTC)
    variables = {
        "PROJECT_DIR": folder.root.as_posix(),
        "CURRENT_NAMESPACE": "default",
        "CURRENT_PROJECT": folder.root.name,
        "CURRENT_PROFILE": profile or "",
        "CURRENT_REF": "working-copy",
        "CURRENT_USER": "millpond" if folder.confined else _user(),
        **{name: name for name in RANDOM_LENGTHS},
    }
    leap_day = (now.month, now.day) == (2, 29)
    far_future = now.replace(year=now.year + 100, day=now.day - leap_day)
    for prefix, time in (("DEPLOY", now), ("FAR_FUTURE", far_future)):
        variables[f"{prefix}_DATE"] = variables[f"{prefix}_GMT_DATE"] = f"{time:%Y-%m-%d}"
        variables[f"{prefix}_DATETIME"] = f"{time:%Y-%m-%dT%H:%M}"
        variables[f"{prefix}_GMT_DATETIME"] = f"{time:%Y-%m-%dT%H:%MZ}"
    return variables


def _user() -> str:
    from getpass import getuser

    try:
        return getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "millpond"


def strings(values: Mapping[str, str]) -> dict[str, hocon.Value]:
    return {name: hocon.Scalar(text, text, _SYSTEM) for name, text in values.items()}


def laid_over(scope: Scope, values: Mapping[str, Any]) -> Scope:
    """Objects merge at every depth; anything else is replaced."""
    below = hocon.from_python({key: scope[key] for key in values if key in scope}, _SYSTEM)
    return scope.new_child(hocon.resolve([below, hocon.from_python(values, _SYSTEM)], env={}).fields)


class Scopes:
    """Finds the variables that hold in each folder of a project."""

    def __init__(
        self, folder: ProjectFolder, profile: str | None, env: Mapping[str, str] | None, system: Mapping[str, str]
    ) -> None:
        self.folder = folder
        self.profile = profile
        self.env = env
        self.system: Scope = ChainMap(strings(system))
        self._scopes: dict[tuple[str, str], Scope | ProjectError] = {}

    @cached_property
    def profile_paths(self) -> list[KeyPath]:
        return [tuple(name.split(".")) for name in profiles_in(self.folder)]

    def of(self, folder: str, top: str = "") -> Scope:
        """A folder's variables. `top` is where its chain of `.conf` files starts: the root, or a plugin."""
        if (top, folder) not in self._scopes:
            scope: Scope | ProjectError = self.system
            for name in [top, *reversed([name for name in parents(f"{folder}/") if len(name) > len(top)])]:
                if (top, name) not in self._scopes:
                    self._scopes[top, name] = scope if isinstance(scope, ProjectError) else self._load(name, scope)
                scope = self._scopes[top, name]
        scope = self._scopes[top, folder]
        if isinstance(scope, ProjectError):
            raise ProjectError(scope.diagnostics)
        return scope

    def placed(self, scope: Scope, folder: str) -> Scope:
        """Adds the variables that say where a file lands."""
        project = scope["PROJECT_DIR"]
        base = project.text if isinstance(project, hocon.Scalar) else ""
        path = posixpath.join(base, folder) if folder else base
        return scope.new_child(strings({"CURRENT_DIR": posixpath.basename(folder), "CURRENT_PATH": path}))

    def resolve(self, document: hocon.Document, scope: Scope, names: Iterable[str], under: KeyPath) -> hocon.Object:
        """Resolves a file over the `names` of a scope. Other profiles' blocks, found `under` a path, are left out."""
        own = tuple((self.profile or "").split("."))
        without = [under + path for path in self.profile_paths if own[: len(path)] != path]

        def over(names: Iterable[str]) -> hocon.Object:
            inherited = hocon.from_python({name: scope[name] for name in names if name in scope}, _SYSTEM)
            return hocon.resolve([inherited, document], env=self.env, without=without)

        try:
            return over(names)
        except ProjectError:
            over(scope)  # Fails in the same way, with suggestions from all that is in scope.
            raise

    def split(self, values: hocon.Object) -> tuple[dict[str, hocon.Value], hocon.Object | None]:
        """The keys that all profiles share, and the block of this one."""
        if not self.profile:
            return values.fields, None
        path = tuple(self.profile.split("."))
        if (block := hocon.value_at(values, path)) is None:
            return values.fields, None
        if not isinstance(block, hocon.Object):
            message = f"'{self.profile}' is a profile, so it must be a block of variables"
            raise ProjectError(message, block.origin, f"write {self.profile} {{ name: value }}")
        return _without(values, path).fields, block

    def _load(self, folder: str, parent: Scope) -> Scope | ProjectError:
        name = posixpath.join(folder, VARIABLES_FILE)
        try:
            if not self.folder.is_file(name):
                return parent
            document = self.folder.variables(name)
            shared, block = self.split(self.resolve(document, parent, [*document.keys(), *document.referenced], ()))
        except ProjectError as error:
            return error
        scope = parent.new_child(shared)
        return laid_over(scope, block.fields) if block else scope


def _without(values: hocon.Object, path: KeyPath) -> hocon.Object:
    fields = dict(values.fields)
    inner = fields.pop(path[0])
    if path[1:] and isinstance(inner, hocon.Object):
        fields[path[0]] = _without(inner, path[1:])
    return hocon.Object(fields, values.key_origins, values.origin)
