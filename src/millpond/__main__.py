from millpond.cli import command

raise SystemExit(command())
