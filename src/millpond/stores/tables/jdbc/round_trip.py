"""Finds values that a database would change, by storing them in a column of the same type and reading them back."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from contextlib import closing
from decimal import Decimal
from typing import Any
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc

from millpond.diagnostics import DataError
from millpond.sql import types as t
from millpond.stores.tables.jdbc.dialect import DatabaseColumn
from millpond.stores.tables.jdbc.reader import DatabaseReader
from millpond.stores.tables.jdbc.session import DatabaseSession
from millpond.stores.tables.jdbc.values import from_database, not_kept, shown

_POSITION = DatabaseColumn("millpond_position", "integer", t.INT)
_PADDED = re.compile(r"bpchar|char(acter)?\(")
_TOKEN = re.compile(r"(-?\d+(?:\.\d+)?)|([^\W\d]+|[^\s\w:'\"])")


class RoundTrip:
    """Tries the values of one write, within its transaction."""

    def __init__(self, table: DatabaseReader, session: DatabaseSession, compared: Collection[str]) -> None:
        """Later runs compare the `compared` columns, named in lower case, so even their spelling must stay."""
        self._table = table
        self._session = session
        self._compared = compared
        self._trials: dict[str, str] = {}

    def check(self, values: pa.Array, column: DatabaseColumn) -> pa.Table | None:
        """Raises if a value would not come back as it is. Gives the respelled ones, as `sent` and `kept`."""
        dialect = self._session.dialect
        if dialect.faithful is None:
            return None
        has_own_type = dialect.column(column.name, column.native).type == column.type  # Not one from `customSchema`.
        if has_own_type and re.fullmatch(dialect.faithful, column.native):
            return None
        given = values.drop_null()
        is_list = pa.types.is_list(given.type)
        if not is_list:
            given = given.unique()
        if not len(given):
            return None
        stored = self._stored(given, column)
        if stored.equals(given):
            return None
        if not is_list:
            differs = pc.not_equal(given, stored).fill_null(True)
            given = given.filter(differs)
            stored = stored.filter(differs)
        for sent, kept in zip(given.to_pylist(), stored.to_pylist(), strict=True):
            if repr(sent) != repr(kept):  # Unlike `!=`, this takes NaN for NaN.
                self._judge(sent, kept, column)
        return pa.table({"sent": given, "kept": stored})

    def _stored(self, values: pa.Array, column: DatabaseColumn) -> pa.Array:
        session = self._session
        name = session.dialect.quote(column.name)
        if not (trial := self._trials.get(name)):
            trial = self._trials[name] = f"millpond_{uuid4().hex[:12]}"
            words = {"columns": f"0 AS {_POSITION.name}, {name}", "index": _POSITION.name}
            for statement in session.dialect.temporary:
                session.execute(statement.format(temporary=trial, table=self._table.source, **words))
        batch = pa.record_batch([pa.arange(0, len(values)), values], names=[_POSITION.name, column.name])
        session.insert(trial, [_POSITION, column], [batch])
        query = f"SELECT {column.read.format(name)} FROM {trial} ORDER BY {_POSITION.name}"
        with closing(session.fetch(query, len(values))) as batches:
            parts = [from_database(arrays[0], column, self._table.store) for arrays in batches]
        session.execute(f"DELETE FROM {trial}")
        return pa.concat_arrays(parts)

    def _judge(self, sent: Any, kept: Any, column: DatabaseColumn) -> None:
        store = self._table.store
        dialect = self._session.dialect
        if not _is_respelled(sent, kept, column):
            raise not_kept(shown(sent), column, dialect, store, becomes=shown(kept))
        if column.name.lower() in self._compared:
            message = (
                f"column '{column.name}' of '{store.id}' is {column.native}, in which {dialect.name} spells "
                f"{shown(sent)} as {shown(kept)}, so the next run would take it for another value"
            )
            hint = "spell it that way in a transformer, or change the column's type to text"
            raise DataError(message, store.origin, hint)


def _is_respelled(sent: Any, kept: Any, column: DatabaseColumn) -> bool:
    """Whether two texts are plainly one value. In doubt they are not."""
    if isinstance(sent, list) and isinstance(kept, list) and len(sent) == len(kept):
        return all(one == other or _is_respelled(one, other, column) for one, other in zip(sent, kept, strict=True))
    if not (isinstance(sent, str) and isinstance(kept, str)):
        return False
    if not column.is_foreign:
        return bool(_PADDED.match(column.native)) and sent.rstrip(" ") == kept
    if column.native.startswith("json"):
        return bool(_document(sent) == _document(kept))
    if column.native.startswith(("uuid", "macaddr")):
        return re.sub(r"\W", "", sent.lower()) == re.sub(r"\W", "", kept.lower())
    if column.native.startswith(("inet", "cidr")):
        return sent.lower() in (kept, kept.removesuffix("/32"), kept.removesuffix("/128"))
    if column.native.startswith(("bit", "name", '"char"')):  # These are padded or cut, and have one spelling.
        return False
    return _tokens(sent) == _tokens(kept)


def _document(text: str) -> Any:
    """Keeps every digit, and both values of a repeated key."""

    def members(pairs: Sequence[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
        return tuple(sorted(pairs, key=lambda pair: pair[0]))

    return json.loads(text, parse_float=Decimal, parse_int=Decimal, object_pairs_hook=members)


def _tokens(text: str) -> list[Decimal | str]:
    """Numbers, words and signs, without the zeros that a database adds to a time."""
    tokens = [Decimal(number) if number else word for number, word in _TOKEN.findall(text.lower())]
    return [token for token in tokens if token != 0]
