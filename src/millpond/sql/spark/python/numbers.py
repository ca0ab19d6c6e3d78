"""Arithmetic that needs more than DuckDB's 38 digits, and numbers as formatted text."""

from __future__ import annotations

import re
from decimal import ROUND_HALF_EVEN, ROUND_HALF_UP, Context, Decimal

from millpond.sql.spark.translation.number_formats import NumberFormat, decimal_pattern, number_format

_WIDE = Context(prec=800, rounding=ROUND_HALF_UP)
_OPERATIONS = {"+": _WIDE.add, "-": _WIDE.subtract, "*": _WIDE.multiply, "/": Context(prec=160).divide}
_DIGITS = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def decimal(operator: str, left: str, right: str, scale: int) -> str:
    exact = _OPERATIONS[operator](Decimal(left), Decimal(right))
    return f"{_WIDE.quantize(exact, Decimal(1).scaleb(-scale)):f}"


def twos_complement(digits: str) -> bytes:
    number = int(digits)
    return number.to_bytes((number if number >= 0 else ~number).bit_length() // 8 + 1, signed=True)


def conv(text: str, source: int, target: int, ansi: bool) -> str | None:
    text = text.strip(" ")
    if not (2 <= source <= 36 and 2 <= abs(target) <= 36 and text):
        return None
    negative = text[0] == "-"
    digits = re.match(f"[{_DIGITS[:source]}]*", text[negative:].upper())
    number = int(digits[0].lstrip("0")[:80] or "0", source) if digits else 0
    if number >= 2**64 and ansi:
        raise ValueError(f"conv: '{text}' does not fit in 64 bits")
    number = min(number, 2**64 - 1)
    if negative and target > 0:
        number = 2**64 - 1 if number >= 2**63 else -number % 2**64
    if target < 0 and number >= 2**63:
        number = 2**64 - number
        negative = True
    written = ""
    while number or not written:
        number, digit = divmod(number, abs(target))
        written = _DIGITS[digit] + written
    return "-" * (negative and target < 0) + written


def format_number(text: str, pattern: str, is_float: bool) -> str:
    found = decimal_pattern(pattern)
    number = Decimal(text)
    if not number.is_finite():
        return "NaN" if number.is_nan() else "-" * number.is_signed() + "∞"
    step = Decimal(1).scaleb(-found.most_fraction)
    # Java rounds the shortest text of a double, and looks at its binary value only to break a tie.
    if is_float and _WIDE.remainder(number.copy_abs(), step) * 2 == step:
        number = Decimal(float(text))
    whole, _, fraction = f"{number.copy_abs().quantize(step, ROUND_HALF_EVEN, _WIDE):f}".partition(".")
    whole = whole.lstrip("0").zfill(found.least_whole)
    fraction = fraction.rstrip("0").ljust(found.least_fraction, "0")
    if found.group:
        whole = re.sub(rf"(?<=\d)(?=(?:\d{{{found.group}}})+$)", ",", whole)
    return "-" * number.is_signed() + whole + (fraction and f".{fraction}")


def to_char(text: str, format_: str) -> str:
    found = number_format(format_)
    negative = text.startswith("-")
    whole, _, fraction = text.lstrip("-").partition(".")
    whole = whole.lstrip("0")
    fraction = fraction.rstrip("0")
    room = found.precision - found.scale
    if len(whole) > room or len(fraction) > found.scale:
        whole = "#" * room
        fraction = "#" * found.scale
    digits = whole.rjust(room)
    groups = []
    for group in found.whole.split(","):
        own = digits[: len(group)]
        digits = digits[len(group) :]
        groups.append(own.replace(" ", "0") if group[:1] == "0" else own)
    body = "".join(group + ("," if group[-1:].isdigit() else " ") for group in groups)[:-1]
    body += found.point + fraction.ljust(found.scale, "0")
    before, after = _signs(found, negative)
    padding = body[: len(body) - len(body.lstrip(" "))]
    number = before + "$" + body if found.leading_dollar else padding + before + body[len(padding) :]
    return re.sub(r"\.$", " ", number.replace(" .", "0.")) + after


def _signs(format_: NumberFormat, negative: bool) -> tuple[str, str]:
    """What a format puts before and after the digits to show the sign."""
    plus = "+" if "S" in (format_.leading_sign, format_.trailing_sign) else " "
    sign = "-" if negative else plus
    before = sign if format_.leading_sign else ""
    if format_.trailing_sign != "PR":
        return before, sign if format_.trailing_sign else ""
    return (before or "<", ">") if negative else (before, "  ")
