"""What one check of a project leaves for the next, so that an editor pays only for the actions that an edit touches."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from millpond.engines import Frame
from millpond.model import Action, Element, Pipeline
from millpond.sql.types import Schema


class CheckMemory:
    """The actions that were found sound. It holds for as long as no data, schema file or Python file changes."""

    def __init__(self) -> None:
        self.sound: dict[Hashable, dict[str, Schema | None]] = {}
        """The columns of each one's outputs, by its `key`."""
        self.columns: Mapping[str, Schema | None] = {}
        """By data object, as the last check found them."""
        self._pipeline: Pipeline | None = None
        self._described: dict[int, str] = {}

    def key(self, pipeline: Pipeline, action: Action, inputs: Mapping[str, Frame]) -> Hashable:
        """All that checking an action goes by: its settings, its inputs' columns, and its place in the graph.

        None if a script has a part in that, as what it compiles has no settings to compare.
        """
        if pipeline is not self._pipeline:
            self._pipeline = pipeline
            self._described = {}
        touched = [*action.inputs, *action.outputs]
        writers = [pipeline.actions[writer] for id_ in touched for writer in pipeline.writers.get(id_, ())]
        elements = [*pipeline.needs(action), *writers]
        if not all(one.written and "type" in one.written.values for one in elements):
            return None
        options = pipeline.options
        return (
            options.time_zone,
            options.ansi,
            options.model_dump_json(exclude_defaults=True, fallback=repr, warnings=False),
            *map(self._describe, elements),
            *(frame.known_schema for frame in inputs.values()),
            *(tuple(pipeline.readers.get(id_, ())) for id_ in touched),
        )

    def _describe(self, element: Element) -> str:
        if id(element) not in self._described:
            self._described[id(element)] = element.model_dump_json(
                exclude_unset=True, serialize_as_any=True, fallback=repr, warnings=False
            )
        return self._described[id(element)]
