"""Where something was written, what is wrong with it, and the exceptions that carry both."""

from millpond.diagnostics.diagnostic import Diagnostic, Severity, suggest
from millpond.diagnostics.errors import (
    DataError,
    MillpondError,
    MissingExtraError,
    ProjectError,
    RunError,
    WriteConflictError,
    import_extra,
)
from millpond.diagnostics.origin import Origin, Source, Text

__all__ = [
    "DataError",
    "Diagnostic",
    "MillpondError",
    "MissingExtraError",
    "Origin",
    "ProjectError",
    "RunError",
    "Severity",
    "Source",
    "Text",
    "WriteConflictError",
    "import_extra",
    "suggest",
]
