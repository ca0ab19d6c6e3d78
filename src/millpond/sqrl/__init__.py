"""Scripts, packages and discovery, to a `Pipeline`. The exports load on demand."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from millpond.sqrl.assembly import add_scripts
    from millpond.sqrl.discovery import write_discovered
    from millpond.sqrl.imported import imported_columns
    from millpond.sqrl.packages import Package, is_package
    from millpond.sqrl.script import Function, Mutation, Parameter, Script, Table

__all__ = [
    "Function",
    "Mutation",
    "Package",
    "Parameter",
    "Script",
    "Table",
    "add_scripts",
    "imported_columns",
    "is_package",
    "write_discovered",
]

_MODULES = {
    "imported_columns": "imported",
    "add_scripts": "assembly",
    "write_discovered": "discovery",
    "Package": "packages",
    "is_package": "packages",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'script')}"), name)
