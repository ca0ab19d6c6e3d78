"""How long a Delta table keeps the files that have been replaced."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from typing import NamedTuple

from millpond.model.durations import total_duration

_DEFAULT_HOURS = {"delta.deletedFileRetentionDuration": 7 * 24, "delta.logRetentionDuration": 30 * 24}


class Retention(NamedTuple):
    """For how many hours replaced files stay, and the least time between two vacuums."""

    hours: int
    interval: timedelta

    def properties(self, configuration: Mapping[str, str]) -> dict[str, str]:
        """The table properties to set, so that its log remembers removed files for that long."""
        wanted = {}
        for name, default in _DEFAULT_HOURS.items():
            if timedelta(hours=self.hours) > total_duration(configuration.get(name, f"{default} hours")):
                wanted[name] = f"interval {self.hours} hours"
        return wanted


def log_retention(configuration: Mapping[str, str]) -> timedelta:
    """How long a table with these properties keeps the entries of its log."""
    name = "delta.logRetentionDuration"
    return total_duration(configuration.get(name, f"{_DEFAULT_HOURS[name]} hours"))
