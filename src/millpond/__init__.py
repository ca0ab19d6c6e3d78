"""Millpond builds data lakes from declarations."""

from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` alone would be a third of the time of `millpond --help`.
if TYPE_CHECKING:
    from millpond.deploy.release.current import load_release
    from millpond.deploy.release.serving import serve_release
    from millpond.diagnostics import DataError, Diagnostic, MillpondError, ProjectError, RunError, WriteConflictError
    from millpond.project import Project, load
    from millpond.run.results import RunFailedError, RunResult
    from millpond.stores.python.arrow_exchange import Context

__version__ = "0.1.0"
__all__ = [
    "Context",
    "DataError",
    "Diagnostic",
    "MillpondError",
    "Project",
    "ProjectError",
    "RunError",
    "RunFailedError",
    "RunResult",
    "WriteConflictError",
    "load",
    "load_release",
    "serve_release",
]

_MODULES = {
    "Context": "stores.python.arrow_exchange",
    "Project": "project",
    "load": "project",
    "load_release": "deploy.release.current",
    "serve_release": "deploy.release.serving",
    "RunFailedError": "run.results",
    "RunResult": "run.results",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'millpond' has no attribute '{name}'")
    return getattr(import_module(f"millpond.{_MODULES.get(name, 'diagnostics')}"), name)
