"""Shows the rows that a message is about."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from millpond.diagnostics.wording import shortened
from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t

_ROWS_SHOWN = 5
_COLUMNS_SHOWN = 12
_TEXT_SHOWN = 80


def as_text(value: trees.Node, type_: t.DataType) -> trees.Node:
    """The value as text, as Spark shows it."""
    return trees.call("hex", value) if type_ == t.BINARY else trees.cast(value, t.STRING)


def sample(engine: Engine, rows: Frame, names: Sequence[str] = ()) -> tuple[int, list[str]]:
    """The number of rows, and the first few in the order of these columns, or of all."""
    if not (count := engine.count(rows)):
        return 0, []
    fields = list(dict.fromkeys(filter(None, map(rows.schema.find, names or rows.schema.names))))[:_COLUMNS_SHOWN]
    order = [trees.comparable(trees.column(name), type_) for name, type_ in fields]
    first = engine.derive(trees.select(rows).order_by(*order, copy=False).limit(_ROWS_SHOWN, copy=False), rows)
    texts = (as_text(trees.column(name), type_) for name, type_ in fields)
    shown = engine.rows(engine.select(first, *(trees.named(text, f"c{index}") for index, text in enumerate(texts))))
    return count, [
        ", ".join(f"{f.name}={_brief(value)}" for f, value in zip(fields, row, strict=True)) for row in shown
    ]


def listing(count: int, lines: Sequence[str]) -> str:
    """What follows a message, a row on each line."""
    more = [f"and {count - len(lines):,} more"] if count > len(lines) else []
    return "".join(f"\n    {line}" for line in (*lines, *more))


def describe_keys(engine: Engine, keys: Frame, names: Sequence[str] = ()) -> str:
    """The first few, on one line. Empty if there are none."""
    count, lines = sample(engine, keys, names)
    return "; ".join(lines) + (f" and {count - len(lines):,} more" if count > len(lines) else "")


def _brief(value: Any) -> str:
    if value is None:
        return "null"
    text = shortened(value, _TEXT_SHOWN)
    return text if text and text.isprintable() and text == text.strip() and text != "null" else repr(text)
