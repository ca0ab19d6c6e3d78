"""Where something was written, what is wrong with it, and the exceptions that carry both."""

from millpond.diagnostics.diagnostic import Diagnostic, Severity, errors_in, suggest
from millpond.diagnostics.errors import (
    DataError,
    MillpondError,
    MissingExtraError,
    ProjectError,
    RunError,
    SharedKeyError,
    WriteConflictError,
    import_extra,
    refuse_errors,
    refuse_newer,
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
    "SharedKeyError",
    "Source",
    "Text",
    "WriteConflictError",
    "errors_in",
    "import_extra",
    "refuse_errors",
    "refuse_newer",
    "suggest",
]
