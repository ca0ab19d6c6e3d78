"""`millpond hook`"""

import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from pathlib import Path

from millpond.cli.commands.deploy import home_argument


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    summary = "install the hooks in REPO; ci does their work for a hosted repository; git calls the other two"
    add("action", choices=("install", "ci", "pre-receive", "post-receive"), help=summary)
    add("repository", nargs="?", metavar="REPO", help="the bare repository (default: the folder of -C)")
    add("--branch", metavar="NAME", help="the only branch that deploys (default: the repository's default branch)")
    add("--allow-env", action="append", default=[], metavar="NAME", help="a variable that a push may pass to Oozie")
    add("--folder", metavar="PATH", help="for install: the project's folder inside the repository")
    add("--remote", default="origin", metavar="NAME", help="for ci: where to push .deploy.conf (default: origin)")
    home_argument(parser)


def run(args: Namespace) -> None:
    from millpond.deploy import hook

    folder = Path(args.directory) / (args.repository or "")
    if args.action == "install":
        options = {"branch": args.branch, "home": args.home, "allowed_env": args.allow_env}
        repository = hook.install(folder, project_folder=args.folder, **options)
        known = repository.setting("branch") or repository.commit_id("HEAD")
        branch = (
            repository.deploy_branch()
            if known
            else f"{' or '.join(repository.usual_branches())}, whichever comes first,"
        )
        print(f"Pushes to {repository.folder} are now checked, and those to {branch} can deploy")
        return
    receiver = hook.Receiver.at(folder, _report, args.home, args.allow_env)
    if args.action == "ci":
        receiver.run_in_ci(args.branch, args.remote)
    elif args.action == "pre-receive":
        receiver.pre_receive(sys.stdin)
    else:
        receiver.post_receive(sys.stdin)


def _report(line: str) -> None:
    with suppress(OSError):  # Somebody who hangs up must not stop a deploy between a kill and a start.
        print(line, flush=True)
