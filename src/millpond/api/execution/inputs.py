"""Callers' values as the types of columns and parameters. None is rounded or cut."""

from __future__ import annotations

import math
import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time
from decimal import Context, Decimal, Inexact
from typing import Any

from millpond.api.execution.values import json_text, widened
from millpond.api.schema.service import RequestError
from millpond.sql.flink.types import INTEGERS, FlinkColumn, Type

Claims = Mapping[str, Any]
_BITS = dict(zip(INTEGERS, (7, 15, 31, 63), strict=True))
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


def accept(value: Any, type_: Type, name: str) -> Any:
    if value is None:
        if not type_.nullable:
            raise RequestError(f"'{name}' needs a value")
        return None
    try:
        if type_.kind == "ROW" and isinstance(value, dict):
            return accept_row(value, type_.fields)
        if type_.kind == "MAP" and isinstance(value, dict):
            return [(accept(k, type_.items[0], name), accept(v, type_.items[1], name)) for k, v in value.items()]
        if type_.kind in ("ARRAY", "VECTOR", "MULTISET") and isinstance(value, list):
            items = [accept(item, type_.items[0] if type_.items else Type("DOUBLE"), name) for item in value]
            return items if type_.kind != "MULTISET" else [(item, items.count(item)) for item in dict.fromkeys(items)]
        return _SCALARS[type_.kind](value, type_)
    except (ValueError, TypeError, KeyError, ArithmeticError):
        raise RequestError(f"'{name}' is {type_}, which cannot hold {ascii(str(value))[:80]}") from None


def accept_row(given: Mapping[str, Any], columns: Iterable[FlinkColumn]) -> dict[str, Any]:
    folded = {name.lower(): value for name, value in given.items()}
    return {name: accept(given.get(name, folded.get(name.lower())), type_, name) for name, type_, _ in columns}


def claim(claims: Claims, path: str, type_: Type) -> Any:
    """A claim whose own name has dots, such as a URL, comes before a nested one."""
    value: Any = claims
    for key in [path] if path in claims else path.split("."):
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None and not type_.nullable:
        raise RequestError(f"this needs a token with the claim '{path}'")
    return accept(value, type_, path)


def _number(value: Any) -> Decimal:
    if isinstance(value, bool) or (isinstance(value, str) and not _NUMBER.fullmatch(value)):
        raise TypeError
    return Decimal(repr(value) if isinstance(value, float) else value)


def _integer(value: Any, type_: Type) -> int:
    number = _number(value)
    bound = 2 ** _BITS[type_.kind]
    if not -bound <= number < bound or number != int(number):
        raise ValueError
    return int(number)


def _decimal(value: Any, type_: Type) -> Decimal:
    exact = Context(prec=type_.precision, traps=[Inexact])
    if not (number := _number(value).quantize(Decimal(1).scaleb(-type_.scale), context=exact)).is_finite():
        raise ValueError
    return number


def _float(value: Any, type_: Type) -> float:
    number = float(_number(value))
    if not math.isfinite(number := widened(number) if type_.kind == "FLOAT" else number):
        raise ValueError
    return number


def _text(value: Any, type_: Type) -> str:
    if type(value) not in (str, int):
        raise TypeError
    return str(value).encode().decode()  # JSON can carry half of a surrogate pair, which UTF-8 cannot.


def _boolean(value: Any, type_: Type) -> bool:
    if not isinstance(value, bool):
        raise TypeError
    return value


def _timestamp(value: Any, type_: Type) -> datetime:
    given = datetime.fromisoformat(value)
    instant = given.astimezone(UTC) if given.tzinfo else given.replace(tzinfo=UTC)
    return instant if type_.kind == "TIMESTAMP_LTZ" else instant.replace(tzinfo=None)


def _time(value: Any, type_: Type) -> str:
    if (given := time.fromisoformat(value)).tzinfo or given.microsecond:
        raise ValueError
    return given.isoformat()


_SCALARS: dict[str, Callable[[Any, Type], Any]] = {
    **dict.fromkeys(INTEGERS, _integer),
    **dict.fromkeys(("FLOAT", "DOUBLE"), _float),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMP_LTZ"), _timestamp),
    "DECIMAL": _decimal,
    "STRING": _text,
    "BOOLEAN": _boolean,
    "DATE": lambda value, _: date.fromisoformat(value),
    "TIME": _time,
    "JSONB": lambda value, type_: _text(json_text(value), type_),
    "BYTES": lambda value, _: b64decode(value, validate=True),
}
