"""Writes the small project of `millpond init`."""

from __future__ import annotations

import shutil
from pathlib import Path

from millpond.diagnostics import ProjectError

_TEMPLATE = Path(__file__).parent / "starter_files"


def write_starter(directory: Path) -> list[str]:
    """Never replaces a file. Gives the names of those written."""
    sources = {
        path.relative_to(_TEMPLATE).as_posix().replace("gitignore", ".gitignore"): path
        for path in sorted(_TEMPLATE.rglob("*"))
        if path.is_file()
    }
    if (directory / ".gitignore").exists():
        del sources[".gitignore"]
    if taken := [name for name in sources if (directory / name).exists()]:
        raise ProjectError(f"{directory / taken[0]} exists already", hint="give a new or empty folder")
    for name, source in sources.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, directory / name)
    return list(sources)
