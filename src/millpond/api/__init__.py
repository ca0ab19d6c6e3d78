"""The GraphQL API of scripts, and of the tables that the `api` section names. The exports load on demand."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from millpond.api.checks import check, schema_text

__all__ = ["check", "schema_text"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.checks"), name)
