"""Writes the definition that discovery has worked out beside its data file."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from millpond import hocon
from millpond.diagnostics import Diagnostic, ProjectError
from millpond.sqrl.discovery import discover, table_file, table_text
from millpond.sqrl.modules import TABLE_FILE, ScriptFiles

if TYPE_CHECKING:
    from millpond.sqrl.compiled import Script


def write_discovered(scripts: Sequence[Script], data_paths: Iterable[Path] = ()) -> tuple[list[str], list[Diagnostic]]:
    """Writes a definition beside each data file that has none. Gives their names, and a warning for each failure.

    Files that a definition names already are passed over, as are those under the `data_paths` of data objects.
    """
    texts = {name: text for script in scripts for name, text in script.discovered.items()}
    sources = [script.files for script in scripts if script.files]
    written: list[str] = []
    warnings: list[Diagnostic] = []
    try:
        undefined = list(_undefined(sources[0], list(data_paths))) if sources else []
    except ProjectError as error:  # No script in use imports the unreadable file, so the run can go on.
        undefined = []
        warnings += [replace(found, severity="warning") for found in error.diagnostics]
    for name in undefined:
        try:
            if table_file(name) not in texts:
                texts[table_file(name)] = table_text(name, discover(sources[0], name, None))
        except ProjectError as error:
            warnings += [replace(found, severity="warning") for found in error.diagnostics]
    for files in sources:
        files.close()
    for name, text in texts.items():
        try:
            with sources[0].path(name).open("x", encoding="utf-8") as file:
                file.write(text)
            written.append(name)
        except FileExistsError:
            pass
        except OSError as error:
            warnings.append(Diagnostic(f"cannot write {name}: {error.strerror}", severity="warning"))
    return written, warnings


def _undefined(files: ScriptFiles, data_paths: Sequence[Path]) -> Iterator[str]:
    candidates = [name for name in files.tree.find() if not name.startswith("tests/") and files.may_discover(name)]
    definitions = files.tree.find(".sqrl", TABLE_FILE) if candidates else ()
    named = "\n".join(hocon.read_source(files.path(name), name).text for name in definitions)
    for name in candidates:
        path = files.path(name)
        is_taken = any(path.is_relative_to(folder) or path.match(str(folder)) for folder in data_paths)
        if not is_taken and not re.search(rf"[/`']{re.escape(posixpath.basename(name))}", named):
            yield name
