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
        for name in _DEFAULT_HOURS:
            if timedelta(hours=self.hours) > _duration(configuration, name):
                wanted[name] = f"interval {self.hours} hours"
        return wanted


def log_retention(configuration: Mapping[str, str]) -> timedelta:
    """How long a table with these properties keeps the entries of its log."""
    return _duration(configuration, "delta.logRetentionDuration")


def removal_retention(configuration: Mapping[str, str]) -> timedelta:
    """How long its checkpoints remember a removed file, which stays at least as long."""
    return _duration(configuration, "delta.deletedFileRetentionDuration")


def _duration(configuration: Mapping[str, str], name: str) -> timedelta:
    return total_duration(configuration.get(name, f"{_DEFAULT_HOURS[name]} hours"))
