"""One module for each command."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from millpond.diagnostics import Diagnostic, ProjectError

if TYPE_CHECKING:
    from millpond.project import Project


_SELECTING = {
    "run": "to run one action, write -f ids:{}",
    "plan": "to plan one action, write -f ids:{}",
    "test": "to run one test, write -k {}",
}


_WITHOUT_DECLARATIONS = ("sql", "config", "render")
"""They are of use without any, as in `millpond sql "select 1"`."""


def project_of(args: Namespace) -> Project:
    """Loads the project that the command line names, or the current release of a bare repository or `--home`."""
    from millpond.project import load

    state = getattr(args, "state_path", None)
    packages = getattr(args, "packages", ())
    config = [*args.config, *packages]
    options = {"profile": args.profile, "config": config, "overrides": args.overrides}
    if getattr(args, "against", None):
        project = load(args.directory, **options | _place_of_release(args))
    elif _names_release(args):
        from millpond.deploy.release.current import load_release

        sys.dont_write_bytecode = True  # Not into the release.
        project = load_release(args.directory, home=args.home, **options)
    else:
        project = load(args.directory, state_path=state, **options)
    for name in packages:
        if args.command in _SELECTING and not {".", ","} & set(name) and not (project.root / name).exists():
            raise ProjectError(f"there is no package file {name}", hint=_SELECTING[args.command].format(name))
    if args.command not in _WITHOUT_DECLARATIONS:
        project.require_declarations()
    return project


def _place_of_release(args: Namespace) -> dict[str, Any]:
    """The profile and the data folder of the release that `--against` names, as keywords of `load`."""
    from millpond.deploy.release.home import DeployHome, deploy_homes, home_of

    if _names_release(args) or getattr(args, "state_path", None):
        raise ProjectError("--against needs a working copy", hint="leave out --home, --state-path and SDL_STATE_PATH")
    if args.command == "run" and args.sandbox is None and not (args.preview or args.test):
        raise ProjectError("only a release may write its tables", hint="add --sandbox NAME or --preview to --against")
    folder = Path(args.against).resolve()
    home = folder if deploy_homes(folder) else home_of(folder)
    deploy_home = DeployHome.deployed(home, args.profile or os.environ.get("MILLPOND_PROFILE"))
    base = deploy_home.data_folder(in_working_copy=deploy_home.deployments().in_working_copy)
    return {"profile": deploy_home.named_profile, "base": base}


def _names_release(args: Namespace) -> bool:
    folder = Path(args.directory)
    is_bare_repository = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    if not (is_bare_repository or getattr(args, "home", None)):
        return False
    if "home" not in args:
        raise ProjectError(f"{args.command} needs a working copy, and {folder} is a bare repository")
    if getattr(args, "state_path", None):
        raise ProjectError("a release has its own state folder", hint="leave out --state-path and SDL_STATE_PATH")
    return True


def output_path(project: Project, given: Path) -> Path:
    """Where to write a file: relative to the project, or for a release, which never changes, to the working folder."""
    return given.absolute() if project.home else project.root / given


def show(diagnostics: Iterable[Diagnostic], end: str = "\n") -> None:
    """Prints diagnostics to standard error."""
    for diagnostic in diagnostics:
        print(diagnostic, end=end, file=sys.stderr, flush=True)


def state_argument(parser: ArgumentParser) -> None:
    summary = "where runs are recorded (default: .millpond)"
    parser.add_argument("--state-path", default=os.environ.get("SDL_STATE_PATH"), metavar="DIR", help=summary)


def engine_arguments(parser: ArgumentParser, *, remote: bool = True, flink: bool = False) -> None:
    engines = ("duckdb", "spark", "flink") if flink else ("duckdb", "spark")
    parser.add_argument("--engine", choices=engines, default="duckdb", help="(default: duckdb)")
    if flink:
        summary = "a Spark Connect server, sc://HOST (default: SPARK_REMOTE), or a Flink cluster, http://HOST:8081"
        parser.add_argument("--remote", metavar="URL", help=summary)
    elif remote:
        parser.add_argument("--remote", metavar="sc://HOST", help="a Spark Connect server (default: SPARK_REMOTE)")


def package_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="package files of scripts; later ones win")
