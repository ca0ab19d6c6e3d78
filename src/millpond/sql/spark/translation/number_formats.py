"""The formats of `to_number` and `to_char`, such as `$999,990.00MI`, and those of `format_number`."""

from __future__ import annotations

import re
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from millpond.sql.ddl import MAX_PRECISION
from millpond.sql.spark.translation.values import Mistake, Unsupported

_FORMAT = re.compile(r"(S|MI)?(\$)?((?:[09]+(?:,[09]+)*)?)(?:(\.)([09]*))?(\$)?(S|MI|PR)?")
_SIGNS = {"S": "[+-]?", "MI": "-?", None: ""}


class NumberFormat(NamedTuple):
    """A parsed format of `to_char` or `to_number`."""

    leading_sign: str | None
    leading_dollar: str
    whole: str
    point: str
    fraction: str
    trailing_sign: str | None

    @property
    def scale(self) -> int:
        return len(self.fraction)

    @property
    def precision(self) -> int:
        return len(self.whole.replace(",", "")) + self.scale

    @property
    def regex(self) -> str:
        """What `to_number` accepts. A group that starts with 0 needs all its digits."""
        whole = ""
        optional = True
        for group in self.whole.split(",") if self.whole else ():
            size = len(group)
            full = rf"(?:{whole},\d{{{size}}})" if whole else ""
            alone = rf"\d{{{size if group[0] == '0' else 0},{size}}}" if optional else ""
            whole = f"(?:{'|'.join(filter(None, (full, alone)))})"
            optional = optional and group[0] != "0"
        fraction = rf"(?:\.\d{{0,{self.scale}}})?" if self.point else ""
        body = rf"{_SIGNS[self.leading_sign]}{re.escape(self.leading_dollar)}{whole}{fraction}"
        return f"{body}|<{body}>" if self.trailing_sign == "PR" else body + _SIGNS[self.trailing_sign]


@lru_cache(maxsize=256)
def number_format(text: str) -> NumberFormat:
    match = _FORMAT.fullmatch(text.upper().replace("G", ",").replace("D", "."))
    if not match or match[6] or not (match[3] or match[5]) or (match[1] and match[1] == match[7]):
        raise Mistake(f"'{text}' is not a number format", "it has 0 or 9 for digits, and perhaps S, MI, $, G, D and PR")
    if match[1] and match[7]:
        raise Unsupported("a number format with two signs")
    found = NumberFormat(match[1], match[2] or "", match[3], match[4] or "", match[5] or "", match[7])
    if found.precision > MAX_PRECISION:
        raise Mistake(f"the format '{text}' has more than {MAX_PRECISION} digits")
    return found


class DecimalPattern(NamedTuple):
    """A parsed pattern of `format_number`."""

    least_whole: int
    group: int
    least_fraction: int
    most_fraction: int


@lru_cache(maxsize=256)
def decimal_pattern(text: str) -> DecimalPattern:
    """The plain part of Java's DecimalFormat."""
    match = re.fullmatch(r"([#,]*[0,]*(?<=[#0]))(?:\.(?=.)(0*)(#*))?", text or "#,##0")
    if not match:
        raise Unsupported(f"the number pattern '{text}'")
    whole = match[1]
    required = match[2] or ""
    optional = match[3] or ""
    group = len(whole.rpartition(",")[2]) if "," in whole else 0
    return DecimalPattern(whole.count("0") or int(not required), group, len(required), len(required + optional))


def java_double(number: float) -> str:
    """How Java prints a finite double."""
    if number == 0 or 1e-3 <= abs(number) < 1e7:
        return repr(number)
    mantissa, _, exponent = f"{Decimal(repr(number)).normalize():E}".partition("E")
    return f"{mantissa if '.' in mantissa else f'{mantissa}.0'}E{int(exponent)}"
