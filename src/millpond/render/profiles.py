"""The profiles that a project declares, in any of the three ways."""

from __future__ import annotations

import re
from pathlib import Path

from millpond import hocon
from millpond.diagnostics import ProjectError, suggest
from millpond.render.folder import VARIABLES_FILE, ProjectFolder

_NAME = re.compile(r"[\w-]+(?:\.[\w-]+)*")
_PROFILE_FILE = re.compile(r"envConfig/([^/.][^/]*)\.conf|[^/]*_package_([^/]+)\.json")
_EXAMPLE = 'write profiles: [{ name: "production", description: "" }]'


def declared_profiles(root: Path, *, confined: bool = False) -> list[str]:
    """Those of the root `.conf`, then those of `envConfig/P.conf` and `*_package_P.json`."""
    return profiles_in(ProjectFolder(root, confined=confined))


def profiles_in(folder: ProjectFolder) -> list[str]:
    files = [*sorted(folder.path("envConfig").glob("*.conf")), *sorted(folder.root.glob("*_package_*.json"))]
    names = [*_listed(folder), *(profile_of_file(folder.name(file)) for file in files)]
    return [name for name in dict.fromkeys(names) if name]


def profile_of_file(name: str) -> str | None:
    match = _PROFILE_FILE.fullmatch(name)
    return (match[1] or match[2]) if match else None


def _listed(folder: ProjectFolder) -> list[str]:
    if not folder.is_file(VARIABLES_FILE):
        return []
    document = folder.variables(VARIABLES_FILE)
    others = [(key,) for key in document.keys() if key != "profiles"]  # noqa: SIM118
    profiles = hocon.resolve([document], env={}, without=others).fields.get("profiles")
    if profiles is None:
        return []
    if not isinstance(profiles, hocon.Array):
        raise ProjectError("'profiles' must be a list", profiles.origin, _EXAMPLE)
    return [_name(profile) for profile in profiles.items]


def _name(profile: hocon.Value) -> str:
    name: hocon.Value | None = profile
    if isinstance(profile, hocon.Object):
        for key, origin in profile.key_origins.items():
            if key not in ("name", "description"):
                hint = suggest(key, ("name", "description"), listing="a profile has")
                raise ProjectError(f"unknown key '{key}' in a profile", origin, hint)
        name = profile.fields.get("name")
    if not isinstance(name, hocon.Scalar) or name.value is None:
        raise ProjectError("this profile has no name", profile.origin, _EXAMPLE)
    if not _NAME.fullmatch(name.text):
        hint = "use letters, digits, '-' and '_', with dots between the parts"
        raise ProjectError(f"'{name.text}' cannot be the name of a profile", name.origin, hint)
    return name.text
