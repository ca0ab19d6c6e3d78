"""Objects that are merged, but whose fields are worked out only when somebody looks at them.

That is what lets `a = ${b} { y = ${a.x} }` refer to itself, and what keeps merging linear.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from millpond.diagnostics import Origin
from millpond.hocon.syntax import Block, KeyPath, Node
from millpond.hocon.values import Array, Object, Scalar


class Definitions:
    """Every definition of one key, oldest first. One that is inherited is the other object's field."""

    __slots__ = ("definitions", "key_origin", "path", "reading", "values")

    def __init__(self, path: KeyPath | None, key_origin: Origin, definitions: list[Node | Definitions]) -> None:
        self.path = path
        self.key_origin = key_origin
        self.definitions = definitions
        self.reading: int | None = None
        """The definition being worked out. Meanwhile, the field has the value of those before it."""
        self.values: dict[int, Shape | None] = {}
        """The value of the first so many definitions."""


class Merged:
    """An object whose layers are put together, but whose substitutions are not yet resolved."""

    __slots__ = ("fields", "finishing", "incomplete", "origin", "result", "written")

    def __init__(self, layers: Sequence[Block | Merged], path: KeyPath | None) -> None:
        self.origin: Origin = next((layer for layer in layers if isinstance(layer, Block)), layers[0]).origin
        self.fields: dict[str, Definitions] = {}
        self.written: set[str] = set()
        """The keys whose fields are this object's own, and not shared with one that it inherits from."""
        self.incomplete: bool = any(isinstance(layer, Merged) and layer.incomplete for layer in layers)
        """A part of it could not be resolved, so a missing key is no new mistake."""
        self.finishing = False
        self.result: Object | None = None
        for layer in layers:
            if isinstance(layer, Block):
                self._write(layer, path)
            else:
                self._inherit(layer, path)

    def _write(self, block: Block, path: KeyPath | None) -> None:
        for key, definitions in block.fields.items():
            field = self._own(key, definitions[0][0], path)
            for origin, node in definitions:
                field.definitions.append(node)
                if not isinstance(node, Block):  # An object is where it was opened, a value where it was last set.
                    field.key_origin = origin

    def _inherit(self, other: Merged, path: KeyPath | None) -> None:
        for key, inherited in other.fields.items():
            if self.fields.setdefault(key, inherited) is not inherited:
                field = self._own(key, inherited.key_origin, path)
                field.definitions.append(inherited)
                field.key_origin = inherited.key_origin

    def _own(self, key: str, origin: Origin, path: KeyPath | None) -> Definitions:
        if key not in self.written:
            self.written.add(key)
            inherited = self.fields.get(key)
            self.fields[key] = Definitions(
                None if path is None else (*path, key), origin, [inherited] if inherited else []
            )
        return self.fields[key]


Shape: TypeAlias = Scalar | Array | Merged
"""A value whose kind is known."""
