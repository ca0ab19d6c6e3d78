"""`millpond schema`"""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    summary = "the configuration (the default), a test file, or .deploy.conf"
    parser.add_argument("subject", nargs="?", choices=("config", "test", "deploy"), default="config", help=summary)
    parser.add_argument("--markdown", type=Path, metavar="DIR", help="write all options as Markdown pages instead")


def run(args: Namespace) -> None:
    if args.markdown:
        from millpond.catalog.reference import write_reference

        print(f"Wrote {counted(len(write_reference(args.directory / args.markdown)), 'page')} to {args.markdown}")
    else:
        from millpond.catalog.json_schema import json_schema

        print(json.dumps(json_schema(args.subject), indent=1))
