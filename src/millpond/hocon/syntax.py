"""A file as it was written, before merging and substitution."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from millpond.diagnostics import Diagnostic, Origin
from millpond.hocon.values import Scalar

KeyPath: TypeAlias = tuple[str, ...]


class Space(Scalar):
    """Blanks between the parts of a value. They count between strings, but not between lists or objects."""

    __slots__ = ()


class Block:
    """`{ ... }`, with every definition of each key in the order written."""

    __slots__ = ("fields", "origin")

    def __init__(self, origin: Origin) -> None:
        self.fields: dict[str, list[tuple[Origin, Node]]] = {}
        self.origin = origin

    def define(self, path: Sequence[str], origins: Sequence[Origin], node: Node) -> None:
        block = self
        for index in range(len(path) - 1):
            definitions = block.fields.setdefault(path[index], [])
            if definitions and isinstance(latest := definitions[-1][1], Block):
                block = latest
            else:
                block = Block(origins[index])
                definitions.append((origins[index], block))
        block.fields.setdefault(path[-1], []).append((origins[-1], node))


class Items:
    """`[ ... ]`"""

    __slots__ = ("nodes", "origin")

    def __init__(self, nodes: list[Node], origin: Origin) -> None:
        self.nodes = nodes
        self.origin = origin


class Substitution:
    """`${path}`. In an included file, the path is first tried below the place of the include."""

    __slots__ = ("candidates", "optional", "origin", "path")

    def __init__(self, path: KeyPath, include_path: KeyPath | None, origin: Origin, *, optional: bool) -> None:
        self.path = path
        self.candidates = (include_path + path, path) if include_path else (path,)
        self.optional = optional
        self.origin = origin

    def __str__(self) -> str:
        return f"${{{'?' if self.optional else ''}{spell(self.path)}}}"


class Concatenation:
    """Values that are written one after another, and will be joined."""

    __slots__ = ("origin", "parts")

    def __init__(self, parts: list[Node], origin: Origin) -> None:
        self.parts = parts
        self.origin = origin


class Append:
    """`+= value`"""

    __slots__ = ("items", "origin")

    def __init__(self, node: Node, origin: Origin) -> None:
        self.items = Items([node], origin)
        self.origin = origin


Node: TypeAlias = Scalar | Block | Items | Substitution | Concatenation | Append


class Document:
    """A parsed file, with its includes in place and its substitutions still open."""

    def __init__(self, root: Block, warnings: Sequence[Diagnostic] = (), referenced: Iterable[str] = ()) -> None:
        self.root = root
        self.warnings = list(warnings)
        """Includes that found no file, which HOCON allows."""
        self.referenced = set(referenced)
        """The first key of every substitution."""

    def keys(self, *path: str) -> dict[str, Origin]:
        """The keys written literally under `path`, each with its first place."""
        blocks = [self.root]
        for key in path:
            nodes = [node for block in blocks for _, node in block.fields.get(key, ())]
            parts = [part for node in nodes for part in (node.parts if isinstance(node, Concatenation) else [node])]
            blocks = [part for part in parts if isinstance(part, Block)]
        keys: dict[str, Origin] = {}
        for block in blocks:
            for key, definitions in block.fields.items():
                keys.setdefault(key, definitions[0][0])
        return keys


def spell(path: Sequence[str]) -> str:
    return ".".join(key if re.fullmatch(r"[\w-]+", key) else f'"{key}"' for key in path)
