"""The value of an argument that decides the translation, such as a pattern or a number of digits."""

from __future__ import annotations

import re
from typing import Any

from millpond.sql.spark.translation.values import (
    COLUMN_MARK,
    TABLE_MARK,
    UNTRANSLATED,
    Mistake,
    Unsupported,
    Value,
    finish,
    is_volatile,
)


def is_constant(value: Value) -> bool:
    marks = (COLUMN_MARK, TABLE_MARK, UNTRANSLATED, "_mp_")
    varies = is_volatile(value.sql) or any(mark in value.sql for mark in marks) or re.search(r"\b_v\d", value.sql)
    return value.literal is not None or not varies


def constant(value: Value, what: str) -> Any:
    if value.literal is not None:
        return value.literal
    if not is_constant(value):
        raise Unsupported(f"{what} as anything but a constant")
    import duckdb

    try:
        with duckdb.connect() as connection:
            return connection.execute(f"SELECT {finish(value.sql)}").fetchall()[0][0]
    except duckdb.Error as error:
        raise Mistake(f"{what} cannot be worked out: {str(error).splitlines()[0]}") from None
