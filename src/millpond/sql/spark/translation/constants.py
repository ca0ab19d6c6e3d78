"""The value of an argument that decides the translation, such as a pattern or a number of digits."""

from __future__ import annotations

from typing import Any

from millpond.sql.spark.translation.values import Mistake, Unsupported, Value, finish, python_functions_in


def is_constant(value: Value) -> bool:
    """Whether DuckDB can work out the value without a row."""
    return not value.is_varying and not value.is_volatile


def constant(value: Value, what: str) -> Any:
    if value.literal is not None:
        return value.literal
    if not is_constant(value):
        raise Unsupported(f"{what} as anything but a constant")
    import duckdb

    try:
        with duckdb.connect() as connection:
            if functions := python_functions_in(value.sql):
                from millpond.sql.spark.python import register

                register(connection, functions)
            return connection.execute(f"SELECT {finish(value.sql)}").fetchall()[0][0]
    except duckdb.Error as error:
        raise Mistake(f"{what} cannot be worked out: {str(error).splitlines()[0]}") from None
