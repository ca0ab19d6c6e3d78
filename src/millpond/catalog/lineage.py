"""Lineage as edges between nodes. A node is a data object's id, or `id.column`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from millpond.actions.base import Runnable
from millpond.catalog.copies import copied_columns
from millpond.catalog.needed_columns import compared_on_writing, needed_among
from millpond.catalog.statements import is_in_script
from millpond.catalog.survey import Survey
from millpond.diagnostics import ProjectError, suggest
from millpond.engines import Frame
from millpond.model import Action
from millpond.model.graph import reachable
from millpond.quality.constraints import Constraint
from millpond.quality.expectation import Expectation
from millpond.run.check.column_sources import UNTRACED, ColumnSources, column_sources
from millpond.stores.store import Lake, Store
from millpond.stores.views import view_name

Direction = Literal["upstream", "downstream"]

_NOT_SQL = {"written", "type", "name", "description", "scope", "failed_severity", "quarantine_id"}


class Edge(NamedTuple):
    """One step of lineage: an action makes the target from the source."""

    source: str
    target: str
    action: str
    kind: Literal["data", "value", "rows", "named", "unknown"]
    """`data` joins data objects, and `value` columns. `rows` leads from a column to a data object whose rows it
    decides, and `named` to one whose action makes no use of it and yet fails without it. `unknown` joins a column and
    a data object on the other side of a step that cannot be looked into."""


class Lineage:
    """The graph of which data objects and columns are made from which."""

    def __init__(self, survey: Survey) -> None:
        self._survey = survey
        self._copying: set[Edge] = set()
        self.edges: list[Edge] = []
        with survey.project.checking_lake(survey.pipeline) as lake:
            for action in survey.pipeline.actions.values():
                edges = [edge for id_ in action.outputs for edge in self._edges(action, id_)]
                self.edges += [*edges, *self._named(lake, action, {edge.source for edge in edges})]
        self._index: dict[tuple[Direction, str], list[Edge]] = defaultdict(list)
        for edge in self.edges:
            if edge.kind == "data" or "." in edge.source:
                self._index["downstream", edge.source].append(edge)
            if edge.kind == "data" or "." in edge.target:
                self._index["upstream", edge.target].append(edge)

    def next_to(self, node: str, direction: Direction) -> list[Edge]:
        """From a data object, only `data` edges lead on."""
        return self._index.get((direction, node), [])

    def original_of(self, node: str) -> str | None:
        """The column of which this one is a plain copy, whichever action writes it."""
        edges = self.next_to(node, "upstream")
        sources = {edge.source for edge in edges}
        return sources.pop() if len(sources) == 1 and self._copying.issuperset(edges) else None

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
        deciding = trace.deciding | frozenset(self._steering(action, output, frame, trace))
        copies = copied_columns(frame) if frame else set()
        for name, node in self._nodes(output).items():
            if frame and frame.known_schema and name not in trace.columns and frame.query:
                continue  # It is stored, and this action does not write it.
            for source in sorted(trace.of(name)):
                if source:
                    edge = Edge(source, node, action.id, "value")
                    if name in copies:
                        self._copying.add(edge)
                    yield edge
                else:
                    yield from (Edge(id_, node, action.id, "unknown") for id_ in inputs)
        yield from (Edge(source, output, action.id, "rows") for source in sorted(deciding - UNTRACED))
        if deciding >= UNTRACED:
            read = (node for id_ in inputs for node in self._nodes(id_).values())
            yield from (Edge(node, output, action.id, "unknown") for node in read if node not in deciding)

    def _named(self, lake: Lake, action: Action, used: set[str]) -> Iterator[Edge]:
        """The edges from the input columns that the action needs, besides those that it is known to use."""
        if not isinstance(action, Runnable) or not self._survey.plans.get(action.id):
            return
        for node in self._written_names(action) if is_in_script(action.origin) else self._needed(lake, action, used):
            if node and node not in used:
                yield from (Edge(node, output, action.id, "named") for output in action.outputs)

    def _needed(self, lake: Lake, action: Runnable, used: set[str]) -> Iterator[str]:
        columns = {id_: self._survey.columns.get(id_) for id_ in (*action.inputs, *action.recursive_inputs)}
        for id_, schema in columns.items():
            unused = [name for name, _ in schema or () if f"{id_}.{name}" not in used]
            yield from (f"{id_}.{name}" for name in needed_among(lake, action, columns, id_, unused))

    def _written_names(self, action: Action) -> list[str]:
        """A script is compiled for the columns that its inputs have, so only its text tells which of them it needs."""
        nodes: set[str] = set()
        for last in self._survey.plans[action.id].values():
            for frame in last.ancestry():
                for table, column in frame.query.named if frame.query else ():
                    nodes |= column_sources(frame.inputs[table], self._nodes).of(column)
        return sorted(nodes)

    def _steering(self, action: Action, output: str, frame: Frame | None, trace: ColumnSources) -> Iterable[str]:
        """Columns that decide rows outside the plan: in a merge, a history, a quarantine's checks, and a cursor."""
        store = self._survey.pipeline.data_objects[output]
        if not isinstance(action, Runnable) or not isinstance(store, Store):
            return
        written = list(trace.columns)
        names = list(compared_on_writing(action, store, written)) if written else []
        sifting = {f"check {check.name}" for check in store.constraints if check.quarantine_id}
        if sifting:
            names += [name for name, node in self._nodes(output).items() if sifting.intersection(self.roles(node))]
        for name in names:
            if name.lower() in trace.columns:
                yield from trace.of(name)
            elif frame and (having := [one for one in frame.ancestry() if one.known_schema and one.schema.find(name)]):
                # A merge may look at a column that it does not store, which only an earlier frame has.
                yield from column_sources(having[-1], self._nodes).of(name)
        if cursor := getattr(action.execution_mode, "compare_col", None):
            read = filter(None, [getattr(action, "main_input_id", None)])
            yield from filter(None, (self._nodes(id_).get(cursor.lower()) for id_ in list(read) or action.inputs))


def far_end(edge: Edge, direction: Direction) -> str:
    return edge.source if direction == "upstream" else edge.target
