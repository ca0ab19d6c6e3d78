"""Values on their way from and to a database. One that would change is an error that names it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from millpond.diagnostics import DataError
from millpond.diagnostics.wording import shortened
from millpond.engines.arrow import arrow_type
from millpond.model import DataObject
from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import DatabaseColumn, Dialect

_FAILURES = (pa.ArrowInvalid, pa.ArrowNotImplementedError, pa.ArrowTypeError, OverflowError)
_SHOWN = 60
_DAYS = range(-719_162, 2_932_897)
"""The years 1 to 9999, from 1970."""
_MICROS_A_DAY = 86_400 * 10**6


def loose_array(values: Sequence[Any]) -> pa.Array:
    """Values of several types, as SQLite allows in one column, become text."""
    try:
        return pa.array(values)
    except _FAILURES:
        return pa.array([None if value is None else str(value) for value in values], pa.string())


def in_microseconds(values: pa.Array, column: DatabaseColumn) -> pa.Array:
    """Cuts off the further digits of timestamps that have come as text."""
    if column.type not in t.DATETIMES or values.type != pa.string():
        return values
    return pc.replace_substring_regex(values, r"(\.\d{6})\d+", r"\1")


def from_database(values: pa.Array, column: DatabaseColumn, store: DataObject) -> pa.Array:
    target = arrow_type(column.type)
    try:
        return _read(values, target)
    except _FAILURES:
        value = _first_failure(values, lambda part: _read(part, target))
        message = f"column '{column.name}' of '{store.id}' holds {value}, which cannot be read as {column.type}"
        wider = _type_that_fits(values, column)
        hint = f'read it as another type, with jdbcOptions.customSchema = "{column.name} {wider}"'
        if wider == t.BIGINT and column.type in t.DATETIMES:
            hint += ", and convert it in a transformer, such as with timestamp_seconds"
        elif column.type in t.DATETIMES and re.search(r":\d\d\.\d{7}", value):
            message += ", as that ends at microseconds"
            hint += "; or cut off the further digits, with jdbcOptions.truncateToMicroseconds = true"
        raise DataError(message, store.origin, hint) from None


def _type_that_fits(values: pa.Array, column: DatabaseColumn) -> t.DataType:
    """The type nearest to the column's that holds all of these values. Text holds any."""
    candidates: list[t.DataType] = []
    if isinstance(column.type, t.DecimalType):
        candidates = [t.DecimalType(38, scale) for scale in (*range(column.type.scale, 38), *range(column.type.scale))]
    elif column.type in t.DATETIMES and pa.types.is_integer(values.type):
        candidates = [t.BIGINT]
    for candidate in candidates:
        with suppress(*_FAILURES):
            _read(values, arrow_type(candidate))
            return candidate
    return t.STRING


def _read(values: pa.Array, target: pa.DataType) -> pa.Array:
    is_time = pa.types.is_temporal(target)
    if pa.types.is_list(values.type) and pa.types.is_list(target):
        elements = _read(values.values, target.value_type)
        return pa.ListArray.from_arrays(values.offsets, elements, mask=values.is_null())
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    is_number = pa.types.is_integer(values.type) or pa.types.is_floating(values.type)
    if (is_number or pa.types.is_decimal(values.type)) and (is_time or target == pa.bool_()):
        values = values.cast(pa.string())  # Or 2 would pass for true, and any number for a time.
    elif (is_number and pa.types.is_decimal(target)) or (values.type == pa.binary() and target != pa.binary()):
        values = values.cast(pa.string())
    if is_time and values.type == pa.string():
        values = _as_arrow_spells(values, target)
    values = values.cast(target)
    if is_time:  # PostgreSQL's `infinity` arrives as a number far outside these.
        _require_usual_years(values)
    return values


def _require_usual_years(times: pa.Array) -> None:
    per_day = 1 if times.type == pa.date32() else _MICROS_A_DAY
    ends = pc.min_max(times.view(pa.int32() if per_day == 1 else pa.int64())).as_py().values()
    if any(end is not None and end // per_day not in _DAYS for end in ends):
        raise OverflowError


def _as_arrow_spells(texts: pa.Array, target: pa.DataType) -> pa.Array:
    if target == pa.date32():
        return pc.replace_substring_regex(texts, r"[ T]00:00(:00(\.0+)?)?Z?$", "")
    texts = pc.replace_substring_regex(texts, r"^(\d{4}-\d\d-\d\d)$", r"\1 00:00")
    texts = pc.replace_substring_regex(texts, r"(\.\d{6})0+(\D|$)", r"\1\2")
    if target.tz:
        return pc.replace_substring_regex(texts, r"([ T][\d:.]+)$", r"\1Z")
    return pc.replace_substring_regex(texts, r"(Z|\+00:?00)$", "")


def _first_failure(values: pa.Array, convert: Callable[[pa.Array], object]) -> str:
    while len(values) > 1:
        half = len(values) // 2
        try:
            convert(pa.concat_arrays([values[:half]]))
            values = values[half:]
        except _FAILURES:
            values = values[:half]
    try:
        return shown(values[0].as_py())
    except OverflowError:
        return "a time outside the years 1 to 9999"


def shown(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return "'" + shortened(text, _SHOWN).replace("\0", "\\u0000") + "'"


def for_database(values: pa.Array, column: DatabaseColumn, dialect: Dialect, store: DataObject) -> pa.Array:
    try:
        return _written(values, column, dialect)
    except _FAILURES:
        value = _first_failure(values, lambda part: _written(part, column, dialect))
        raise not_kept(value, column, dialect, store) from None


def not_kept(value: str, column: DatabaseColumn, dialect: Dialect, store: DataObject, becomes: str = "") -> DataError:
    """The error for a value that a column would change."""
    message = f"column '{column.name}' of '{store.id}' is {column.native}, in which {dialect.name} cannot keep {value}"
    if becomes:
        message += f": it would become {becomes}"
    return DataError(message, store.origin, "change the value in a transformer, or the column's type")


def _written(values: pa.Array, column: DatabaseColumn, dialect: Dialect) -> pa.Array:
    target = arrow_type(column.type) or values.type
    is_widened = pa.types.is_integer(values.type) and pa.types.is_decimal(target)
    values = (values.cast(pa.decimal128(38, 0)) if is_widened else values).cast(target)
    if pa.types.is_timestamp(target) or target == pa.date32():  # No read would take it back.
        _require_usual_years(values)
    if any(pc.any(changed).as_py() for changed in _changes(values, column, dialect)):
        raise pa.ArrowInvalid("a value would change")
    return values


def _changes(values: pa.Array, column: DatabaseColumn, dialect: Dialect) -> list[pa.Array]:
    """For each way in which the database alters values without saying so, which of these it would alter."""
    found = []
    if pa.types.is_list(values.type):
        values = values.flatten()
    if pa.types.is_timestamp(values.type) and column.tick > 1:
        micros = values.cast(pa.int64())
        found.append(pc.not_equal(pc.multiply(pc.divide(micros, column.tick), column.tick), micros))
    if pa.types.is_floating(values.type):
        found += [
            test(values) for kind, test in (("nan", pc.is_nan), ("infinity", pc.is_inf)) if kind in dialect.refuses
        ]
    if values.type in (pa.string(), pa.binary()) and "empty" in dialect.refuses:
        found.append(pc.equal(pc.binary_length(values), 0))
    if values.type == pa.string() and "nul" in dialect.refuses:
        found.append(pc.match_substring(values, "\0"))
    if values.type == pa.string() and column.length:
        found.append(pc.greater(pc.utf8_length(values), column.length))
    if values.type == pa.string() and column.encoding:
        texts = values.filter(pc.invert(pc.string_is_ascii(values))).to_pylist()
        kept = (text.encode(column.encoding, "ignore").decode(column.encoding) == text for text in texts)
        found.append(pa.array([not all(kept)]))
    return found
