"""Finds the line at which a JSON file goes wrong, once an engine has refused it."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any

from millpond.diagnostics import DataError
from millpond.engines.duckdb.engine import MAX_JSON_OBJECT_BYTES
from millpond.sql import types as t
from millpond.stores.files.formats.headers import wrong_shape
from millpond.stores.files.formats.packing import open_text, wrong_encoding
from millpond.stores.files.source_files import SourceFile

_CHUNK = 2**20
_BLANKS = re.compile(r"\s*")
_KINDS: dict[type, str] = {dict: "an object", list: "an array"}


class _FaultError(Exception):
    def __init__(self, problem: str, hint: str | None = None) -> None:
        super().__init__(problem)
        self.hint = hint


class _Scanner:
    """Reads value after value, holding little more than one of them."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self._buffer = ""
        self._at = 0
        self._decoder = json.JSONDecoder(object_pairs_hook=_unique)
        self.line = 1

    def _more(self) -> bool:
        more = self._text.read(max(_CHUNK, len(self._buffer) - self._at))
        self._buffer = self._buffer[self._at :] + more
        self._at = 0
        return bool(more)

    def advance(self, to: int) -> None:
        self.line += self._buffer.count("\n", self._at, to)
        self._at = to

    def next_sign(self) -> str:
        while True:
            self.advance(next(_BLANKS.finditer(self._buffer, self._at)).end())
            if self._at < len(self._buffer) or not self._more():
                return self._buffer[self._at : self._at + 1]

    def takes(self, sign: str) -> bool:
        found = self.next_sign() == sign
        self._at += found
        return found

    def value(self) -> tuple[Any, int]:
        """With its end, to which the caller advances."""
        self.next_sign()
        while True:
            try:
                return self._decoder.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                offset = error.pos - self._at
                if len(self._buffer) - error.pos < _CHUNK or "Unterminated" in error.msg:
                    if len(self._buffer) - self._at > MAX_JSON_OBJECT_BYTES:
                        raise _FaultError(f"the record is larger than {MAX_JSON_OBJECT_BYTES // 2**20} MiB") from error
                    if self._more():
                        continue
                self.advance(self._at + offset)
                raise _FaultError(f"malformed JSON: {error.msg.removesuffix(' at').lower()}") from error

    def records(self) -> Iterator[Any]:
        in_array = self.takes("[")
        while self.next_sign() not in ("", "]") or (in_array and not self.next_sign()):
            record, end = self.value()
            yield record
            self.advance(end)
            if in_array and self.next_sign() != "]" and not (self.takes(",") and self.next_sign() != "]"):
                raise _FaultError("malformed JSON: expecting ']', or ',' and another record")
        if (in_array and not self.takes("]")) or self.next_sign():
            raise _FaultError("malformed JSON: text follows the last record")


def first_fault(
    file: SourceFile, encoding: str, schema: t.Schema | None, *, needs_a_key: bool = False
) -> DataError | None:
    """With `needs_a_key`, a record that has only other keys than the schema's is a fault, as is a file of `{}`."""
    names = {name.lower() for name in schema.names} if schema else set()
    has_keys = False
    try:
        with open_text(file, encoding) as text:
            scanner = _Scanner(text)
            if scanner.next_sign() == "\0":
                return wrong_encoding(file, encoding)
            for record in scanner.records():
                if not isinstance(record, dict | None):
                    raise _FaultError(f"a record must be an object, not {_KINDS.get(type(record), 'a single value')}")
                if needs_a_key and record and names.isdisjoint(record):
                    raise _FaultError(*wrong_shape("the record", list(record)))
                has_keys = has_keys or bool(record)
                _require_shape(record, schema or t.STRING, "")
            if needs_a_key and not has_keys:
                raise _FaultError(*wrong_shape("the document", []))
    except _FaultError as fault:
        return DataError(f"{file.shown}:{scanner.line}: {fault}", hint=fault.hint)
    except RecursionError:
        return DataError(f"{file.shown}:{scanner.line}: the record is nested too deeply")
    except DataError as error:
        return error
    return None


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key.lower(): value for key, value in pairs}
    if len(record) < len(pairs):
        [(twice, _)] = Counter(key.lower() for key, _ in pairs).most_common(1)
        hint = (
            "Spark SQL cannot tell such names apart: rename one at the source, or read the files as a "
            "RawFileDataObject with customFormat = text, and take the values with get_json_object"
        )
        raise _FaultError(f"an object of this record has the key '{twice}' twice, if letter case is ignored", hint)
    return record


def _require_shape(value: Any, type_: t.DataType, path: str) -> None:
    if value is None or not isinstance(type_, t.ArrayType | t.StructType | t.MapType):
        return
    expected = list if isinstance(type_, t.ArrayType) else dict
    if not isinstance(value, expected):
        raise _FaultError(f"column '{path}': {json.dumps(value)[:200]} is not {_KINDS[expected]}")
    if isinstance(type_, t.StructType) and isinstance(value, dict):
        for name, inner in type_:
            _require_shape(value.get(name.lower()), inner, f"{path}.{name}".lstrip("."))
    elif isinstance(type_, t.ArrayType):
        for item in value:
            _require_shape(item, type_.element, f"{path}[]")
