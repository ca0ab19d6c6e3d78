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
)


def is_constant(value: Value) -> bool:
    """Whether DuckDB can work out the value without a row."""
    if value.literal is not None:
        return True
    if value.is_volatile:
        return False
    marks = (COLUMN_MARK, TABLE_MARK, UNTRANSLATED, "_mp_")
    return not any(mark in value.sql for mark in marks) and not re.search(r"\b_v\d", value.sql)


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
