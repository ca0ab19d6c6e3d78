"""`--format json`: standard output holds JSON and nothing else."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from contextvars import ContextVar
from decimal import Decimal
from typing import TextIO

from millpond.diagnostics import Diagnostic, MillpondError


class _Output:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream
        self.has_result = False


_output: ContextVar[_Output] = ContextVar("output")


def format_argument(parser: ArgumentParser) -> None:
    """Gives a command `--format json`, under which its errors are JSON too."""
    parser.add_argument("--format", choices=("table", "json"), default="table", help="(default: table)")
    parser.set_defaults(reports_json=True)


@contextmanager
def only_json(args: Namespace) -> Iterator[None]:
    """Sends whatever else is printed, as by a project's own Python, to standard error."""
    if not getattr(args, "reports_json", False) or args.format != "json":
        yield
        return
    output = _Output(sys.stdout)
    _output.set(output)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except MillpondError as error:
        if not output.has_result:
            print_json({"diagnostics": diagnostics_json(error.diagnostics)})
        raise


def print_json(result: object, *, indent: int | None = 2) -> None:
    """Prints a command's result."""
    output = _output.get()
    output.has_result = True
    print(json.dumps(result, indent=indent, default=_plain), file=output.stream, flush=True)


def diagnostics_json(diagnostics: Iterable[Diagnostic]) -> list[dict[str, object]]:
    return [one.to_json() for one in diagnostics]


def _plain(value: object) -> object:
    return float(value) if isinstance(value, Decimal) else str(value)
