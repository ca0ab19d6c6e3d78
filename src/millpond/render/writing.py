"""Puts rendered files into a folder."""

from __future__ import annotations

import shutil
from collections.abc import Mapping
from pathlib import Path

from millpond.diagnostics import ProjectError, RunError
from millpond.render.folder import RENDERED_MARK


def check_destination(root: Path, out: Path) -> None:
    """Refuses a folder in which rendered files could replace the project's own."""
    root = root.resolve()
    out = out.resolve()
    if out.exists() and not out.is_dir():
        raise ProjectError(f"cannot render into {out}: it is a file")
    occupied = _is_visible_in(root, out) and any(out.glob("*")) and not (out / RENDERED_MARK).exists()
    if root.is_relative_to(out) or occupied or out.is_relative_to(root / ".plugins"):
        raise ProjectError(f"cannot render into {out}: it holds the project's own files", hint="name a new folder")


def write_files(root: Path, out: Path, files: Mapping[str, tuple[Path, str | None]]) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if _is_visible_in(root.resolve(), out.resolve()):
            (out / RENDERED_MARK).write_text("Rendered by Millpond. This file keeps the folder out of the project.\n")
        for name, (original, text) in files.items():
            target = out / name
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # It may be read-only, or a link.
            target.touch(0o600)  # A private file is never readable on the way.
            if text is None:
                shutil.copyfile(original, target)
            else:
                target.write_bytes(text.encode(errors="surrogateescape"))
            target.chmod(original.stat().st_mode & 0o777)
    except OSError as error:
        raise RunError(f"cannot write the rendered project: {error.strerror}: {error.filename or out}") from None


def _is_visible_in(root: Path, out: Path) -> bool:
    return out.is_relative_to(root) and not any(part.startswith(".") for part in out.relative_to(root).parts)
