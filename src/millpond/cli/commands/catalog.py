"""`millpond catalog`"""

from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

import millpond
from millpond.cli.commands import output_path, project_of, show, state_argument
from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", type=Path, metavar="DIR", help="write static files in place of serving")
    add("--port", type=int, default=8090, help="on 127.0.0.1; 0 takes a free one (default: 8090)")
    add("--runs", type=int, default=50, metavar="N", help="how many of the last runs to show (default: 50)")
    add("--sandbox", metavar="NAME", help="show the tables and runs of a sandbox")
    state_argument(parser)


def run(args: Namespace) -> None:
    if args.runs < 0:
        raise millpond.ProjectError("--runs must not be negative")
    project = project_of(args)
    if args.sandbox is not None:
        project = project.in_sandbox(args.sandbox)
    if args.out:
        from millpond.catalog.entries import Catalog
        from millpond.catalog.site import site_of, write_site

        catalog = Catalog(project, runs=args.runs)
        show(catalog.diagnostics)
        write_site(site := site_of(catalog), output_path(project, args.out))
        print(f"Wrote {counted(sum(name.endswith('.html') for name in site), 'page')} to {args.out}")
    else:
        from millpond.catalog.server import CatalogServer

        with CatalogServer(project, args.port, args.runs, show) as server, suppress(KeyboardInterrupt):
            print(f"The catalog is at {server.url}", flush=True)
            server.serve_forever()
