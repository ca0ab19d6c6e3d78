"""Users' Python functions, in the one form that both engines call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import pyarrow as pa

from millpond.diagnostics import ProjectError
from millpond.engines.arrow import arrow_type
from millpond.sql.types import DataType


def over_batches(name: str, function: Callable[..., Any], returns: DataType) -> Callable[..., pa.Array]:
    """Arrow converts the values on both engines, so the function sees the same ones."""
    if (result := arrow_type(returns)) is None:
        raise ProjectError(f"the function {name} cannot return {returns}")

    # It is sent to executors as it stands, so it must not use anything of Millpond's.
    def batched(*columns: pa.Array) -> pa.Array:
        from decimal import Decimal

        try:
            rows = zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in columns), strict=True)
            values = [function(*row) for row in rows]
            if pa.types.is_integer(result):  # Arrow would cut a fraction off.
                for value in values:
                    if isinstance(value, float | Decimal) and value != int(value):
                        raise ValueError(f"{value} is not a whole number")
            return pa.array(values, result)
        except Exception as error:
            cause = " ".join(str(error).split())
            raise RuntimeError(f"the function {name} failed: {type(error).__name__}: {cause}") from error

    return batched
