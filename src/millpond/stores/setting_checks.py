"""Checks of settings that several kinds of data object have."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from millpond.diagnostics import Diagnostic, suggest
from millpond.model import Settings
from millpond.model.durations import parse_duration
from millpond.sql.types import Schema


def length_of_time(text: str | None) -> str | None:
    """Validates a setting such as `maxAge`."""
    if text is not None and not ((duration := parse_duration(text)) and 0 < duration.length.total_seconds() < 2**32):
        raise ValueError('should be a length of time, such as "90 minutes", "26 hours" or "7 days"')
    return text


def missing_columns(
    settings: Settings, field: str, names: Sequence[str], schema: Schema, what: str
) -> Iterator[Diagnostic]:
    """Reports each column that a setting names and the schema lacks."""
    for index, name in enumerate(names):
        if not schema.find(name):
            hint = suggest(name, schema.names, listing="the columns are")
            yield Diagnostic(f"{what} '{name}' is not among the columns", settings.origin_of(field, index), hint)


def lacking_acl(block: Settings, acl: Any) -> Iterator[Diagnostic]:
    """Reports an `acl` setting, which Millpond does not support."""
    if acl is not None:
        yield block.problem(
            "acl", "Millpond cannot set an acl", "give the parent folder a default ACL, and remove this"
        )
