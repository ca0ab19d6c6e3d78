"""The table in which a dialect keeps the rules for its functions and operators."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from threading import RLock
from typing import Generic, TypeVar

R = TypeVar("R")


class RuleTable(Generic[R]):
    """Rules by name. The modules that declare them are imported one by one, until a name is found.

    All the rules for one name must therefore be in one module.
    """

    def __init__(self, package: str, modules: Sequence[str]) -> None:
        self._modules = [f"{package}.{module}" for module in modules]
        self._rules: dict[str, list[R]] = {}
        self._complete: dict[str, list[R]] = {}
        self._loading = RLock()

    def add(self, name: str, rule: R) -> None:
        self._rules.setdefault(name, []).append(rule)

    def find(self, name: str) -> list[R]:
        """The rules for a name in the order in which they were declared, or none."""
        if name not in self._complete:
            with self._loading:  # Another thread must not see half of a module's rules.
                for module in self._modules:
                    if name in self._rules:
                        break
                    import_module(module)
                if name not in self._rules:
                    return []
                self._complete[name] = self._rules[name]
        return self._complete[name]

    def names(self) -> list[str]:
        """Every name that has a rule."""
        with self._loading:
            for module in self._modules:
                import_module(module)
            return list(self._rules)
