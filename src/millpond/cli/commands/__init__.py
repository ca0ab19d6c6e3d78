"""One module for each command."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from millpond.project import Project


def project_of(args: Namespace) -> Project:
    from millpond.project import load

    state, config = getattr(args, "state_path", None), [*args.config, *getattr(args, "packages", ())]
    return load(args.directory, profile=args.profile, config=config, overrides=args.overrides, state_path=state)


def engine_arguments(parser: ArgumentParser, *, remote: bool = True) -> None:
    parser.add_argument("--engine", choices=("duckdb", "spark"), default="duckdb", help="(default: duckdb)")
    if remote:
        parser.add_argument("--remote", metavar="sc://HOST", help="a Spark Connect server (default: SPARK_REMOTE)")


def package_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("packages", nargs="*", metavar="PACKAGE", help="package files of scripts; later ones win")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
