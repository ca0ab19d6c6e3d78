"""`millpond deploy`"""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path

import millpond


def home_argument(parser: ArgumentParser) -> None:
    where = "(default: .millpond/deploy in a working copy, millpond in a bare repository)"
    parser.add_argument("--home", type=Path, metavar="DIR", help=f"where releases are kept {where}")


def profile_of(args: Namespace) -> str | None:
    """For the commands that work on commits, which nothing on the command line may change."""
    if args.config or args.overrides:
        raise millpond.ProjectError("a release is its commit alone, so -c and -o do not apply", hint="use a profile")
    return args.profile or os.environ.get("MILLPOND_PROFILE") or None


def arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="check and show the plan, but change nothing")
    parser.add_argument("--force", action="store_true", help="deploy even if an edited action would stop")
    parser.add_argument("--target", choices=("local", "oozie"), help="(default: those in .deploy.conf, or local)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--commit", metavar="REV", help="the commit to release (default: HEAD)")
    add("--back", action="store_true", help="return to the release before the current one")
    add("--list", action="store_true", help="show the releases, newest first")
    home_argument(parser)


def run(args: Namespace) -> None:
    if args.list:
        _list(args)
        return
    from millpond.deploy.deploying import Deployer

    deployer = Deployer(Path(args.directory), profile_of(args), args.target, args.home, args.dry_run, args.force)
    if args.back:
        deployer.go_back()
    else:
        deployer.deploy(args.commit)


def _list(args: Namespace) -> None:
    from millpond.cli.tables import format_table
    from millpond.deploy.release.home import deploy_homes, home_of

    rows = [
        [
            deploy_home.profile,
            target,
            one.commit[:12],
            "" if age else "yes",
            f"{one.deployed:%Y-%m-%d %H:%M}",
            one.subject,
        ]
        for deploy_home in deploy_homes(args.home or home_of(Path(args.directory)))
        for target, releases in deploy_home.deployments().releases.items()
        for age, one in enumerate(reversed(releases))
        if args.profile in (None, deploy_home.profile) and args.target in (None, target)
    ]
    header = ["profile", "target", "release", "current", "deployed (UTC)", "subject"]
    print(format_table(header, rows) if rows else "Nothing is deployed")
