"""Arithmetic that needs more than DuckDB's 38 digits."""

from decimal import ROUND_HALF_UP, Context, Decimal

_WIDE = Context(prec=160, rounding=ROUND_HALF_UP)
_OPERATIONS = {"+": _WIDE.add, "-": _WIDE.subtract, "*": _WIDE.multiply, "/": _WIDE.divide}


def decimal(operator: str, left: str, right: str, scale: int) -> str:
    exact = _OPERATIONS[operator](Decimal(left), Decimal(right))
    return f"{_WIDE.quantize(exact, Decimal(1).scaleb(-scale)):f}"
