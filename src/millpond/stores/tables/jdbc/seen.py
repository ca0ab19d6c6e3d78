"""The digests of the rows that a database's cursor has seen, as an engine computes them."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import minus
from millpond.stores.rows.digest_text import digest_text
from millpond.stores.tracking.digest_blocks import DIGEST_BYTES, DIGEST_LETTERS

_DIGEST = "_mp_digest"


def row_md5(schema: t.Schema, names: Sequence[str]) -> trees.Node:
    """A row's hash in hexadecimal, by those of these columns that it has. Stored cursors depend on this form."""
    parts = []
    for name, type_ in filter(None, map(schema.find, names)):
        value = trees.column(name)
        hashed = trees.call("md5", value if type_ == t.BINARY else digest_text(value, type_))
        parts.append(trees.call("coalesce", hashed, trees.literal("-")))
    return trees.call("md5", trees.call("concat", trees.literal(""), *parts))


def _digest(schema: t.Schema, names: Sequence[str]) -> trees.Node:
    start = trees.call("substring", row_md5(schema, names), trees.literal(1), trees.literal(2 * DIGEST_BYTES))
    return trees.call("base64", trees.call("unhex", start))


def digests_of(engine: Engine, rows: Frame, names: Sequence[str], order: str) -> str:
    """In the order of a column, so that a rising floor takes whole blocks away and leaves the others alone."""
    query = trees.select(rows, _digest(rows.schema, names)).order_by(trees.column(order), copy=False)
    return "".join("".join(batch.column(0).to_pylist()) for batch in engine.to_arrow(engine.derive(query, rows)))


def unseen(engine: Engine, rows: Frame, digests: str, names: Sequence[str]) -> Frame:
    """Rows may be identical, so the nth copy of one is new unless n copies were seen."""
    buffers = [None, pa.py_buffer(digests.encode())]
    each = pa.Array.from_buffers(pa.binary(DIGEST_LETTERS), len(digests) // DIGEST_LETTERS, buffers)
    seen = engine.from_arrow(pa.table({_DIGEST: each.cast(pa.binary()).cast(pa.string())}))
    digested = engine.select(rows, exp.Star(), trees.named(_digest(rows.schema, names), _DIGEST))
    rest = minus(engine, digested, seen, [_DIGEST])
    return engine.materialize(engine.select(rest, *map(trees.column, rows.schema.names)))
