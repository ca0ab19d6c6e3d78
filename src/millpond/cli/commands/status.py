"""`millpond status`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import package_arguments, project_of, show, state_argument
from millpond.cli.json_output import format_argument, print_json
from millpond.diagnostics import Diagnostic


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-f", "--feed-sel", metavar="SELECTOR", help="only what these actions read and write")
    add("--reference-time", metavar="ISO", help="the time at which ages are taken (default: now)")
    format_argument(parser)
    state_argument(parser)
    package_arguments(parser)


def run(args: Namespace) -> int:
    from millpond.cli.tables import format_table
    from millpond.run.ages import roughly

    project = project_of(args)
    status = project.status(args.feed_sel, reference_time=args.reference_time)
    if args.format == "json":
        print_json(status.to_json())
    else:
        rows = [
            [
                id_,
                one.state,
                "" if one.age.length is None else roughly(one.age.length),
                "late" if one.is_late else "",
                one.reason,
            ]
            for id_, one in status.data_objects.items()
        ]
        print(format_table(["data object", "state", "age", "", "reason"], rows), flush=True)
    show(Diagnostic(status.data_objects[id_].age.complaint(id_)) for id_ in status.late)
    return int(bool(status.late))
