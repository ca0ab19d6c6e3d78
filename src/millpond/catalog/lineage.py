"""Lineage as edges between nodes. A node is a data object's id, or `id.column`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from millpond.actions.base import Runnable
from millpond.catalog.survey import Survey
from millpond.diagnostics import ProjectError, suggest
from millpond.model import Action
from millpond.model.graph import reachable
from millpond.quality.constraints import Constraint
from millpond.quality.expectation import Expectation
from millpond.run.check.column_sources import UNTRACED, ColumnSources, column_sources
from millpond.stores.lake import view_name
from millpond.stores.store import Store

Direction = Literal["upstream", "downstream"]

_NOT_SQL = {"written", "type", "name", "description", "scope", "failed_severity", "quarantine_id"}


class Edge(NamedTuple):
    """One step of lineage: an action makes the target from the source."""

    source: str
    target: str
    action: str
    kind: Literal["data", "value", "rows", "unknown"]
    """`data` joins data objects, and `value` columns. `rows` leads from a column to a data object whose rows it
    decides. `unknown` joins a column and a data object on the other side of a step that cannot be looked into."""


class Lineage:
    """The graph of which data objects and columns are made from which."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        actions = survey.pipeline.actions.values()
        self.edges = [edge for action in actions for id_ in action.outputs for edge in self._edges(action, id_)]
        self._index: dict[tuple[Direction, str], list[Edge]] = defaultdict(list)
        for edge in self.edges:
            if edge.kind == "data" or "." in edge.source:
                self._index["downstream", edge.source].append(edge)
            if edge.kind == "data" or "." in edge.target:
                self._index["upstream", edge.target].append(edge)

    def next_to(self, node: str, direction: Direction) -> list[Edge]:
        """From a data object, only `data` edges lead on."""
        return self._index.get((direction, node), [])

    def walk(self, node: str, direction: Direction, depth: int | None = None) -> list[Edge]:
        """The edges within `depth` steps of a node, which is at least 1, the nearest first."""

        def neighbours(one: str) -> list[str]:
            return [far_end(edge, direction) for edge in self.next_to(one, direction)]

        nodes = reachable([node], neighbours, depth=None if depth is None else depth - 1)
        return [edge for one in nodes for edge in self.next_to(one, direction)]

    def find(self, name: str) -> str:
        """The node that a user means. As in SQL, letter case does not count, and `_` may stand for `-`."""
        given, dot, column = name.partition(".")
        known = self._survey.pipeline.data_objects
        alike = (id_ for id_ in known if view_name(id_) == view_name(given))
        if not (id_ := next(alike, None)):
            action = self._survey.pipeline.actions.get(given)
            hint = f"that is an action, which writes {', '.join(action.outputs)}" if action else None
            raise ProjectError(
                f"unknown data object '{given}'", hint=hint or suggest(given, known, listing="there are")
            )
        if not dot:
            return id_
        if not (schema := self._survey.columns.get(id_)):
            raise ProjectError(f"the columns of '{id_}' are not known yet", hint="declare its schema, or run it once")
        if not (field := schema.find(column)):
            hint = suggest(column, schema.names, listing="the columns are")
            raise ProjectError(f"'{id_}' has no column '{column}'", hint=hint)
        return f"{id_}.{field.name}"

    def roles(self, node: str) -> list[str]:
        """What a column's own data object, and the expectations of its writers, need it for."""
        id_, _, column = node.partition(".")
        pipeline = self._survey.pipeline
        if not column or not isinstance(store := pipeline.data_objects[id_], Store):
            return []
        keys = {"primary key": store.primary_key, "partition": store.partition_columns}
        for key in getattr(getattr(store, "table", None), "foreign_keys", ()):
            keys[f"refers to {key.data_object_id or key.table}"] = list(key.columns)
        roles = [role for role, names in keys.items() if column.lower() in map(str.lower, names)]
        writers = (pipeline.actions[one] for one in pipeline.writers.get(id_, ()))
        own = (one for writer in writers for one in getattr(writer, "expectations", ()))
        checks: list[Constraint | Expectation] = [*store.constraints, *store.expectations, *own]
        for check in checks:
            text = " ".join(str(getattr(check, field)) for field in check.model_fields_set - _NOT_SQL)
            if re.search(rf"(?<!\w){re.escape(column)}(?![\w(])", text, re.IGNORECASE):
                roles.append(f"check {check.name}")
        return roles

    def _nodes(self, id_: str) -> dict[str, str]:
        return {field.name.lower(): f"{id_}.{field.name}" for field in self._survey.columns.get(id_) or ()}

    def _edges(self, action: Action, output: str) -> Iterator[Edge]:
        inputs = list(dict.fromkeys([*action.inputs, *getattr(action, "recursive_inputs", ())]))
        yield from (Edge(id_, output, action.id, "data") for id_ in inputs)
        frame = self._survey.plans.get(action.id, {}).get(output)
        trace = column_sources(frame, self._nodes) if frame else ColumnSources({}, UNTRACED)
        deciding = trace.deciding | frozenset(self._steering(action, output, trace))
        for name, node in self._nodes(output).items():
            if frame and frame.known_schema and name not in trace.columns and frame.query:
                continue  # It is stored, and this action does not write it.
            for source in sorted(trace.of(name)):
                if source:
                    yield Edge(source, node, action.id, "value")
                else:
                    yield from (Edge(id_, node, action.id, "unknown") for id_ in inputs)
        yield from (Edge(source, output, action.id, "rows") for source in sorted(deciding - UNTRACED))
        if deciding >= UNTRACED:
            read = (node for id_ in inputs for node in self._nodes(id_).values())
            yield from (Edge(node, output, action.id, "unknown") for node in read if node not in deciding)

    def _steering(self, action: Action, output: str, trace: ColumnSources) -> Iterable[str]:
        """Columns that decide rows outside the plan: the key of a merge, a quarantine's checks, and a cursor."""
        store = self._survey.pipeline.data_objects[output]
        if not isinstance(action, Runnable) or not isinstance(store, Store):
            return
        names = [*store.primary_key] if action.save_mode(store) == "Merge" else []
        sifting = {f"check {check.name}" for check in store.constraints if check.quarantine_id}
        if sifting:
            names += [name for name, node in self._nodes(output).items() if sifting.intersection(self.roles(node))]
        for name in names:
            yield from trace.of(name)
        if cursor := getattr(action.execution_mode, "compare_col", None):
            read = filter(None, [getattr(action, "main_input_id", None)])
            yield from filter(None, (self._nodes(id_).get(cursor.lower()) for id_ in list(read) or action.inputs))


def far_end(edge: Edge, direction: Direction) -> str:
    return edge.source if direction == "upstream" else edge.target
