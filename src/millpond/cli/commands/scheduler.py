"""`millpond scheduler`"""

from __future__ import annotations

import signal
from argparse import ArgumentParser, Namespace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import millpond
from millpond.cli.commands.deploy import home_argument, profile_of
from millpond.cli.json_output import format_argument, print_json
from millpond.diagnostics.wording import counted

if TYPE_CHECKING:
    from millpond.deploy.release.home import DeployHome
    from millpond.deploy.schedule.status import ScheduleStatus


def arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    summary = "run the schedules (the default), show their status, or queue failed runs again"
    add("action", nargs="?", choices=("run", "status", "rerun"), default="run", help=summary)
    add("schedule", nargs="?", metavar="SCHEDULE", help="for rerun; for status, list this one's runs")
    add("time", nargs="?", metavar="TIME", help="for rerun: a nominal time (default: all that failed)")
    add("--once", action="store_true", help="run what is due, then exit")
    add("--workers", type=int, metavar="N", help="the most schedules that run at once (default: one for each core)")
    format_argument(parser)
    home_argument(parser)


def run(args: Namespace) -> None:
    from millpond.deploy.release.home import DeployHome, home_of
    from millpond.deploy.schedule.status import rerun, status_json

    if args.action != "status" and (args.action == "rerun") != bool(args.schedule):
        raise millpond.ProjectError("rerun needs a schedule's name, and run takes none")
    if args.format == "json" and args.action != "status":
        raise millpond.ProjectError("--format json applies only to scheduler status")
    if args.workers is not None and args.workers < 1:
        raise millpond.ProjectError("--workers must be at least 1")
    deploy_home = DeployHome.deployed(args.home or home_of(Path(args.directory)), profile_of(args))
    if args.format == "json":
        print_json(status_json(deploy_home, args.schedule))
    elif args.action == "status":
        _show(deploy_home, args.schedule)
    elif args.action == "rerun":
        print(f"Queued {counted(len(rerun(deploy_home, args.schedule, args.time)), 'run')} of {args.schedule}")
    else:
        _serve(deploy_home, args)


def _serve(deploy_home: DeployHome, args: Namespace) -> None:
    from millpond.deploy.schedule.scheduler import Scheduler, log

    scheduler = Scheduler(deploy_home, args.workers)

    def stop(*_: object) -> None:
        if scheduler.stop.is_set():
            raise KeyboardInterrupt
        log("stopping once the runs in progress have ended")
        scheduler.stop.set()

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        scheduler.run(once=args.once)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _show(deploy_home: DeployHome, name: str | None) -> None:
    from millpond.cli.tables import format_table
    from millpond.deploy.schedule.status import current_release, is_running, status

    release = current_release(deploy_home)
    schedules = status(deploy_home, name)
    state = "running" if is_running(deploy_home) else "not running"
    print(
        f"Release {release.commit[:12]} ({release.subject}), profile {deploy_home.profile}; the scheduler is {state}\n"
    )
    header = ["schedule", "cron", "zone", "state", "next", "last", "outcome", "failed"]
    print(format_table(header, [_row(one) for one in schedules], right=[7]))
    for one in schedules:
        if name:
            rows = [
                [_time(run.nominal_time, one), _outcome(run.error), str(run.attempts), run.release[:12]]
                for run in reversed(one.runs)
            ]
            print("\n" + format_table(["nominal time", "outcome", "attempts", "release"], rows, right=[2]))
        failures = [run for run in one.runs if run.error and run.nominal_time in one.failed]
        if latest := one.current if one.current and one.current.error else next(reversed(failures), None):
            print(f"\n{one.name} failed for {_time(latest.nominal_time, one)}:\n{latest.error}")
        if one.late:
            print(f"\n{one.name} has late data:", *one.late.values(), sep="\n")


def _row(one: ScheduleStatus) -> list[str]:
    last = [_time(one.runs[-1].nominal_time, one), _outcome(one.runs[-1].error)] if one.runs else ["", ""]
    timing = one.timing
    return [one.name, timing.cron, timing.timezone, one.state, _time(one.next_time, one), *last, str(len(one.failed))]


def _outcome(error: str | None) -> str:
    return "failed" if error else "succeeded"


def _time(time: datetime | None, schedule: ScheduleStatus) -> str:
    if not time:
        return ""
    local = time.astimezone(ZoneInfo(schedule.timing.timezone))
    return local.isoformat(timespec="seconds" if local.second else "minutes").replace("+00:00", "Z")
