"""Merges documents, then works out substitutions and concatenations."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from millpond.diagnostics import Diagnostic, Origin, ProjectError, Source, suggest
from millpond.hocon import limits
from millpond.hocon.merging import Definitions, Merged, Shape
from millpond.hocon.syntax import (
    Append,
    Block,
    Concatenation,
    Document,
    Items,
    KeyPath,
    Node,
    Space,
    Substitution,
    spell,
)
from millpond.hocon.system_properties import system_property
from millpond.hocon.values import Array, Object, Scalar, Value

_Piece: TypeAlias = Shape | Block

_NOWHERE = Source("configuration", "").origin(0)
_FAILED = Scalar(None, "", _NOWHERE)  # Stands in for a value whose mistake is already reported.
_HINTED_ERRORS = 30  # Each suggestion compares a name with all of its neighbours.
_MERGE_COST = 25  # Merging two inherited fields takes about as long as copying this many values.


def resolve(
    documents: Sequence[Document], *, env: Mapping[str, str] | None = None, without: Collection[KeyPath] = ()
) -> Object:
    """One object from all documents, of which the later wins. The error lists every mistake.

    The paths in `without` are left out, and resolved only as far as other values refer to them.
    """
    if not documents:
        return Object({}, {}, _NOWHERE)
    root = Merged([document.root for document in documents], ())
    resolver = _Resolver(root, os.environ if env is None else env, without)
    try:
        result = resolver.finish(root, root.origin)
    except RecursionError:
        raise limits.too_deep(resolver.latest) from None
    if resolver.errors:
        raise ProjectError(resolver.errors.values())
    assert isinstance(result, Object)
    return result


class _Step(NamedTuple):
    """What one definition does to a field: it sets `after`, or puts pieces around the value so far."""

    after: list[_Piece]
    before: Sequence[_Piece] = ()
    extends: Substitution | Append | None = None


class _Resolver:
    def __init__(self, root: Merged, env: Mapping[str, str], without: Collection[KeyPath]) -> None:
        self.root = root
        self.env = env
        self.without = set(without)
        self.errors: dict[Origin, Diagnostic] = {}
        self.latest = root.origin
        self._chain = 0
        self._nesting = 0
        self._work = 0
        self._extents: dict[Value, tuple[int, int]] = {}

    def finish(self, shape: Shape, origin: Origin) -> Value:
        if not isinstance(shape, Merged):
            return shape
        if shape.result:
            return shape.result
        if shape.finishing:
            return self._fail("a substitution puts this value inside itself", origin)
        self._nesting += 1
        if self._nesting > limits.NESTING + limits.SUBSTITUTION_CHAIN:
            raise limits.too_deep(origin)
        shape.finishing = True
        result = Object({}, {}, shape.origin)
        for key, field in shape.fields.items():
            if field.path not in self.without and (found := self._value(field)) is not None:
                result.fields[key] = self.finish(found, field.key_origin)
                result.key_origins[key] = field.key_origin
        self._nesting -= 1
        self._measure(result, result.fields.values(), sum(map(len, result.fields)))
        shape.result = result
        return result

    def _value(self, field: Definitions) -> Shape | None:
        definitions = field.definitions
        outer = field.reading
        count = len(definitions) if outer is None else outer
        if count and isinstance(latest := definitions[count - 1], Scalar):
            return latest
        if count == 1 and count not in field.values and isinstance(block := definitions[0], Block):
            field.values[count] = Merged([block], field.path)  # Most blocks are written once.
        if count not in field.values:
            pieces = self._fold(self._steps(field, count), field)
            field.values[count] = self._join(pieces, field.path, field.key_origin)
            field.reading = outer
        return field.values[count]

    def _steps(self, field: Definitions, count: int) -> list[_Step]:
        """The definitions that matter, newest first. Those that a later one hides are never looked at."""
        steps: list[_Step] = []
        for index in reversed(range(count)):
            node = field.definitions[index]
            field.reading = index
            if isinstance(node, Items | Append) and steps and not steps[-1].extends:
                break
            step = self._step(node, field)
            if step.extends or step.after:
                steps.append(step)
                if not step.extends and not _is_object(step.after):
                    break
        return steps

    def _step(self, node: Node | Definitions, field: Definitions) -> _Step:
        if isinstance(node, Block):
            return _Step([node])
        if isinstance(node, Definitions):
            inherited = self._value(node)
            return _Step([] if inherited is None else [inherited])
        if isinstance(node, Append):
            return _Step(self._pieces([node.items], field), extends=node)
        parts = node.parts if isinstance(node, Concatenation) else [node]
        own = [
            (index, part)
            for index, part in enumerate(parts)
            if isinstance(part, Substitution) and part.candidates[0] == field.path
        ]
        if len(own) == 1:  # `a = ${a} [x]` adds to one growing value, so that a long chain of them stays linear.
            index, substitution = own[0]
            return _Step(self._pieces(parts[index + 1 :], field), self._pieces(parts[:index], field), substitution)
        return _Step(self._pieces(parts, field))

    def _fold(self, steps: list[_Step], field: Definitions) -> list[_Piece]:
        if len(steps) == 1 and not steps[0].extends:
            return steps[0].after
        field.reading = 0
        pieces: deque[_Piece] = deque()
        for after, before, extends in reversed(steps):
            if not extends and not _is_object(pieces):
                pieces = deque([_FAILED] if pieces and pieces[0] is _FAILED else [])
            elif not pieces and isinstance(extends, Substitution):
                pieces.extend(self._pieces([extends], field))
            pieces.extendleft(reversed(before))
            pieces.extend(after)
        return list(pieces)

    def _pieces(self, nodes: Iterable[Node], field: Definitions | None) -> list[_Piece]:
        pieces: list[_Piece] = []
        for node in nodes:
            if isinstance(node, Scalar | Block):
                pieces.append(node)
            elif isinstance(node, Items):
                pieces.append(self._array(node, field))
            elif isinstance(node, Concatenation):
                pieces += self._pieces(node.parts, field)
            elif isinstance(node, Substitution) and (found := self._substitute(node, field)) is not None:
                pieces.append(found)
        return pieces

    def _array(self, node: Items, field: Definitions | None) -> Array:
        array = Array([], node.origin)
        for item in node.nodes:
            if (shape := self._join(self._pieces([item], field), None, item.origin)) is not None:
                array.items.append(self.finish(shape, item.origin))
        self._measure(array, array.items)
        return array

    def _substitute(self, substitution: Substitution, field: Definitions | None) -> Shape | None:
        self.latest = substitution.origin
        self._chain += 1
        if self._chain > limits.SUBSTITUTION_CHAIN:
            message = f"more than {limits.SUBSTITUTION_CHAIN} substitutions each wait for the next"
            raise ProjectError(message, substitution.origin)
        for path in substitution.candidates:
            found, length, holder = self._look_up(path, field)
            if found is not None:
                break
        self._chain -= 1
        if found is not None:
            return found
        name = ".".join(substitution.path)
        if name in self.env:
            return Scalar.of_variable(name, self.env[name], substitution.origin)
        if not substitution.optional and (text := system_property(name)) is not None:
            return Scalar.of_variable(name, text, substitution.origin)
        return None if substitution.optional else self._unresolved(substitution, length, holder)

    def _look_up(self, path: KeyPath, field: Definitions | None) -> tuple[Shape | None, int, Shape | Definitions]:
        """The value at a path, or else how many of its keys were found and what the search ended at."""
        shape: Shape = self.root
        start = 0
        if field and field.path and path[: len(field.path)] == field.path:
            start = len(field.path) - 1
        else:
            field = None
        for length in range(start, len(path)):
            if not field or length > start:
                field = shape.fields.get(path[length]) if isinstance(shape, Merged) else None
            if not field:
                known_broken = shape is _FAILED or (isinstance(shape, Merged) and shape.incomplete)
                return _FAILED if known_broken else None, length, shape
            if (found := self._value(field)) is None:
                return None, length, field
            shape = found
        return shape, len(path), shape

    def _unresolved(self, substitution: Substitution, length: int, holder: Shape | Definitions) -> Scalar:
        path = substitution.path
        hint = None
        if isinstance(holder, Definitions) and holder.reading is not None:
            message = f"{substitution} depends on itself"
            return self._fail(message, substitution.origin, f"give '{spell(path)}' a value of its own before this")
        if isinstance(holder, Definitions):
            hint = f"'{spell(path[: length + 1])}' is set only by an optional substitution, which found nothing"
        elif not isinstance(holder, Merged):
            hint = f"'{spell(path[:length])}' is {_kind(holder)}, so it has no keys"
        elif len(self.errors) < _HINTED_ERRORS:
            names = [*holder.fields, *(self.env if len(path) == 1 else ())]
            hint = suggest(path[length], names) or (
                suggest(path[length], names, listing=f"'{spell(path[:length])}' has") if length else None
            )
        hint = hint or f"define it, set it as an environment variable, or make it optional: ${{?{spell(path)}}}"
        return self._fail(f"{substitution} is not defined", substitution.origin, hint)

    def _join(self, pieces: list[_Piece], path: KeyPath | None, origin: Origin) -> Shape | None:
        if len(pieces) == 1 and not isinstance(pieces[0], Block):
            return pieces[0]
        solid = [piece for piece in pieces if not isinstance(piece, Space) and piece is not _FAILED]
        layers = [piece for piece in solid if isinstance(piece, Block | Merged)]
        if layers and len(layers) == len(solid):
            merged = self._merge(layers, path, origin)
            merged.incomplete |= _FAILED in pieces
            return merged
        if _FAILED in pieces:
            return _FAILED
        strings = [piece for piece in pieces if isinstance(piece, Scalar)]
        if len(strings) < len(pieces):
            return self._join_lists(solid, path, origin)
        if not strings:
            return None
        self._spend(sum(len(string.text) for string in strings) // limits.CHARACTERS_PER_VALUE, origin)
        # A part that was substituted from elsewhere does not say where this value is.
        here = (s.origin for s in strings if s.origin.source is origin.source and s.origin.offset >= origin.offset)
        return Scalar.joined(strings, min(here, key=lambda place: place.offset, default=origin))

    def _merge(self, layers: Sequence[Block | Merged], path: KeyPath | None, origin: Origin) -> Merged:
        merged = Merged(layers, path)
        if inherited := sum(len(layer.fields) for layer in layers if isinstance(layer, Merged)):
            written = sum(len(layer.fields) for layer in layers if isinstance(layer, Block))
            self._spend(inherited + _MERGE_COST * max(len(merged.written) - written, 0), origin)
        return merged

    def _join_lists(self, pieces: list[_Piece], path: KeyPath | None, origin: Origin) -> Shape:
        array = Array([], origin)
        has_list = any(isinstance(piece, Array) for piece in pieces)
        for piece in self._with_objects_merged(pieces, path, origin):
            items = self._as_items(piece) if has_list else None
            if items is None:
                kinds = list(dict.fromkeys(map(_kind, pieces)))
                hint = "a comma or line break may be missing; += adds only to a list"
                return self._fail(f"cannot join {kinds[0]} with {kinds[1]}", origin, hint)
            self._spend(len(items), origin)
            array.items += items
        self._measure(array, array.items)
        return array

    def _with_objects_merged(self, pieces: list[_Piece], path: KeyPath | None, origin: Origin) -> Iterator[Shape]:
        layers: list[Block | Merged] = []
        for piece in [*pieces, None]:
            if isinstance(piece, Block | Merged):
                layers.append(piece)
                continue
            if layers:
                yield self._merge(layers, path, origin)
                layers = []
            if piece:
                yield piece

    def _as_items(self, shape: Shape) -> list[Value] | None:
        """Next to a list, an object with the keys 0, 1, ... is a list too, as `.properties` files need."""
        value = self.finish(shape, shape.origin)
        if isinstance(value, Object):
            keys = sorted((key for key in value.fields if key.isdecimal() and len(key) < 10), key=int)
            return [value.fields[key] for key in keys] or None
        return value.items if isinstance(value, Array) else None

    def _measure(self, container: Array | Object, children: Iterable[Value], characters: int = 0) -> None:
        """Values are shared, so a small file can describe more than any later stage could walk."""
        size = 1
        depth = 0
        for child in children:
            if isinstance(child, Scalar):
                size += 1
                characters += len(child.text)
            else:
                child_size, child_depth = self._extents[child]
                size += child_size
                depth = max(depth, child_depth)
        size += characters // limits.CHARACTERS_PER_VALUE
        if size > limits.VALUES:
            raise limits.too_large(container.origin)
        if depth > limits.NESTING:
            raise limits.too_deep(container.origin)
        self._extents[container] = size, depth + 1

    def _spend(self, work: int, origin: Origin) -> None:
        self._work += work
        if self._work > limits.VALUES:
            raise limits.too_large(origin)

    def _fail(self, message: str, origin: Origin, hint: str | None = None) -> Scalar:
        self.errors.setdefault(origin, Diagnostic(message, origin, hint))
        return _FAILED


def _is_object(pieces: Iterable[_Piece]) -> bool:
    for piece in pieces:
        if not isinstance(piece, Space) and piece is not _FAILED:
            return isinstance(piece, Block | Merged)
    return False


def _kind(piece: _Piece) -> str:
    if isinstance(piece, Array):
        return "a list"
    return "a single value" if isinstance(piece, Scalar) else "an object"
