"""Arguments in and text out. Each command is a module in `commands`, with `arguments(parser)` and `run(args)`."""

from __future__ import annotations

import argparse
import gc
import io
import os
import sys
from importlib import import_module

import millpond

COMMANDS = {
    "init": "write a small project that runs and has a test",
    "check": "report every mistake, without touching data",
    "run": "run all actions, or those of a feed selector",
    "plan": "tell what a run would do, and why",
    "status": "show how old each data object is, and what is behind",
    "diff": "show how the tables of a sandbox differ from the stored ones",
    "sandbox": "list or drop sandboxes",
    "rollback": "undo a run",
    "erase": "remove rows for good, from a data object and downstream",
    "sql": "query the data objects with Spark SQL",
    "views": "write a DuckDB file of views over the tables, for BI tools",
    "config": "print the merged and resolved configuration as JSON",
    "render": "write the project with its templates and plugins filled in",
    "compile": "check scripts, and write discovered tables and the GraphQL schema",
    "test": "run snapshot tests",
    "serve": "serve the GraphQL API",
    "lsp": "serve an editor, as a language server",
    "deploy": "release the project, locally or to Oozie",
    "hook": "make a bare git repository check and deploy on push",
    "scheduler": "run the schedules of the current release",
    "catalog": "serve or write the catalog site",
    "lineage": "show where a data object or a column comes from, and what it feeds",
    "schema": "print the JSON Schema of the configuration",
}
_WITHOUT_RELEASE = ("init", "render", "compile", "test", "lsp", "schema", "deploy", "hook", "scheduler")
"""They work on a working copy, or have a `--home` of their own."""
_AGAINST_RELEASE = ("check", "plan", "run", "diff", "sandbox", "sql", "catalog")
"""They change no stored table, or in the case of `run` have a way not to."""
_INTERRUPTED = 130


def command() -> int:
    """The entry point of the `millpond` program. As the process is its own, it turns garbage collection down."""
    gc.set_threshold(700_000, 10, 10)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them reads every installed package.
    status = main()
    gc.freeze()
    return status


def main(argv: list[str] | None = None) -> int:
    """Runs one command and gives its exit status. An error that is raised on purpose is printed with no traceback."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # Results do not depend on the machine's locale.
    try:
        args = _parse(sys.argv[1:] if argv is None else argv)
    except SystemExit as stop:
        return int(stop.code or 0)
    from millpond.cli.json_output import only_json

    try:
        with only_json(args):
            status = int(import_module(f"millpond.cli.commands.{args.command}").run(args) or 0)
        sys.stdout.flush()
    except millpond.MillpondError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return _INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has what it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        print(millpond.Diagnostic(message), file=sys.stderr)
        return 1
    return status


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="millpond",
        description="Builds data lakes from declarations.",
        epilog="commands:\n" + "".join(f"  {name:<11}{summary}\n" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"millpond {millpond.__version__}")
    _project_arguments(parser)
    parser.add_argument("command", metavar="COMMAND", help="see below; each has its own --help")
    parser.add_argument("rest", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    args = parser.parse_args(argv or ["--help"])
    if args.command not in COMMANDS:
        from millpond.diagnostics import suggest

        parser.error(f"unknown command '{args.command}'; {suggest(args.command, COMMANDS, listing='choose from')}")
    summary = COMMANDS[args.command]
    own = argparse.ArgumentParser(f"millpond {args.command}", description=f"{summary[0].upper()}{summary[1:]}.")
    _project_arguments(own)
    import_module(f"millpond.cli.commands.{args.command}").arguments(own)
    if args.command not in _WITHOUT_RELEASE:
        summary = "work on the release that is deployed there, as -C does for a bare repository"
        own.add_argument("--home", metavar="DIR", help=summary)
    if args.command in _AGAINST_RELEASE:
        summary = "use this working copy's code on the data of the release in a bare repository or a home"
        own.add_argument("--against", metavar="DIR", help=summary)
    args, unknown = own.parse_known_args(args.rest, args)
    if unknown:
        import re

        from millpond.diagnostics import suggest

        hint = suggest(unknown[0].partition("=")[0], re.findall(r"--[\w-]+", own.format_help()), cutoff=0.75)
        own.error(f"unknown argument '{unknown[0]}'" + (f"; {hint}" if hint else ""))
    return args


def _project_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the project").add_argument
    add("-C", dest="directory", default=".", metavar="DIR", help="its folder (default: the working directory)")
    add("--profile", metavar="NAME", help="its profile (default: MILLPOND_PROFILE, or the only one)")
    add("-c", "--config", action="append", default=[], metavar="PATHS", help="only these files and folders, by commas")
    add("-o", dest="overrides", action="append", default=[], metavar="PATH=VALUE", help="override one value")
