"""A cache of the digests of the input rows that an append has dealt with, in the state folder.

A checksum shows only that some of many rows have changed. The output cannot always tell which, as a changed lookup or
an edit makes the others differ from it too. The cache can. Without it, an action stops in such a doubt.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_128_hexdigest

from millpond.actions.keyed.keys import extended, only
from millpond.actions.modes.comparison import OutputComparison
from millpond.actions.step import Step
from millpond.engines import Frame, trees
from millpond.sql import types as t
from millpond.stores.rows.difference import matched
from millpond.stores.rows.digest_text import digest_text

if TYPE_CHECKING:
    from millpond.stores.tracking.digest_files import DigestFiles

_DIGEST = "_mp_digest"
_DIGEST_DIGITS = 18


class _Note(NamedTuple):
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
        self._note = _Note(**cursor.get("known", {})) if cursor else _Note(has_gaps=False)
        self._next = self._note
        self._learnt: list[Frame] = []

    @property
    def _has_gaps(self) -> bool:
        """Whether rows may be unknown only because some of its files are lost."""
        return self._note.has_gaps or len(self._files.names) < len(self._note.files)

    def is_exact(self, schema: t.Schema) -> bool:
        """Whether a row with these columns is unknown only if it is new or has changed."""
        return self._note.columns == schema.names and not self._has_gaps

    def is_outdated(self, schema: t.Schema | None) -> bool:
        """Whether it is worth a read of the whole input. A run that never has its state folder is spared that."""
        return not schema or self._note.columns != schema.names or (self._step.accepts_changes and self._has_gaps)

    def unknown(self, comparison: OutputComparison) -> Frame:
        """Those of its rows that may be new or have changed. Of rows that are alike, it gives all or none."""
        import pyarrow as pa

        engine = self._engine
        rows = comparison.passed
        columns = self._note.columns
        if not self._note.files or not all(map(rows.schema.find, columns)):
            return rows
        gained = {*map(str.lower, rows.schema.names)} - {*map(str.lower, columns)}
        if gained and comparison.stores_any(gained):
            return rows
        digest = row_digest(rows.schema, columns, self._file_column)
        digested = engine.materialize(extended(engine, rows, {_DIGEST: digest}))
        lacking = self._files.lacking(engine.to_arrow(only(engine, digested, [_DIGEST])))
        found = matched(engine, digested, engine.from_arrow(pa.table({_DIGEST: lacking})), [_DIGEST])
        return engine.materialize(only(engine, found, rows.schema.names))

    def learn(self, rows: Frame) -> None:
        """Lets the next cursor know these rows too."""
        names = rows.schema.names
        if self._next.columns != names:
            self._next = _Note(names, (), self._next.has_gaps or bool(self._next.files))
        digest = trees.named(row_digest(rows.schema, names, self._file_column), _DIGEST)
        self._learnt.append(self._engine.select(rows, digest))

    def learn_all(self, rows: Frame) -> None:
        """Reads the whole input now, for the next cursor to know in place of the earlier rows."""
        self._next = _Note(has_gaps=False)
        self.learn(rows)
        self._learnt = [self._engine.materialize(self._learnt[-1])]

    def noted_in(self, cursor: Mapping[str, Any]) -> dict[str, Any]:
        """Stores what it has learnt, and gives the input's next cursor with a note of that."""
        state = self._step.lake.state
        files = self._opened(self._next)
        has_gaps = self._next.has_gaps or len(files.names) < len(self._next.files) or not state
        try:
            if state:
                for digests in self._learnt:
                    files.add(self._engine.to_arrow(digests), state / self._folder)
                files.tidy(state / self._folder, self._note.files)  # The stored cursor holds until the run publishes.
        except OSError:  # A cache that cannot be written fails no run.
            has_gaps = True
        return {**cursor, "known": _Note(self._next.columns, files.names, has_gaps)._asdict()}

    @cached_property
    def _folder(self) -> str:
        lake = self._step.lake
        places = [lake.store(id_).address(lake) for id_ in (self._id, *self._step.outputs)]
        return f"rows/{xxh3_128_hexdigest(repr(sorted(places)).encode())}"

    @cached_property
    def _files(self) -> DigestFiles:
        return self._opened(self._note)

    def _opened(self, note: _Note) -> DigestFiles:
        from millpond.stores.tracking.digest_files import DigestFiles

        lake = self._step.lake
        return DigestFiles([state / self._folder for state in {lake.state, lake.project_state} if state], note.files)


def row_digest(schema: t.Schema, names: Sequence[str], file_column: str | None) -> trees.Node:
    """A number for each row by these columns, but not by the name of its file. Stored cursors depend on this form."""
    texts = []
    for name, type_ in filter(None, map(schema.find, names)):
        if name != file_column:
            texts.append(trees.call("coalesce", digest_text(trees.column(name), type_), trees.literal("\x1e")))
    whole = trees.call("md5", trees.call("concat_ws", trees.literal("\x1f"), *texts))
    start = trees.call("substring", whole, trees.literal(1), trees.literal(_DIGEST_DIGITS))
    # `conv` would be the obvious way to a number, but DuckDB runs it in Python.
    return trees.cast(trees.call("translate", start, trees.literal("abcdef"), trees.literal("012345")), t.BIGINT)
