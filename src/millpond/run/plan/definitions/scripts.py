"""Reduces the statements behind a script's table to what decides rows, from the syntax trees of our own parser."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache
from typing import Any

from millpond.run.plan.definitions.derivation import Derivation, OpenColumn, StepNotes, derive, digest
from millpond.run.plan.definitions.select_lists import AGGREGATES
from millpond.sql.flink.catalog import FlinkCatalog, Stored, View, idle_timeout_of
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.types import FlinkColumn
from millpond.sqrl.actions import Plan

_CLOCKS = {
    *("now", "proctime", "current_timestamp", "current_row_timestamp", "localtimestamp", "current_date"),
    *("current_time", "localtime", "unix_timestamp"),
}


def script_derivation(plan: Plan, inputs: Mapping[str, Derivation]) -> Derivation:
    """The rows of a script's table or export."""
    writer = _TreeWriter(list(inputs))
    first, *others = plan.definition
    items: list[tuple[n.Expression, str | None]] = []
    if isinstance(first, View) and not others:
        first, items = _split(first)
    timeouts = [timeout for closing in plan.closings if (timeout := idle_timeout_of(closing.streams))]
    core = writer.text((first, *others, *timeouts), FlinkCatalog())
    columns = []
    for value, alias in items:
        assert isinstance(first, View)
        text = writer.text((value, alias), first.catalog)
        columns.append(OpenColumn((alias or "").lower(), digest(text), may_replace=bool(alias)))
    exact = digest(core, [column.digest for column in columns])
    notes = StepNotes(sql=[exact])
    # A table without an input is generated, with the time of the run in its columns of times.
    if writer.reads_clock or (others and not inputs) or (plan.closings and plan.reads_clock):
        notes.traits.add("clock")
    is_aggregated = writer.calls_aggregate and bool(items) and not _is_grouped(first)
    reads = [rows.closed() for rows in inputs.values()]
    return derive(reads, notes, exact, (core, is_aggregated), columns)


def _is_grouped(view: object) -> bool:
    return isinstance(view, View) and isinstance(view.query, n.Select) and view.query.group is not None


def _split(view: View) -> tuple[View, list[tuple[n.Expression, str | None]]]:
    """Takes out the items of a select list, unless another part of the query depends on them."""
    query = view.query
    if isinstance(query, n.Addition):
        inner, items = _split(replace(view, query=query.query))
        if any(alias == query.name for _, alias in items):
            return view, []
        return inner, [*items, (query.value, query.name)]
    if not isinstance(query, n.Select) or query.distinct:
        return view, []
    keys = [*(query.group or ()), *(key.value for key in query.order)]
    aliases = {alias for _, alias in query.items}
    for node in _nodes([keys, query.having, query.qualify]):
        if isinstance(node, n.Name) and node.parts[0] in aliases:
            return view, []
    if any(isinstance(key, n.Constant) for key in keys):
        return view, []
    return replace(view, query=replace(query, items=())), list(query.items)


def _nodes(value: object) -> Iterator[object]:
    pending = [value]
    while pending:
        item = pending.pop()
        if is_dataclass(item):
            yield item
            pending += (getattr(item, name) for name, _ in _fields(item))
        elif isinstance(item, list | tuple):
            pending += item


def _fields(node: Any) -> list[tuple[str, object]]:
    """The fields of a node that have a meaning, each with its default."""
    return _fields_of_class(node.__class__)


@cache
def _fields_of_class(class_: type) -> list[tuple[str, object]]:
    return sorted((one.name, one.default) for one in fields(class_) if one.name not in ("at", "doc"))


class _TreeWriter:
    """Writes trees as text, with views written out, and with a number in place of the name of each input."""

    def __init__(self, inputs: Sequence[str]) -> None:
        self.reads_clock = False
        self.calls_aggregate = False
        self._inputs = inputs
        self._qualifiers: dict[str, str] = {}
        """By name, what stands for each input that has no alias."""
        self._ctes: set[str | None] = set()
        self._views: dict[View, int] = {}
        self._sees_history = False

    def text(self, value: object, catalog: FlinkCatalog) -> str:
        tokens: list[str] = []
        qualifiers: list[int] = []
        pending = [(value, catalog)]
        while pending:
            item, catalog = pending.pop()
            if isinstance(item, str | int | None):
                tokens.append(ascii(item))
                continue
            if isinstance(item, View):
                catalog = item.catalog
            kind, parts = self._parts(item, catalog)
            tokens.append(f"{kind}/{len(parts)}")
            if kind == "qualified":
                qualifiers.append(len(tokens))
            pending += [(part, catalog) for part in reversed(parts)]
        for index in qualifiers:
            tokens[index] = self._qualifiers.get(tokens[index], tokens[index])
        return " ".join(tokens)

    def _parts(self, item: object, catalog: FlinkCatalog) -> tuple[str, Sequence[object]]:
        if isinstance(item, FlinkColumn):
            return "column", (item.name, item.type)
        if isinstance(item, list | tuple):
            return "list", item
        if isinstance(item, n.Name):
            return "qualified" if len(item.parts) > 1 else "name", item.parts
        if isinstance(item, n.Star) and item.qualifier:
            return "qualified", (*item.qualifier, "*")
        if isinstance(item, View):
            if item in self._views:
                return "view", (self._views[item],)
            self._views[item] = len(self._views)
            return "view", (item.query, item.parameters, item.returns)
        changed = self._resolved(item, catalog)
        parts: list[object] = []
        for name, default in _fields(item):
            value = changed.get(name, getattr(item, name))
            if default is MISSING or (value != default and not (value == [] and default == ())):
                parts += (name, value)
        return type(item).__name__, parts

    def _resolved(self, node: object, catalog: FlinkCatalog) -> dict[str, object]:
        """The fields of a node that name something else, each as what it names."""
        if isinstance(node, n.QueryNode):
            self._ctes.update(cte.alias for cte in node.ctes)
        elif isinstance(node, n.FunctionCall):
            name = catalog.functions.get(node.name, node.name)
            self.reads_clock |= name in _CLOCKS and (name != "unix_timestamp" or not node.arguments)
            self.calls_aggregate |= name in AGGREGATES and node.over is None
            return {"name": name}
        elif isinstance(node, n.TableReference | n.TableCall):
            is_changelog = isinstance(node, n.TableCall) and node.parts[-1].lower() == "to_changelog"
            self._sees_history |= is_changelog or (isinstance(node, n.TableReference) and node.as_of is not None)
            return {"parts": self._table(node, catalog)}
        return {}

    def _table(self, node: n.TableReference | n.TableCall, catalog: FlinkCatalog) -> object:
        name = ".".join(node.parts)
        table = catalog.tables.get(name)
        if table is None:
            return name.lower() if isinstance(node, n.TableCall) else name
        if isinstance(table, View):
            return (name, table) if name in self._ctes else table
        if name in self._ctes:
            return name
        if table.data_object in self._inputs and not node.alias:
            self._qualifiers[ascii(node.parts[-1])] = f"${self._inputs.index(table.data_object)}"
        return self._stored(table)

    def _stored(self, table: Stored) -> list[object]:
        shape = table.shape
        is_input = table.data_object in self._inputs
        self.reads_clock |= bool(shape.clock_columns)
        described: list[object] = [self._inputs.index(table.data_object) if is_input else shape.columns]
        described += (shape.key, shape.order, shape.event_time, sorted(shape.clock_columns))
        # Its earlier states are worked out from its own definition.
        if self._sees_history or (table.definition and not is_input):
            versions = table.versions
            described += (table.definition, versions and (self._stored(versions.source), *versions[1:]))
        return described
