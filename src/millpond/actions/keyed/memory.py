"""What a history remembers beside its rows: a little about each of its newest changes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from sqlglot import exp

from millpond.actions.keyed.keys import key_digest
from millpond.actions.keyed.timeline import TIME, long
from millpond.engines import Engine, Frame, trees
from millpond.sql.types import BIGINT, STRING, Field, Schema

MOST_ENTRIES = 1000
DIGEST = "_mp_digest"


@dataclass(frozen=True)
class Memory:
    """The newest entries by the source's time. It is stored in the history's mark, and holds no value of a row."""

    entries: Mapping[str, Any] = field(default_factory=dict)
    """By `DIGEST@TIME`, of the key and in microseconds."""
    horizon: int | None = None
    """Those that have been forgotten are not after this time."""

    @property
    def is_blank(self) -> bool:
        return not self.entries and self.horizon is None

    def may_have_forgotten(self, time: str) -> trees.Node:
        """Whether the time in this column is not after the horizon."""
        return exp.false() if self.horizon is None else trees.column(time) <= long(self.horizon)

    def _source_time(self, name: str, value: Any) -> int:
        return int(name.partition("@")[2])

    def _frame(self, engine: Engine, value: Field) -> Frame:
        """The entries, as `DIGEST`, `TIME` and this column."""
        import pyarrow as pa

        from millpond.engines.arrow import arrow_schema

        names = [name.partition("@") for name in self.entries]
        columns = [digest for digest, _, _ in names], [int(time) for _, _, time in names], list(self.entries.values())
        schema = arrow_schema(Schema((Field(DIGEST, STRING), Field(TIME, BIGINT), value)))
        return engine.from_arrow(pa.table(list(columns), schema=schema))

    def _looked_up(self, engine: Engine, rows: Frame, key: Sequence[str], value: Field) -> Frame:
        """Adds to each row the entry of its key and `TIME`, or null."""
        known = self._frame(engine, value)
        columns = (trees.column(name, "rows") for name in rows.schema.names)
        query = trees.select(rows, *columns, trees.column(value.name, "known"), alias="rows")
        on = trees.all_of([key_digest(key).eq(trees.column(DIGEST, "known")), trees.same_key([TIME], "rows", "known")])
        return engine.derive(trees.join(query, "LEFT OUTER", known, "known", on), rows, known)

    def _with(self, engine: Engine, rows: Frame, key: Sequence[str], time: str, value: trees.Node, *, by: str) -> Self:
        """With an entry for each row too, as far as there is room. The column `by` has the source's time."""
        newest_first = exp.Ordered(this=trees.column(by), desc=True)
        newest = engine.derive(trees.select(rows).order_by(newest_first).limit(MOST_ENTRIES + 1, copy=False), rows)
        found = engine.rows(engine.select(newest, key_digest(key), trees.column(time), value))
        entries = {**self.entries, **{f"{digest}@{at}": one for digest, at, one in found}}
        times = {name: self._source_time(name, one) for name, one in entries.items()}
        horizon = self.horizon
        if len(times) > MOST_ENTRIES:
            cut = sorted(times.values(), reverse=True)[MOST_ENTRIES]
            entries = {name: one for name, one in entries.items() if times[name] > cut}
            horizon = cut if horizon is None else max(cut, horizon)
        return replace(self, entries=dict(sorted(entries.items())), horizon=horizon)
