"""Package files: which ones count, and what they say once merged."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from millpond import hocon
from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.render import Tree

_ANY: Any = None
_KEYS: dict[str, Any] = {
    **dict.fromkeys(("version", "package", "information", "values", "$schema"), _ANY),
    "enabled-engines": list,
    "script": {
        **dict.fromkeys(("main", "graphql", "database"), str),
        "operations": list,
        "config": dict,
        "api": {"*": {"schema": str, "operations": list}},
        "include": {"*": {"package": str, "config": dict}},
        "shared": {"*": {"path": str, "config": dict}},
    },
    "dependencies": {"*": {"folder": str, "name": str, "version": _ANY, "variant": _ANY}},
    **dict.fromkeys(("compiler", "engines", "connectors", "discovery"), dict),
    "test-runner": {
        **dict.fromkeys(("snapshot-folder", "test-folder"), str),
        **dict.fromkeys(("delay-sec", "required-checkpoints", "mutation-delay-sec", "use-inferred-schema"), _ANY),
        "headers": dict,
        "create-topics": list,
    },
}
"""Engine settings are free, as most of them do not apply."""
_TELLING = (
    "script",
    "enabled-engines",
    "engines",
    "test-runner",
    "compiler",
    "connectors",
    "dependencies",
    "information",
)
_SHAPES = {str: (hocon.Scalar, "text"), list: (hocon.Array, "a list in [ ]"), dict: (hocon.Object, "an object in { }")}
_SCRIPT_ARGUMENTS = {".sqrl": "main", ".graphqls": "graphql"}


@dataclass(frozen=True)
class Package:
    """The merged settings of a script's package files."""

    settings: hocon.Object
    folder: Path
    """What its relative paths start from."""
    prefix: str = ""
    """The same folder, as the project's tree names it."""

    def get(self, *path: str, default: Any = None) -> Any:
        value = hocon.value_at(self.settings, path)
        return default if value is None else hocon.to_python(value)

    def origin(self, *path: str) -> Origin | None:
        value = hocon.value_at(self.settings, path)
        return value.origin if value else None

    def name_of(self, path: str) -> str:
        """A path that the package gives, as the project's tree names it."""
        return joined(self.prefix, path)


def joined(*paths: str) -> str:
    return "" if (path := posixpath.normpath(posixpath.join(*paths))) == "." else path


def is_package(tree: Tree, location: str) -> bool:
    """Whether a file on the command line is a package or a script, and not a part of the HOCON configuration."""
    suffix = Path(location).suffix.lower()
    if suffix != ".json":
        return suffix in _SCRIPT_ARGUMENTS
    with suppress(ProjectError):
        keys = tree.document(location).keys()
        if any(key in keys for key in ("connections", "dataObjects", "actions", "global")):
            return False
        if any(key in keys for key in _TELLING):
            return True
    return "package" in Path(location).name.lower()


def read_packages(tree: Tree, given: Sequence[str], overrides: Sequence[str] = ()) -> list[Package]:
    """One for each main script: of the given files, of the profile's, of `package.json`, or of no file at all."""
    own = [override for override in overrides if re.split(r"[.=]", override)[0].strip('"') in _KEYS]
    return [read_package(tree, files, own) for files in ([given] if given else _found(tree))]


def _found(tree: Tree) -> list[list[str]]:
    top = [name for name in tree.find(".json", ".sqrl") if "/" not in name]
    if of_profile := [[name] for name in top if name.endswith(f"_package_{tree.profile}.json")]:
        return of_profile
    packages = [name for name in top if "package" in name and name.endswith(".json") and _has_main(tree, name)]
    if "package.json" in packages or len(packages) == 1:
        return [["package.json" if "package.json" in packages else packages[0]]]
    if any(not re.search(r"_package_.+\.json", name) for name in packages):
        hint = "name them, as in `millpond run -c FILE`; package.json is the default, and X_package_P.json profile P's"
        raise ProjectError(f"choose among the package files: {', '.join(packages)}", hint=hint)
    return [] if packages else [[name] for name in _main_scripts(tree, [n for n in top if n.endswith(".sqrl")])]


def _has_main(tree: Tree, name: str) -> bool:
    return "main" in tree.document(name).keys("script")


def _main_scripts(tree: Tree, scripts: list[str]) -> list[str]:
    """Those that no other imports."""
    texts = "\n".join(source.text for name in tree.find(".sqrl") if (source := tree.source(name)))
    imported = {name.lower() for name in re.findall(r"(?im)^\s*IMPORT\s+(?:root\.)?`?([\w-]+)", texts)}
    return [name for name in scripts if name.removesuffix(".sqrl").lower() not in imported] or scripts[:1]


def read_package(tree: Tree, files: Sequence[str], overrides: Sequence[str] = ()) -> Package:
    for name in files:
        if not tree.source(name):
            raise ProjectError(f"there is no file {name}")
    named = {key: name for name in files if (key := _SCRIPT_ARGUMENTS.get(Path(name).suffix.lower()))}
    documents = [tree.document(name) for name in files if name not in named.values()]
    folders = [_relative(tree, Path(name).parent) for name in files if name not in named.values()]
    settings = hocon.resolve([*documents, *map(hocon.parse_override, overrides)], env=tree.env)
    if problems := list(_problems(settings, _KEYS, "")):
        raise ProjectError(problems)
    main = Package(settings, tree.root).get("script", "main", default="")
    prefix = next(
        (x for x in (*folders, "") if main and tree.original(joined(x, str(main))).is_file()), (*folders, "")[0]
    )
    if named:
        paths = {key: os.path.relpath(tree.root / name, tree.root / prefix) for key, name in named.items()}
        extra = [f"script.{key}={path}" for key, path in paths.items()]
        settings = hocon.resolve([*documents, *map(hocon.parse_override, (*overrides, *extra))], env=tree.env)
    return Package(settings, Path(os.path.normpath(tree.root / prefix)), prefix)


def _relative(tree: Tree, folder: Path) -> str:
    return joined(Path(os.path.relpath(tree.root / folder, tree.root)).as_posix())


def _problems(value: hocon.Value, shape: Any, path: str) -> Iterator[Diagnostic]:
    if shape is _ANY:
        return
    kind, words = _SHAPES[dict if isinstance(shape, dict) else shape]
    if not isinstance(value, kind):
        yield Diagnostic(f"'{path}' must be {words}", value.origin)
    elif isinstance(shape, dict) and isinstance(value, hocon.Object):
        for key, inner in value.fields.items():
            if key in shape or "*" in shape:
                yield from _problems(inner, shape.get(key, shape.get("*")), f"{path}.{key}".lstrip("."))
            else:
                where = f"'{path}'" if path else "a package"
                hint = suggest(key, shape, listing="the keys are")
                yield Diagnostic(f"unknown key '{key}' in {where}", value.key_origins[key], hint)
