"""A cache of the digests of the input rows that an append has dealt with, in the state folder.

A checksum shows only that some of many rows have changed. The output cannot always tell which, as a changed lookup or
an edit makes the others differ from it too. The cache can. Without it, an action stops in such a doubt.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import uuid4

from xxhash import xxh3_128_hexdigest

from millpond.actions.keyed.keys import extended, only
from millpond.actions.lake_action import LakeAction
from millpond.actions.step import Step
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import matched

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Digests = NDArray[np.int64]

_SUFFIX = ".v1"
"""A file holds sorted digests as 64-bit integers, and never changes."""
_DIGEST = "_mp_digest"
_DIGEST_DIGITS = 18
_PART_ROWS = 4_000_000
"""Files are joined up to about this size, which bounds the memory."""


class Note(NamedTuple):
    """What a cursor holds of the cache. So the files of a run that has failed, or was undone, count for nothing."""

    columns: Sequence[str] = ()
    files: Sequence[str] = ()
    has_gaps: bool = True


class KnownRows:
    """The rows of one input that were given to the outputs of a step, or compared with them."""

    def __init__(self, step: Step, id_: str, cursor: Mapping[str, Any] | None) -> None:
        """`cursor` is the input's."""
        self._step = step
        self._id = id_
        self._engine = step.engine
        self._file_column = getattr(step.lake.store(id_), "filename_column", None)
        self._note = Note(**cursor.get("known", {})) if cursor else Note(has_gaps=False)
        self._next = self._note
        self._learnt: list[Frame] = []

    @property
    def has_gaps(self) -> bool:
        """Whether rows may be unknown only because some of its files are lost."""
        return self._note.has_gaps or len(self._parts) < len(self._note.files)

    def covers(self, schema: t.Schema | None) -> bool:
        """Whether its digests are of just these columns."""
        return schema is not None and self._note.columns == schema.names

    def is_outdated(self, schema: t.Schema | None) -> bool:
        """Whether it is worth a read of the whole input. A run that never has its state folder is spared that."""
        return not self.covers(schema) or (self._step.accepts_changes and self.has_gaps)

    def unknown(self, rows: Frame) -> Frame:
        """Those that may be new or have changed. Rows that are alike are among them, as one may be a further copy."""
        import numpy as np
        import pyarrow as pa

        engine = self._engine
        if not self._parts or not all(map(rows.schema.find, self._note.columns)):
            return rows
        digest = row_digest(rows.schema, self._note.columns, self._file_column)
        digested = engine.materialize(extended(engine, rows, {_DIGEST: digest}))
        found = [np.empty(0, np.int64), *self._batches(only(engine, digested, [_DIGEST]))]
        digests, counts = np.unique(np.concatenate(found), return_counts=True)
        wanted = engine.from_arrow(pa.table({_DIGEST: digests[_is_new(digests, self._parts) | (counts > 1)]}))
        return engine.materialize(only(engine, matched(engine, digested, wanted, [_DIGEST]), rows.schema.names))

    def learn(self, rows: Frame) -> None:
        """Lets the next cursor know these rows too."""
        names = rows.schema.names
        if self._next.columns != names:
            self._next = Note(names, (), self._next.has_gaps or bool(self._next.files))
        digest = trees.named(row_digest(rows.schema, names, self._file_column), _DIGEST)
        self._learnt.append(self._engine.select(rows, digest))

    def learn_all(self, rows: Frame) -> None:
        """Reads the whole input now, for the next cursor to know in place of the earlier rows."""
        self._next = Note(has_gaps=False)
        self.learn(rows)
        self._learnt = [self._engine.materialize(self._learnt[-1])]

    def noted_in(self, cursor: Mapping[str, Any]) -> dict[str, Any]:
        """Stores what it has learnt, and gives the input's next cursor with a note of that."""
        parts = {name: part for name, part in self._parts.items() if name in self._next.files}
        has_gaps = self._next.has_gaps or len(parts) < len(self._next.files) or not self._folder
        try:
            for digests in self._learnt:
                self._add(parts, digests)
        except OSError:  # A cache that cannot be written fails no run.
            has_gaps = True
        return {**cursor, "known": Note(self._next.columns, [*parts], has_gaps)._asdict()}

    @cached_property
    def _folder(self) -> Path | None:
        lake = self._step.lake
        places = [lake.store(id_).address(lake) for id_ in (self._id, *self._step.outputs)]
        return lake.state and lake.state / "rows" / xxh3_128_hexdigest(repr(sorted(places)).encode())

    @cached_property
    def _parts(self) -> dict[str, Digests]:
        """By name, the files that are there."""
        import numpy as np

        parts: dict[str, Digests] = {}
        for name in self._note.files if self._folder else ():
            with suppress(OSError, ValueError):
                parts[name] = np.memmap(f"{self._folder}/{name}", np.int64, "r")
        return parts

    def _batches(self, digests: Frame) -> Iterator[Digests]:
        import numpy as np

        pending: list[Digests] = []
        for batch in self._engine.to_arrow(digests):
            pending.append(batch.column(0).to_numpy())
            if sum(map(len, pending)) >= _PART_ROWS:
                yield np.concatenate(pending)
                pending = []
        yield from [np.concatenate(pending)] if pending else []

    def _add(self, parts: dict[str, Digests], digests: Frame) -> None:
        import numpy as np

        if not (folder := self._folder):
            return
        folder.mkdir(parents=True, exist_ok=True)
        for path in folder.iterdir():
            if path.name not in (*self._note.files, *parts):  # The stored cursor is in force until the run publishes.
                path.unlink(missing_ok=True)
        for batch in map(np.sort, self._batches(digests)):
            new = batch[_is_new(batch, parts)]
            # Each file is at least twice the size of the next, so there are few, and a digest is seldom copied.
            while parts and len(parts[last := [*parts][-1]]) < min(2 * len(new), _PART_ROWS):
                new = np.sort(np.concatenate([parts.pop(last), new]))
            if len(new):
                path = folder / f"{uuid4().hex[:16]}{_SUFFIX}"
                path.write_bytes(new.tobytes())
                parts[path.name] = np.memmap(path, np.int64, "r")


def only_appends(step: Step, action: LakeAction) -> bool:
    """Any other output may need a row again that it was given before, as when an update is undone."""
    return all(action.appends(step.lake.store(id_)) for id_ in action.declared_outputs)


def _is_new(digests: Digests, parts: Mapping[str, Digests]) -> NDArray[np.bool_]:
    import numpy as np

    flags = np.ones(len(digests), np.bool_)
    for part in parts.values():
        flags &= part.take(np.searchsorted(part, digests), mode="clip") != digests
    return flags


def row_digest(schema: t.Schema, names: Sequence[str], file_column: str | None) -> trees.Node:
    """A number for each row by these columns, but not by the name of its file. Stored cursors depend on this form."""
    texts = []
    for name, type_ in filter(None, map(schema.find, names)):
        value: trees.Node = trees.column(name)
        if type_ == t.TIMESTAMP:  # Its text depends on the time zone.
            value = trees.call("unix_micros", value)
        text = trees.call("hex", value) if type_ == t.BINARY else trees.cast(value, t.STRING)
        if name != file_column:
            texts.append(trees.call("coalesce", text, trees.literal("\x1e")))
    whole = trees.call("md5", trees.call("concat_ws", trees.literal("\x1f"), *texts))
    start = trees.call("substring", whole, trees.literal(1), trees.literal(_DIGEST_DIGITS))
    # `conv` would be the obvious way to a number, but DuckDB runs it in Python.
    return trees.cast(trees.call("translate", start, trees.literal("abcdef"), trees.literal("012345")), t.BIGINT)
