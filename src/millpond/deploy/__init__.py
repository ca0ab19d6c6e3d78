"""Releases, schedules and the git hook. Each module is imported by whoever needs it, so that `check` stays light."""
