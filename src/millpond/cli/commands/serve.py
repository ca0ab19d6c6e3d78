"""`millpond serve`"""

import signal
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress

import millpond
from millpond.cli.commands import package_arguments, project_of, state_argument
from millpond.diagnostics import Diagnostic

_PASSED_ON = ("host", "port", "allow_host", "allow_origin", "timeout", "refresh")


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    package_arguments(parser)
    add("--host", default="127.0.0.1", help="the address to listen on (default: 127.0.0.1)")
    add("--port", type=int, default=8888, help="0 takes a free one (default: 8888)")
    add("--allow-host", action="append", default=[], metavar="NAME", help="a name by which callers reach the server")
    add("--allow-origin", action="append", default=[], metavar="URL", help="a site whose pages may call the server")
    add("--timeout", type=float, default=30, metavar="SECONDS", help="for one request (default: 30)")
    add("--refresh", type=float, default=60, metavar="SECONDS", help="between reads of remote inputs (default: 60)")
    state_argument(parser)


def run(args: Namespace) -> None:
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        project = project_of(args)
        options = {name: getattr(args, name) for name in _PASSED_ON}
        with millpond.serve_release(project, **options) if project.home else project.serve(**options) as server:
            if server.is_open_to_all:
                message = "whoever can reach this machine can use the API"
                print(Diagnostic(message, None, "configure JWT, or leave out --host", "warning"), file=sys.stderr)
            with suppress(KeyboardInterrupt):
                print(f"Serving {server.url}", flush=True)
                while True:
                    time.sleep(1)
    finally:
        signal.signal(signal.SIGTERM, before)
