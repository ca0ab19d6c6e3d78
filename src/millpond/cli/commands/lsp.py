"""`millpond lsp`"""

from argparse import ArgumentParser, Namespace

from millpond.diagnostics import import_extra
from millpond.project import Project, load


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors pass it")
    summary = "run none of the project's Python, and read no data, no environment variable and no file outside it"
    parser.add_argument("--untrusted", action="store_true", help=summary)


def run(args: Namespace) -> None:
    import_extra("pygls", extra="editor")
    from millpond.editor.server import serve

    def open_project(folder: str | None) -> Project:
        directory = folder if folder and args.directory == "." else args.directory
        return load(
            directory, profile=args.profile, config=args.config, overrides=args.overrides, confined=args.untrusted
        )

    open_project(None)  # A wrong -C is reported before the editor is answered.
    serve(open_project)
