"""`millpond compile`"""

from argparse import ArgumentParser, Namespace

from millpond.cli.commands import package_arguments, project_of, show
from millpond.diagnostics import ProjectError, refuse_errors
from millpond.diagnostics.wording import counted


def arguments(parser: ArgumentParser) -> None:
    package_arguments(parser)
    parser.add_argument("-t", "--target", default="build", metavar="DIR", help="for what it writes (default: build)")
    parser.add_argument("--engine", choices=("flink",), help="write each script's exports as Flink SQL instead")


def run(args: Namespace) -> None:
    from millpond.api.schema.checks import check, schema_text

    project = project_of(args)
    if args.engine == "flink":
        from millpond.project.on_flink import write_flink_sql

        for name in write_flink_sql(project, args.target):
            print(f"Wrote {name}")
        return
    findings = project.findings()
    found = [*project.loaded.diagnostics, *findings.diagnostics]
    refuse_errors(found)
    found += check(project.configuration.merged, project.pipeline, project.scripts, findings.columns)
    refuse_errors(found)
    if not project.scripts:
        raise ProjectError("the project has no script", hint="write a .sqrl file, or name a package that has one")
    written, warnings = project.write_discovered()
    show([*found, *warnings], end="\n\n")
    for script in project.scripts:
        if script.queries or script.mutations or script.subscriptions:
            text = schema_text(script)
            written.append(f"{args.target}/{script.name}.graphqls")
            (project.root / args.target).mkdir(parents=True, exist_ok=True)
            (project.root / written[-1]).write_text(text, "utf-8")
        parts = {"table": script.tables, "export": script.exports, "test": script.tests}
        print(f"Compiled {script.name}: {', '.join(counted(len(items), noun) for noun, items in parts.items())}")
    for name in written:
        print(f"Wrote {name}")
