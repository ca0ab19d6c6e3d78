"""The properties that a project may give a Delta table."""

from __future__ import annotations

import re

from millpond.diagnostics import Diagnostic, Origin, suggest
from millpond.stores.tables.delta.format.protocol import CONSTRAINT, FEATURE, WRITABLE

_FLAG = ("true|false", "true or false")
_NUMBER = (r"-?\d+", "a whole number")
_DURATION = (r"(interval )?( *\d+ [a-z]+)+", "a duration, such as 'interval 30 days'")
_ANY = (".*", "")
_FLAGS = (
    *("appendOnly", "enableChangeDataFeed", "enableDeletionVectors", "enableExpiredLogCleanup"),
    *("enableInCommitTimestamps", "enableTypeWidening", "randomizeFilePrefixes", "tuneFileSizesForRewrites"),
    *("autoOptimize.optimizeWrite", "checkpoint.writeStatsAsJson", "checkpoint.writeStatsAsStruct"),
)
_VALUES = {
    **dict.fromkeys(_FLAGS, _FLAG),
    **dict.fromkeys(("checkpointInterval", "dataSkippingNumIndexedCols", "randomPrefixLength"), _NUMBER),
    **dict.fromkeys(("minReaderVersion", "minWriterVersion"), _NUMBER),
    **dict.fromkeys(("logRetentionDuration", "deletedFileRetentionDuration"), _DURATION),
    "setTransactionRetentionDuration": _DURATION,
    **dict.fromkeys(("autoOptimize.autoCompact", "dataSkippingStatsColumns", "isolationLevel", "targetFileSize"), _ANY),
    **dict.fromkeys(("checkpoint.useRunLengthEncoding", "checkpoint.writeStatsAsRunLength"), _ANY),
    "checkpointPolicy": ("classic|v2", "classic or v2"),
    "columnMapping.mode": ("none|name|id", "none, name or id"),
    "enableRowTracking": ("false", "false, as only another tool can turn it on"),
}
"""For each property, a pattern for its values and the same in words."""


def property_problem(name: str, value: str, origin: Origin | None) -> Diagnostic | None:
    """Why a table cannot be given this property, if it cannot."""
    if not name.startswith("delta."):
        return Diagnostic(f"unknown Delta option '{name}'", origin, "a table's properties start with 'delta.'")
    if name.startswith(CONSTRAINT) or (name.startswith(FEATURE) and name.removeprefix(FEATURE) in WRITABLE):
        return None
    if not (expected := _VALUES.get(name.removeprefix("delta."))):
        hint = suggest(name, [f"delta.{known}" for known in _VALUES])
        return Diagnostic(f"Millpond cannot write a table with {name}", origin, hint or "remove it")
    pattern, words = expected
    if not re.fullmatch(pattern, value, re.IGNORECASE):
        return Diagnostic(f"{name} should be {words}", origin)
    return None
