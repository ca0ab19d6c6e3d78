"""Follows the rows that are to be erased into everything that is made from them. It changes nothing."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from graphlib import TopologicalSorter

from millpond.actions.base import Runnable
from millpond.actions.keyed.stamps import stamps_of
from millpond.diagnostics import MillpondError
from millpond.engines import Frame, trees
from millpond.model import Pipeline
from millpond.model.graph import reachable
from millpond.run.plan.kinds import writers_of
from millpond.run.repair.erase.clues import Clues, choices, columns_in, named_values, respelled
from millpond.run.repair.erase.links import ColumnLink, link_of
from millpond.stores.rows.difference import unmatched
from millpond.stores.store import Contents, Lake


@dataclass
class Sighting:
    """What is known of the rows to erase in one data object."""

    contents: Contents
    rows: Frame | None
    """All its rows. None if it has none, or cannot be read."""
    clues: Clues = field(default_factory=Clues)
    count: int = 0
    blind_steps: list[str] = field(default_factory=list)
    """The actions through which the rows may have come in a form that cannot be recognised."""


def made_from(pipeline: Pipeline, start: str) -> list[str]:
    """A data object and all that is made from it, with their quarantines, each after what it is made from."""

    def next_to(id_: str) -> list[str]:
        readers = (pipeline.actions[one] for one in pipeline.readers.get(id_, ()))
        outputs = [output for reader in readers for output in reader.declared_outputs]
        return [one for one in (*outputs, *(one.id for one in pipeline.data_objects[id_].quarantines())) if one != id_]

    graph = TopologicalSorter[str]({start: ()})
    for id_ in reachable([start], next_to):
        for following in next_to(id_):
            graph.add(following, id_)
    return list(graph.static_order())


class Trail:
    """The sightings in a data object and downstream of it, in that order."""

    def __init__(self, lake: Lake, start: str, condition: trees.Node) -> None:
        self._lake = lake
        self._engine = lake.engine
        self._ids = made_from(lake.pipeline, start)
        self.sightings: dict[str, Sighting] = {}
        self._start(start, condition)
        for id_ in self._ids[1:]:
            self._follow(id_)

    def _start(self, id_: str, condition: trees.Node) -> None:
        engine = self._engine
        contents = self._lake.open(id_)
        self._lake.require(contents)
        rows = contents.read() or engine.empty(contents.columns())
        engine.select(rows, where=condition.copy())  # Raises its mistakes.
        sighting = Sighting(contents, rows, Clues([condition]))
        sighting.clues.settle(engine, rows)
        if spelled := named_values(engine, condition, rows):
            sighting.clues.add_values(engine, spelled, columns_in(condition))
        stamps = stamps_of(self._lake.pipeline)
        names_versions = not {stamps.captured.lower(), stamps.delimited.lower()}.isdisjoint(columns_in(condition))
        if self._is_history(id_) and not names_versions:
            self._add_all_versions(sighting, staying_keys=[])
        self._close(sighting)

    def _follow(self, id_: str) -> None:
        contents = self._lake.open(id_)
        store = contents.store
        is_readable = store.can("read rows") and store.can_be_replaced and store.keeps_marks
        sighting = Sighting(contents, contents.read() if is_readable and contents.exists else None)
        if sighting.rows:
            links = list(self._links(sighting))
            for source, link in links:
                self._pass_on(source.clues, link, sighting)
            sighting.clues.settle(self._engine, sighting.rows)
            if self._is_history(id_) and (staying := self._staying_keys(sighting, links)):
                self._add_all_versions(sighting, staying_keys=staying)
        self._close(sighting)

    def _links(self, sighting: Sighting) -> Iterator[tuple[Sighting, ColumnLink]]:
        """The ways in which recognisable rows have come. It notes the others as blind steps."""
        assert sighting.rows
        lake = self._lake
        id_ = sighting.contents.store.id
        schema = sighting.rows.schema
        for source in self.sightings.values():
            if id_ in (one.id for one in source.contents.store.quarantines()):
                if source.rows and source.clues:
                    yield source, ColumnLink.by_name(source.rows.schema, schema)
                elif source.contents.exists:
                    sighting.blind_steps += source.blind_steps
        writers = [lake.pipeline.actions[one] for one in lake.pipeline.writers.get(id_, ())]
        writers = [one for one in writers if id_ in one.declared_outputs]
        is_shared = any(self.sightings.keys().isdisjoint(one.inputs) for one in writers)
        for action in writers:
            for source in filter(None, map(self.sightings.get, action.inputs)):
                link = None
                if isinstance(action, Runnable) and not is_shared:
                    link = link_of(lake, action, source.contents.store.id, id_, schema, self._ids)
                if link and _carries(source.clues, link):
                    yield source, link
                else:
                    sighting.blind_steps.append(action.id)

    def _pass_on(self, clues: Clues, link: ColumnLink, sighting: Sighting) -> None:
        engine = self._engine
        assert sighting.rows
        for condition in (one for given in clues.conditions for one in respelled(given, link.copies)):
            sighting.clues.conditions.append(trees.all_of([_has_value(columns_in(condition)), condition]))
        for columns, values in clues.values.items():
            for choice in choices(columns, link.identifying):
                names = [column.name for column in choice]
                computed = (_as_stored(link, name, sighting.rows) for name in names)
                with suppress(MillpondError):  # A value that the query cannot take has never reached its output.
                    given = engine.select(values, *computed)
                    sighting.clues.add_values(engine, engine.select(given, where=_has_value(names)), names)

    def _is_history(self, id_: str) -> bool:
        return any(one.keeps_history and id_ in one.declared_outputs for one in writers_of(self._lake, id_))

    def _staying_keys(self, sighting: Sighting, links: list[tuple[Sighting, ColumnLink]]) -> list[Frame] | None:
        """The keys of a history that its inputs still have rows for. None if that cannot be told."""
        assert sighting.rows
        key = [name.lower() for name in sighting.contents.store.primary_key]
        frames = []
        for source, link in links:
            if not link.expressions.keys() >= set(key):
                return None
            rows = source.rows or self._engine.empty(link.input_schema)
            computed = (_as_stored(link, name, sighting.rows) for name in key)
            frames.append(self._engine.select(source.clues.others(self._engine, rows), *computed))
        return frames

    def _add_all_versions(self, sighting: Sighting, *, staying_keys: list[Frame]) -> None:
        """Takes every version of a key that has one to erase, such as those with an earlier address."""
        assert sighting.rows
        engine = self._engine
        key = sighting.contents.store.primary_key
        for columns in list(sighting.clues.values):
            found = sighting.clues.having(engine, sighting.rows, columns)
            for staying in staying_keys:
                found = unmatched(engine, found, staying, key)
            sighting.clues.add_values(engine, found, key)

    def _close(self, sighting: Sighting) -> None:
        """Counts the rows, and adds the keys that go with them, by which later tables may know them."""
        engine = self._engine
        store = sighting.contents.store
        self.sightings[store.id] = sighting
        if not (rows := sighting.rows) or not sighting.clues.values:
            return
        others = sighting.clues.others(engine, rows)
        sighting.count = engine.count(rows) - engine.count(others)
        if sighting.count and store.primary_key and all(map(rows.schema.find, store.primary_key)):
            sighting.clues.add_values(engine, unmatched(engine, rows, others, store.primary_key), store.primary_key)


def _carries(clues: Clues, link: ColumnLink) -> bool:
    """Whether the output has all the columns of some clue."""
    has_condition = any(link.copies.keys() >= set(columns_in(one)) for one in clues.conditions)
    return has_condition or any(link.identifying.keys() >= set(columns) for columns in clues.values)


def _as_stored(link: ColumnLink, name: str, rows: Frame) -> trees.Node:
    """What one of the output's columns holds for a row of the input."""
    column = rows.schema.find(name)
    assert column
    return trees.named(trees.try_cast(link.expressions[name].copy(), column.type), name)


def _has_value(names: list[str]) -> trees.Node:
    """An outer join gives nulls to rows that have nothing to do with the input's."""
    return trees.any_of(trees.not_(trees.is_null(trees.column(name))) for name in names)
