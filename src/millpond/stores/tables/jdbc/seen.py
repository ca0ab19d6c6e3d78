"""The digests of the rows that a cursor has seen, in numbered blocks.

A block stays as it is while its rows do, so that a store which keeps marks as patches writes only what has changed.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlglot import exp

from millpond.engines import Engine, Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import minus

DIGEST_LETTERS = 8
_BLOCK_LETTERS = 1024 * DIGEST_LETTERS
_DIGEST_BYTES = 6
_DIGEST = "_mp_digest"


def row_md5(schema: t.Schema, names: Sequence[str]) -> trees.Node:
    """A row's hash in hexadecimal, by those of these columns that it has. Stored cursors depend on this form."""
    parts = []
    for name, type_ in filter(None, map(schema.find, names)):
        value: trees.Node = trees.column(name)
        if type_ == t.TIMESTAMP:  # Its text depends on the time zone.
            value = trees.call("unix_micros", value)
        hashed = trees.call("md5", value if type_ == t.BINARY else trees.cast(value, t.STRING))
        parts.append(trees.call("coalesce", hashed, trees.literal("-")))
    return trees.call("md5", trees.call("concat", trees.literal(""), *parts))


def _digest(schema: t.Schema, names: Sequence[str]) -> trees.Node:
    start = trees.call("substring", row_md5(schema, names), trees.literal(1), trees.literal(2 * _DIGEST_BYTES))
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


def next_blocks(blocks: Mapping[str, str], digests: str) -> dict[str, str]:
    """Blocks that hold just these digests, each as often as it is given, and differ little from the earlier ones."""
    old = _numbers("".join(blocks.values()))
    now = _numbers(digests)
    is_gone = _surplus(old, now)
    result = {}
    start = 0
    for name, block in blocks.items():
        span = slice(start, start + len(block) // DIGEST_LETTERS)
        if kept := old[span][~is_gone[span]].tobytes().decode():
            result[name] = kept
        start = span.stop
    new = now[_surplus(now, old)].tobytes().decode()
    first = max(map(int, blocks), default=-1) + 1
    for number, start in enumerate(range(0, len(new), _BLOCK_LETTERS), first):
        result[str(number)] = new[start : start + _BLOCK_LETTERS]
    return result


def _numbers(digests: str) -> NDArray[np.uint64]:
    return np.frombuffer(digests.encode(), np.uint64)


def _surplus(values: NDArray[np.uint64], others: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """For each value, whether it is the nth copy of one that `others` has fewer than n times."""
    order = np.argsort(values, kind="stable")
    ordered = values[order]
    others = np.sort(others)
    earlier_copies = np.arange(len(values)) - np.searchsorted(ordered, ordered)
    other_copies = np.searchsorted(others, ordered, "right") - np.searchsorted(others, ordered)
    surplus = np.empty(len(values), np.bool_)
    surplus[order] = earlier_copies >= other_copies
    return surplus
