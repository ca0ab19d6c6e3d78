"""Finds the types of columns of text from all of their values."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.sql.trees import Node, call
from millpond.stores.files.formats.conversion import is_filled, matches, parse, plain_number, style_at
from millpond.stores.files.formats.format_inference import ValueFormats

_Guesses = tuple[tuple[t.DataType, str], ...]
"""Types, each with a pattern that the text has to match as well."""
_Counts = Iterator[tuple[str, Sequence[int]]]
"""For each column, the number of its values, and then the number that fit each guess."""

_MOST_SIDE_BY_SIDE = 32
"""The time that DuckDB takes to plan a query grows with the square of its size."""
_NUMBER = r"^-?(0|[1-9]\d*)"  # A leading zero marks a code, not a number.
_GUESSES: _Guesses = (
    (t.INT, _NUMBER + r"\z"),
    (t.BIGINT, _NUMBER + r"\z"),
    (t.DecimalType(38, 0), _NUMBER + r"\z"),
    (t.DOUBLE, _NUMBER + r"(\.\d+)?([eE][+-]?\d+)?\z"),
    (t.BOOLEAN, r"^(true|false|True|False|TRUE|FALSE)\z"),
    (t.DATE, ""),
    (t.TIMESTAMP, ""),
)


def infer(engine: Engine, texts: Iterable[tuple[Frame, ValueFormats]], names: Sequence[str]) -> t.Schema:
    """For each column of text, the first type that holds every one of its values; `VOID` if it has none."""
    fitting = dict.fromkeys(names, _GUESSES)
    filled = set()
    for text, formats in texts:
        # Most guesses fail on the first rows, and then cost nothing on the rest.
        first = engine.derive(trees.select(text).limit(1000, copy=False), text)
        for frame in (first, text):
            undecided = {name: guesses for name, guesses in fitting.items() if guesses}
            counted = _side_by_side if len(undecided) <= _MOST_SIDE_BY_SIDE else _end_to_end
            for name, (total, *fits) in counted(engine, frame, undecided, formats) if undecided else ():
                if total:
                    filled.add(name)
                fitting[name] = tuple(guess for guess, fit in zip(fitting[name], fits, strict=True) if fit == total)
    types = {name: fitting[name][0][0] if fitting[name] else t.STRING for name in filled}
    return t.Schema(tuple(t.Field(name, types.get(name, t.VOID)) for name in names))


def _side_by_side(engine: Engine, text: Frame, guessed: Mapping[str, _Guesses], formats: ValueFormats) -> _Counts:
    """Tests each column by itself, in one pass."""
    counts = {name: _counts(trees.column(name), guesses, formats, name) for name, guesses in guessed.items()}
    [row] = engine.rows(engine.select(text, *chain.from_iterable(counts.values())))
    answers = iter(row)
    for name, own in counts.items():
        yield name, list(islice(answers, len(own)))


def _end_to_end(engine: Engine, text: Frame, guessed: Mapping[str, _Guesses], formats: ValueFormats) -> _Counts:
    """Tests the columns that are alike as one. That costs more for each row, but the query stays small."""
    alike = defaultdict(list)
    for name, guesses in guessed.items():
        alike[guesses, style_at(formats, name)].append(name)
    for (guesses, _), names in alike.items():
        cells = engine.select(text, call("posexplode", call("array", *map(trees.column, names))))
        position, value = map(trees.column, cells.schema.names)
        query = trees.select(cells, position, *_counts(value, guesses, formats, names[0])).group_by(position.copy())
        for index, *answers in engine.rows(engine.derive(query, cells)):
            yield names[index], answers


def _counts(value: Node, guesses: _Guesses, formats: ValueFormats, name: str) -> list[Node]:
    counts = [call("count", trees.when(is_filled(value), value.copy()))]
    for type_, shape in guesses:
        parsed = parse(value, type_, formats, name)
        text = plain_number(value, style_at(formats, name))
        counts.append(call("count", trees.when(matches(text, shape), parsed) if shape else parsed))
    return counts
