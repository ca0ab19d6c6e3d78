"""Types and interval literals."""

from __future__ import annotations

import re
from decimal import Decimal

from millpond.diagnostics import suggest
from millpond.sql.flink import types as f
from millpond.sql.flink.syntax.nodes import Constant
from millpond.sql.flink.syntax.tokens import Cursor, Place, doc_of

_KINDS = {
    **{kind: kind for kind in (*f.NUMBERS, *f.DATETIMES, "BOOLEAN", "STRING", "BYTES", "TIME", "JSONB", "VECTOR")},
    **{kind: kind for kind in ("ARRAY", "MAP", "MULTISET", "ROW")},
    **dict.fromkeys(("VARCHAR", "CHAR", "CHARACTER", "TEXT"), "STRING"),
    **dict.fromkeys(("BINARY", "VARBINARY"), "BYTES"),
    **dict.fromkeys(("DEC", "NUMERIC"), "DECIMAL"),
    "INTEGER": "INT",
    "REAL": "FLOAT",
}
_LONGEST = 2**31 - 1
MILLISECONDS = {"WEEK": 604_800_000, "DAY": 86_400_000, "HOUR": 3_600_000, "MINUTE": 60_000, "SECOND": 1000}
MONTHS = {"YEAR": 12, "QUARTER": 3, "MONTH": 1}


def data_type(cursor: Cursor) -> f.Type:
    type_ = _with_nulls(cursor, _bare_type(cursor))
    while kind := cursor.one_of("ARRAY", "MULTISET"):
        type_ = _with_nulls(cursor, f.Type(kind, items=(type_,)))
    return type_


def _with_nulls(cursor: Cursor, type_: f.Type) -> f.Type:
    if cursor.accept("CHARACTER", "SET"):
        cursor.take()
    if cursor.accept("NOT", "NULL"):
        return type_.or_null(False)
    if cursor.peek(1).key != "ON":
        cursor.accept("NULL")
    return type_


def _bare_type(cursor: Cursor) -> f.Type:
    token = cursor.peek()
    if token.kind != "word":
        raise cursor.unexpected("a type")
    if not (kind := _KINDS.get(cursor.take().key)):
        raise token.at.error(f"the type {token.text} is not supported", suggest(token.key, _KINDS, listing="types"))
    if kind == "ROW":
        brackets = "()" if cursor.sees("(") else "<>"
        if not (fields := cursor.enclosed(lambda: _field(cursor), *brackets)):
            raise token.at.error("a ROW needs a field")
        return f.row(fields)
    if kind in ("ARRAY", "MULTISET", "MAP"):
        items = cursor.enclosed(lambda: data_type(cursor), "<", ">")
        if len(items) != 1 + (kind == "MAP"):
            raise token.at.error(f"{kind} takes {'a key type and a value type' if kind == 'MAP' else 'one type'}")
        return f.Type(kind, items=tuple(items))
    varying = cursor.one_of("PRECISION", "VARYING")
    sizes = cursor.enclosed(cursor.whole_number) if cursor.sees("(") else []
    if cursor.accept("WITH", "LOCAL", "TIME", "ZONE"):
        kind = "TIMESTAMP_LTZ"
    cursor.accept("WITHOUT", "TIME", "ZONE")
    return _sized(kind, sizes, token.key in ("CHAR", "CHARACTER") and not varying, token.at)


def _sized(kind: str, sizes: list[int], padded: bool, at: Place) -> f.Type:
    if kind == "DECIMAL":
        precision, scale = (*sizes, 0)[:2] if sizes else (10, 0)
        if not (1 <= precision <= f.MAX_DIGITS and scale <= precision):
            raise at.error(f"a DECIMAL has 1 to {f.MAX_DIGITS} digits, and no more than those in its fraction")
        return f.decimal(precision, scale)
    if kind in f.TIMESTAMPS:
        return f.Type(kind, precision=min(sizes[0], 9) if sizes else 6)
    length = (sizes[0] if sizes else int(padded)) % _LONGEST if kind == "STRING" else 0
    return f.Type(kind, precision=length, scale=length * padded)


def _field(cursor: Cursor) -> f.FlinkColumn:
    doc = doc_of(cursor.peek())
    name = cursor.name()
    type_ = data_type(cursor)
    return f.FlinkColumn(name, type_, cursor.string() if cursor.peek().kind == "string" else doc)


def time_unit(cursor: Cursor) -> str:
    if cursor.peek().kind != "word":
        raise cursor.unexpected("a unit such as DAY")
    return cursor.take().key.removeprefix("SQL_TSI_").removesuffix("S")


def interval(cursor: Cursor, at: Place, amount: str) -> Constant:
    """The units that follow an interval's amount."""
    span: list[str] = []
    while not span or (len(span) == 1 and cursor.accept("TO")):
        span.append(time_unit(cursor))
        if cursor.sees("("):
            cursor.enclosed(cursor.whole_number)
    sizes = MONTHS if span[0] in MONTHS else MILLISECONDS
    units = [size for unit, size in sizes.items() if unit in span or unit not in ("WEEK", "QUARTER")]
    if unknown := [unit for unit in span if unit not in sizes]:
        raise at.error(f"an interval cannot be counted in {unknown[0]}", "use YEAR to SECOND, as in '0.5' SECOND")
    units = [size for size in units if sizes[span[0]] >= size >= sizes[span[-1]]]
    shape = r"([+-]?)" + "[- :]".join([r"(\d{1,12})"] * len(units)) + (r"(\.\d+)?" if span[-1] == "SECOND" else "()")
    if not (match := re.fullmatch(shape, amount.strip())):
        raise at.error(f"'{amount}' is not an interval of {' TO '.join(span)}")
    sign, *numbers, fraction = match.groups()
    total = sum(int(number) * size for number, size in zip(numbers, units, strict=True))
    total += int(Decimal(fraction or 0) * 1000)
    return Constant(at, "INTERVAL_MONTHS" if sizes is MONTHS else "INTERVAL", str(-total if sign == "-" else total))
