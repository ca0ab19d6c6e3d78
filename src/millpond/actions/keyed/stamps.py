"""The columns that historizing and deduplicating add, as the project's switches name them."""

from __future__ import annotations

import os
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from millpond.diagnostics import ProjectError
from millpond.model import Pipeline
from millpond.stores.selection import EVERYTHING, Range, Selection

_HORIZON = "historizationUpperHorizonTimestamp"


class Stamps(NamedTuple):
    """The names of a history's validity columns, and the time at which current versions end."""

    captured: str
    delimited: str
    end: datetime
    """Where a current version ends."""

    @property
    def open_from(self) -> datetime:
        return self.end - timedelta(days=1)  # SDLB writes the end in its machine's zone.

    @property
    def current(self) -> Selection:
        return EVERYTHING.narrowed(Range(self.delimited, low=self.open_from))


def stamps_of(pipeline: Pipeline) -> Stamps:
    options = pipeline.options

    def switch(name: str, default: str) -> str:
        variable = "SDL_" + re.sub("(?=[A-Z])", "_", name).upper()
        return (not pipeline.confined and os.environ.get(variable)) or options.environment.get(name) or default

    try:
        end = datetime.fromisoformat(switch(_HORIZON, "9999-12-31"))
        end = end.astimezone(UTC) if end.tzinfo else end.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        origin = options.origin_of("environment", _HORIZON)
        raise ProjectError(f"{_HORIZON} is not an ISO time", origin, "write it like 9999-12-31T00:00:00Z") from None
    stamps = Stamps(
        switch("capturedColumnName", "dl_ts_captured"), switch("delimitedColumnName", "dl_ts_delimited"), end
    )
    if stamps.captured.lower() == stamps.delimited.lower():
        raise ProjectError("capturedColumnName and delimitedColumnName are the same", options.origin_of("environment"))
    return stamps
