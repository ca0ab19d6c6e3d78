"""Compares a result with its snapshot by value, and says which rows differ."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal
from itertools import islice
from typing import Any

from millpond.api.execution.values import Single, widened
from millpond.diagnostics.wording import printable, shortened
from millpond.testing.cases import Rows
from millpond.testing.snapshots import rounded, value_text

SHOWN_LINES = 30
_SHOWN_WIDTH = 200
_NOISE = 1e-13
"""Doubles that are added in another order differ by about this share."""
_DOUBLE_DIGITS = 15
_TRIED_ROWS = 50


def same(stored: Any, actual: Any) -> bool:
    if isinstance(actual, dict):
        is_alike = isinstance(stored, dict) and stored.keys() == actual.keys()
        return is_alike and all(same(stored[key], value) for key, value in actual.items())
    if isinstance(actual, list):
        return isinstance(stored, list) and len(stored) == len(actual) and begins_with(stored, actual)
    if _is_number(actual) and _is_number(stored):
        return _same_number(stored, actual)
    return type(stored) is type(actual) and stored == actual


def begins_with(stored: list[Any], actual: list[Any]) -> bool:
    """Whether the stored rows can be the first ones of `actual`."""
    if len(stored) > len(actual):
        return False
    if all(map(same, stored, actual)):
        return True
    if not isinstance(actual, Rows):
        return False
    return not _unmatched(stored, actual, actual.ranks)[0]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _same_number(stored: int | Decimal, actual: float | Decimal) -> bool:
    if stored == actual or isinstance(actual, int):
        return stored == actual
    if isinstance(actual, Decimal):  # DataSQRL records the nearest double.
        is_rounded = len(Decimal(stored).normalize().as_tuple().digits) >= _DOUBLE_DIGITS
        return is_rounded and stored == Decimal(repr(float(actual)))
    if isinstance(actual, Single) and stored == rounded(widened(actual)):
        return True
    is_recorded = stored in (rounded(actual), Decimal(value_text(actual)))
    return is_recorded or math.isclose(Decimal(stored), actual, rel_tol=_NOISE)


def _unmatched(
    stored: Sequence[Any], actual: Sequence[Any], ranks: Sequence[int] | None = None
) -> tuple[list[int], list[int]]:
    """The positions on each side of the rows that have no equal, of the same rank, on the other."""
    missing = list(range(len(stored)))
    extra = list(range(len(actual)))
    for with_numbers in (True, False):
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at in extra:
            waiting[ranks and ranks[at], _outline(actual[at], with_numbers)].append(at)
        tried = missing
        missing = []
        for index in tried:
            alike = waiting[ranks and ranks[index], _outline(stored[index], with_numbers)]
            found = next((at for at in islice(alike, _TRIED_ROWS) if same(stored[index], actual[at])), None)
            if found is None:
                missing.append(index)
            else:
                alike.remove(found)
        extra = sorted(at for alike in waiting.values() for at in alike)
    return missing, extra


def _outline(value: Any, with_numbers: bool) -> Hashable:
    """Equal for rows that are the same; with numbers, nearly always so."""
    if isinstance(value, dict):
        return frozenset((key, _outline(item, with_numbers)) for key, item in value.items())
    if isinstance(value, list):
        return frozenset(_outline(item, with_numbers) for item in value)
    if _is_number(value):
        return with_numbers and (Decimal(value_text(value)) if isinstance(value, float) else value)
    return str(value)


def differences(stored: Any, actual: Any) -> list[str]:
    """`-` is in the snapshot alone, `+` in the result alone, and `~` has changed."""
    lines = list(islice(_differences(stored, actual, ""), SHOWN_LINES + 1))
    return [*lines[:SHOWN_LINES], "..."] if len(lines) > SHOWN_LINES else lines


def _differences(stored: Any, actual: Any, path: str) -> Iterator[str]:
    if same(stored, actual):
        return
    if isinstance(stored, list) and isinstance(actual, list):
        yield from _row_differences(stored, actual, path)
    elif isinstance(stored, dict) and isinstance(actual, dict):
        for key in {**stored, **actual}:
            inner = "" if (path, key) == ("", "data") else f"{path}.{_shown(key)[1:-1]}".lstrip(".")
            if key in stored and key in actual:
                yield from _differences(stored[key], actual[key], inner)
            else:
                yield f"{'-' if key in stored else '+'} {inner or key}: {_shown(stored.get(key, actual.get(key)))}"
    else:
        yield f"~ {path or 'data'}: {_shown(stored)} -> {_shown(actual)}"


def _row_differences(stored: list[Any], actual: list[Any], path: str) -> Iterator[str]:
    missing, extra = _unmatched(stored, actual)
    if not missing and not extra:
        index = next(index for index, row in enumerate(stored) if not same(row, actual[index]))
        yield f"~ {path}: the same rows in another order; row {index + 1} is now {_shown(actual[index])}"
    for index in missing:
        row = stored[index]
        likeness = {at: _likeness(row, actual[at]) for at in extra[:_TRIED_ROWS]}
        at = max(likeness, key=likeness.__getitem__, default=None)
        if at is None or likeness[at] < 0.5:
            yield f"- {path} row {index + 1}: {_shown(row)}"
            continue
        extra.remove(at)
        kept = [f"{key} {_shown(row[key])}" for key in row if key in actual[at] and same(row[key], actual[at][key])]
        for line in _differences(row, actual[at], ""):
            yield f"~ {path} row {at + 1} ({kept[0]}): {line.removeprefix('~ ')}"
    yield from (f"+ {path} row {at + 1}: {_shown(actual[at])}" for at in extra)


def _likeness(stored: Any, actual: Any) -> float:
    if not (isinstance(stored, dict) and isinstance(actual, dict) and stored):
        return 0
    return sum(key in actual and same(value, actual[key]) for key, value in stored.items()) / len(stored)


def _shown(value: Any) -> str:
    return printable(shortened(value_text(value), _SHOWN_WIDTH))
