"""One module for each command."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from millpond.diagnostics import Diagnostic, ProjectError

if TYPE_CHECKING:
    from millpond.project import Project


_SELECTING = {
    "run": "to run one action, write -f ids:{}",
    "plan": "to plan one action, write -f ids:{}",
    "test": "to run one test, write -k {}",
}


def project_of(args: Namespace) -> Project:
    """Loads the project that the command line names."""
    from millpond.project import load

    state = getattr(args, "state_path", None)
    packages = getattr(args, "packages", ())
    config = [*args.config, *packages]
    project = load(args.directory, profile=args.profile, config=config, overrides=args.overrides, state_path=state)
    for name in packages:
        if args.command in _SELECTING and not {".", ","} & set(name) and not (project.root / name).exists():
            raise ProjectError(f"there is no package file {name}", hint=_SELECTING[args.command].format(name))
    if args.command in ("check", "run", "plan") and project.is_empty:
        hint = "name a project's folder with -C, or start one with millpond init"
        show([Diagnostic(f"there is no configuration or script in {project.root}", None, hint, "warning")])
    return project


def show(diagnostics: Iterable[Diagnostic], end: str = "\n") -> None:
    """Prints diagnostics to standard error."""
    for diagnostic in diagnostics:
        print(diagnostic, end=end, file=sys.stderr, flush=True)


def state_argument(parser: ArgumentParser) -> None:
    summary = "where runs are recorded (default: .millpond)"
    parser.add_argument("--state-path", default=os.environ.get("SDL_STATE_PATH"), metavar="DIR", help=summary)


def engine_arguments(parser: ArgumentParser, *, remote: bool = True) -> None:
    parser.add_argument("--engine", choices=("duckdb", "spark"), default="duckdb", help="(default: duckdb)")
    if remote:
        parser.add_argument("--remote", metavar="sc://HOST", help="a Spark Connect server (default: SPARK_REMOTE)")


def package_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="package files of scripts; later ones win")
