"""A compiled script, as the API and the tester see it. Its tables are ordinary elements of the `Pipeline`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from millpond.diagnostics import Diagnostic
from millpond.sqrl.script import Function, Mutation, ScriptTable

if TYPE_CHECKING:
    from millpond.sqrl.declarations import Declaration
    from millpond.sqrl.external import Sink
    from millpond.sqrl.modules import ScriptFiles
    from millpond.sqrl.packages import Package


@dataclass(eq=False)
class Script:
    """A compiled script: its tables, and the queries, mutations and tests that it declares."""

    name: str
    package: Package
    tables: dict[str, ScriptTable] = field(default_factory=dict)
    """By name; one of a namespace is `namespace.Name`. Tables that nothing reads or serves are left out."""
    queries: dict[str, Function] = field(default_factory=dict)
    """The fields of `Query`: each table and function that is not hidden, `no_query`, `workload` or a test."""
    subscriptions: dict[str, Function] = field(default_factory=dict)
    mutations: dict[str, Mutation] = field(default_factory=dict)
    tests: dict[str, Function] = field(default_factory=dict)
    """`test(no_rows)` shows in the hints."""
    exports: list[str] = field(default_factory=list)
    """The actions that write outside the project's own tables. Tests leave them out."""
    discovered: dict[str, str] = field(default_factory=dict)
    """The text of each `.table.sql` that discovery has made for an import, and that is not written yet."""
    files: ScriptFiles | None = None
    time_zone: str = "UTC"
    declarations: dict[str, Declaration] = field(default_factory=dict)
    """The CREATE TABLE of each table that has one, by the table's name."""
    sinks: list[Sink] = field(default_factory=list)
    embedded_only: list[Diagnostic] = field(default_factory=list)
    """Those of its mistakes that need not be any on Flink, such as an unknown connector."""
