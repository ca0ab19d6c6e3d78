"""The folder for what must outlast the state folder, and has no table to lie in. It is beside the local data."""

from __future__ import annotations

from pathlib import Path

_NAME = ".millpond-data"


def lasting_folder(base: Path, name: str) -> Path:
    """One of its subfolders, which may not exist. `base` is what relative data paths start from."""
    return base / _NAME / name


def make_lasting_folder(folder: Path) -> None:
    """Creates a subfolder, and keeps it out of git."""
    if not folder.is_dir():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
