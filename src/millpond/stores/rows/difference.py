"""The rows of one frame that another has too, or lacks."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from sqlglot import exp

from millpond.engines import Engine, Frame, trees

_COPY = "_mp_copy"


def minus(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str] | None = None) -> Frame:
    """Each of `others` cancels one row that equals it in these columns, or in all. Unlike EXCEPT, it takes maps."""
    rest = _minus(engine, rows, others, columns)
    rest.with_files = partial(_minus_with_files, engine, rows, others, columns)
    return rest


def _minus_with_files(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str] | None) -> Frame | None:
    """Where whole rows of files are compared, as with the beginning of a file that has grown, the file counts too."""
    if not (described := engine.with_files(rows)):
        return None
    if columns is None and (described_others := engine.with_files(others)):
        return _minus(engine, described, described_others, None)
    return _minus(engine, described, others, columns or rows.schema.names)


def _minus(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str] | None) -> Frame:
    names = rows.schema.names
    if columns is None and "map<" not in str(rows.schema):
        left, right = (trees.select(frame, *map(trees.column, names)) for frame in (rows, others))
        return engine.derive(exp.Except(this=left, expression=right, distinct=False), rows, others)
    compared = columns or names
    return unmatched(
        engine, _numbered(engine, rows, compared), _numbered(engine, others, compared), [*compared, _COPY], names
    )


def matched(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str]) -> Frame:
    """The rows that equal one of `others` in these columns."""
    return _joined(engine, rows, "LEFT SEMI", others, columns)


def unmatched(engine: Engine, rows: Frame, others: Frame, columns: Sequence[str], kept: Sequence[str] = ()) -> Frame:
    """The rows that equal none of `others` in these columns."""
    return _joined(engine, rows, "LEFT ANTI", others, columns, kept)


def _joined(
    engine: Engine, rows: Frame, kind: str, others: Frame, columns: Sequence[str], kept: Sequence[str] = ()
) -> Frame:
    same = map(trees.same, _comparable(rows, columns, "rows"), _comparable(others, columns, "others"))
    query = trees.select(rows, *(trees.column(name, "rows") for name in kept), alias="rows")
    return engine.derive(trees.join(query, kind, others, "others", trees.all_of(same)), rows, others)


def _numbered(engine: Engine, frame: Frame, columns: Sequence[str]) -> Frame:
    values = _comparable(frame, columns)
    order = exp.Order(expressions=[exp.Ordered(this=values[0].copy(), nulls_first=True)])
    number = exp.Window(this=trees.call("row_number"), partition_by=values, order=order)
    return engine.select(frame, *map(trees.column, frame.schema.names), trees.named(number, _COPY))


def _comparable(frame: Frame, columns: Sequence[str], table: str | None = None) -> list[trees.Node]:
    fields = filter(None, map(frame.schema.find, columns))
    return [trees.comparable(trees.column(name, table), type_) for name, type_ in fields]
