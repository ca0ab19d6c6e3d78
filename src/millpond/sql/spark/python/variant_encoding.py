"""Spark's binary form of a variant, to and from Python values.

An object is a dict, an array a list, and the variant null is None. Dates, times and floats, which Python cannot hold
or tell apart, are `Tagged`.
"""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from decimal import Decimal
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

Encoded = tuple[bytes, bytes]
"""The value, and the metadata that holds the names of its fields."""

_SHORT_STRING = 1
_OBJECT = 2
_ARRAY = 3
_DOUBLE = 7
_BINARY = 15
_LONG_STRING = 16
_LONGEST_SHORT_STRING = 63
_CONSTANTS = (None, True, False)
# By the number of a primitive type.
_INTEGER_BYTES = {3: 1, 4: 2, 5: 4, 6: 8}
_DECIMAL_DIGITS_AND_BYTES = {8: (9, 4), 9: (18, 8), 10: (38, 16)}
_TAGS = {11: ("date", "<i"), 12: ("timestamp", "<q"), 13: ("timestamp_ntz", "<q"), 14: ("float", "<f")}


class Tagged(NamedTuple):
    """A number that stands for a value of another Spark type: days, microseconds or a float."""

    type: str
    number: Any


def encode(value: Any) -> Encoded:
    names: dict[str, int] = {}
    data = encode_with(value, names)
    texts = [name.encode() for name in names]
    width = _width(max(sum(map(len, texts)), len(texts)))
    header = bytes([1 | (width - 1) << 6]) + _packed([len(texts), *_offsets(texts)], width)
    return data, header + b"".join(texts)


def encode_with(value: Any, names: dict[str, int]) -> bytes:
    """The value alone. `names` numbers the names of fields, and gets those that it lacks."""
    if isinstance(value, dict):
        return _object(value, names)
    if isinstance(value, list):
        items = [encode_with(item, names) for item in value]
        offsets = _offsets(items)
        width = _width(offsets[-1])
        is_large = len(items) > 255
        header = bytes([is_large << 4 | (width - 1) << 2 | _ARRAY]) + _packed([len(items)], 4 if is_large else 1)
        return header + _packed(offsets, width) + b"".join(items)
    if isinstance(value, str) and len(text := value.encode()) <= _LONGEST_SHORT_STRING:
        return bytes([len(text) << 2 | _SHORT_STRING]) + text
    kind, data = _primitive(value)
    return bytes([kind << 2]) + data


def _object(members: dict[str, Any], names: dict[str, int]) -> bytes:
    items = []
    for name, item in members.items():
        names.setdefault(name, len(names))
        items.append(encode_with(item, names))
    *starts, size = _offsets(items)
    fields = sorted(zip(members, starts, strict=True), key=lambda field: field[0].encode("utf-16be"))
    numbers = [names[name] for name, _ in fields]
    number_width = _width(max(numbers, default=0))
    width = _width(size)
    is_large = len(items) > 255
    header = bytes([is_large << 6 | (number_width - 1) << 4 | (width - 1) << 2 | _OBJECT])
    header += _packed([len(items)], 4 if is_large else 1) + _packed(numbers, number_width)
    return header + _packed([*(start for _, start in fields), size], width) + b"".join(items)


def _primitive(value: Any) -> tuple[int, bytes]:
    if value is None or isinstance(value, bool):
        return _CONSTANTS.index(value), b""
    if isinstance(value, int):
        needed = (value if value >= 0 else ~value).bit_length() // 8 + 1
        kind, size = next(entry for entry in _INTEGER_BYTES.items() if entry[1] >= needed)
        return kind, value.to_bytes(size, "little", signed=True)
    if isinstance(value, float):
        return _DOUBLE, struct.pack("<d", value)
    if isinstance(value, Decimal):
        whole, _, fraction = f"{value:f}".partition(".")
        units = int(whole + fraction)
        digits = max(len(str(abs(units))), len(fraction))
        kind, (_, size) = next(entry for entry in _DECIMAL_DIGITS_AND_BYTES.items() if entry[1][0] >= digits)
        return kind, bytes([len(fraction)]) + units.to_bytes(size, "little", signed=True)
    if isinstance(value, Tagged):
        kind, (_, layout) = next(entry for entry in _TAGS.items() if entry[1][0] == value.type)
        return kind, struct.pack(layout, value.number)
    data = value if isinstance(value, bytes) else value.encode()
    return _BINARY if isinstance(value, bytes) else _LONG_STRING, _packed([len(data)], 4) + data


def decode(variant: Encoded) -> Any:
    return _decoded(variant[0], 0, field_names(variant[1]))


def field_names(metadata: bytes) -> list[str]:
    width = (metadata[0] >> 6) + 1
    (count,) = _unpacked(metadata, 1, width, 1)
    texts = metadata[1 + width * (count + 2) :]
    return [texts[start:end].decode() for start, end in pairwise(_unpacked(metadata, 1 + width, width, count + 1))]


def _decoded(data: bytes, at: int, names: Sequence[str]) -> Any:
    basic = data[at] & 3
    info = data[at] >> 2
    at += 1
    if basic == _SHORT_STRING:
        return data[at : at + info].decode()
    if basic not in (_OBJECT, _ARRAY):
        return _decoded_primitive(data, at, info)
    count_width = 4 if info & (16 if basic == _OBJECT else 4) else 1
    (count,) = _unpacked(data, at, count_width, 1)
    at += count_width
    numbers = []
    if basic == _OBJECT:
        number_width = (info >> 2 & 3) + 1
        numbers = _unpacked(data, at, number_width, count)
        at += number_width * count
    width = (info & 3) + 1
    start = at + width * (count + 1)
    items = [_decoded(data, start + offset, names) for offset in _unpacked(data, at, width, count)]
    return items if basic == _ARRAY else {names[number]: item for number, item in zip(numbers, items, strict=True)}


def _decoded_primitive(data: bytes, at: int, kind: int) -> Any:
    if kind < len(_CONSTANTS):
        return _CONSTANTS[kind]
    if kind in _INTEGER_BYTES:
        return int.from_bytes(data[at : at + _INTEGER_BYTES[kind]], "little", signed=True)
    if kind == _DOUBLE:
        return struct.unpack_from("<d", data, at)[0]
    if kind in _DECIMAL_DIGITS_AND_BYTES:
        units = int.from_bytes(data[at + 1 : at + 1 + _DECIMAL_DIGITS_AND_BYTES[kind][1]], "little", signed=True)
        return Decimal(f"{units}e-{data[at]}")
    if kind in _TAGS:
        return Tagged(_TAGS[kind][0], struct.unpack_from(_TAGS[kind][1], data, at)[0])
    if kind not in (_BINARY, _LONG_STRING):
        raise ValueError(f"a variant holds a value of the unknown type {kind}")
    (size,) = _unpacked(data, at, 4, 1)
    content = data[at + 4 : at + 4 + size]
    return content if kind == _BINARY else content.decode()


def _width(largest: int) -> int:
    return max((largest.bit_length() + 7) // 8, 1)


def _offsets(parts: Iterable[bytes]) -> list[int]:
    return list(accumulate(map(len, parts), initial=0))


def _packed(numbers: Sequence[int], width: int) -> bytes:
    return bytes(numbers) if width == 1 else b"".join(number.to_bytes(width, "little") for number in numbers)


def _unpacked(data: bytes, at: int, width: int, count: int) -> list[int]:
    if width == 1:
        return list(data[at : at + count])
    return [int.from_bytes(data[start : start + width], "little") for start in range(at, at + width * count, width)]
