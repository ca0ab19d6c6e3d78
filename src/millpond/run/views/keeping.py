"""Remembers which files of views were asked for, and keeps them current."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from millpond.diagnostics import Diagnostic, MillpondError, ProjectError, RunError, refuse_newer
from millpond.engines.choice import EngineChoice
from millpond.engines.locks import locked
from millpond.run.options import reference_time
from millpond.run.recording import replace_file
from millpond.run.workspace import Workspace
from millpond.stores.lasting import lasting_folder, make_lasting_folder

if TYPE_CHECKING:
    from millpond.run.views.database import ViewsResult, ViewsWriter

VERSION = 1


class _Request(TypedDict):
    """One file to keep current."""

    profile: str
    copies_all: bool
    signature: str
    """Of what it was last written from."""


def write_views(workspace: Workspace, path: Path, *, copies_all: bool) -> ViewsResult:
    """Writes a file of views, which the runs of this profile keep current from now on."""
    if path.is_dir():
        raise ProjectError(f"{path} is a folder", hint="give the name of a file, such as lake.duckdb")
    with _requests(workspace) as requests, _writer(workspace, path, copies_all=copies_all) as writer:
        result = writer.write()
        name = path.relative_to(workspace.base) if path.is_relative_to(workspace.base) else path
        requests[str(name)] = _Request(profile=workspace.profile, copies_all=copies_all, signature=writer.signature)
    return result


def refresh_views(workspace: Workspace) -> list[Diagnostic]:
    """Rewrites the profile's files whose tables have changed, and forgets those that are deleted. Gives warnings."""
    if not _folder(workspace).is_dir():
        return []
    problems = []
    try:
        with _requests(workspace) as requests:
            for name, request in list(requests.items()):
                if not (workspace.base / name).exists():
                    del requests[name]
                elif request["profile"] == workspace.profile:
                    problems += _refresh(workspace, name, request)
    except (MillpondError, OSError) as error:
        problems.append(f"the files of views are out of date: {_cause(error)}")
    return [Diagnostic(problem, None, "to try again, run: millpond views FILE", "warning") for problem in problems]


def _refresh(workspace: Workspace, name: str, request: _Request) -> list[str]:
    try:
        with _writer(workspace, workspace.base / name, copies_all=request["copies_all"]) as writer:
            if writer.signature == request["signature"]:
                return []
            failed = writer.write().failed
    except (MillpondError, OSError) as error:
        return [f"{name} is out of date: {_cause(error)}"]
    request["signature"] = "" if failed else writer.signature
    return [f"{name} lacks '{id_}': {cause}" for id_, cause in failed.items()]


def _cause(error: MillpondError | OSError) -> str:
    return error.diagnostics[0].message if isinstance(error, MillpondError) else str(error)


@contextmanager
def _writer(workspace: Workspace, path: Path, *, copies_all: bool) -> Iterator[ViewsWriter]:
    from millpond.run.views.database import ViewsWriter

    with workspace.lake(reference_time(None), EngineChoice(), for_checking=True) as lake:
        yield ViewsWriter(lake, path, copies_all=copies_all)


def _folder(workspace: Workspace) -> Path:
    """The list lies with the data, to outlast the state folder. A sandbox or a test must not rewrite those files."""
    return lasting_folder(workspace.state if workspace.sandbox or workspace.is_test else workspace.base, "views")


@contextmanager
def _requests(workspace: Workspace) -> Iterator[dict[str, _Request]]:
    """By the path of each file. What the block changes is stored, and other processes wait for it to end."""
    path = _folder(workspace) / "files.json"
    try:
        make_lasting_folder(path.parent)
    except OSError as error:
        raise RunError(f"cannot keep the list of files of views in {path.parent}: {error.strerror}") from error
    with locked(path.parent):
        try:
            stored = json.loads(path.read_text("utf-8"))
        except (FileNotFoundError, ValueError):  # It is new, or was lost with the machine's power.
            stored = {"version": VERSION, "files": {}}
        refuse_newer(stored["version"], VERSION, path)
        yield stored["files"]
        replace_file(path, json.dumps(stored))
