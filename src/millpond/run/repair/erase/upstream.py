"""Names what lies before the erased data object and still holds the rows, from where they could come back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlglot import exp

from millpond.actions.base import Runnable
from millpond.diagnostics import MillpondError
from millpond.diagnostics.wording import counted
from millpond.engines import Frame, trees
from millpond.run.repair.erase.clues import columns_in, respelled
from millpond.run.repair.erase.links import ColumnLink, link_of
from millpond.run.repair.erase.trail import Sighting
from millpond.sql.types import STRING, Field, Schema
from millpond.stores.store import Contents, Lake


@dataclass(frozen=True)
class _Search:
    """The clues of the erased data object, over the columns of one that it is made from."""

    conditions: Sequence[trees.Node] = ()
    values: Sequence[tuple[Sequence[trees.Node], Frame]] = ()
    """Expressions, each list with a frame of the values that they give for a row to erase."""

    @property
    def columns(self) -> set[str]:
        expressions = [*self.conditions, *(one for some, _ in self.values for one in some)]
        return {name for one in expressions for name in columns_in(one)}

    def through(self, link: ColumnLink) -> _Search:
        spellings = {name: [expression] for name, expression in link.expressions.items()}
        conditions = [one for given in self.conditions for one in respelled(given, spellings)]
        values = []
        for expressions, frame in self.values:
            found = [one for given in expressions for one in respelled(given, spellings)]
            if len(found) == len(expressions):
                values.append((found, frame))
        return _Search(conditions, values)

    def count(self, contents: Contents) -> int:
        engine = contents.lake.engine
        if not (rows := contents.read()):
            return 0
        others = engine.select(rows, where=trees.not_(trees.is_true(trees.any_of([exp.false(), *self.conditions]))))
        for expressions, frame in self.values:
            names = [f"erased_{index}" for index in range(len(expressions))]
            values = engine.select(frame, *map(trees.named, map(trees.column, frame.schema.names), names))
            typed = (
                trees.try_cast(one.copy(), field.type)
                for one, field in zip(expressions, frame.schema.fields, strict=True)
            )
            is_same = trees.all_of(map(trees.same, typed, map(trees.column, names)))
            query = trees.join(trees.select(others, alias="a"), "LEFT ANTI", values, "b", is_same)
            others = engine.derive(query, others, values)
        return engine.count(rows) - engine.count(others)


def holders_upstream(lake: Lake, start: Sighting, erased: Sequence[str]) -> dict[str, str]:
    """By id, what still holds the rows or may, among the data objects before the start and others made from those."""
    clues = start.clues
    values = [([trees.column(name) for name in columns], frame) for columns, frame in clues.values.items()]
    found: dict[str, str] = {}
    pending = [(start.contents.store.id, _Search(clues.conditions, values))]
    searches: dict[str, _Search] = {}
    while pending:
        id_, search = pending.pop(0)
        for input_, earlier in _inputs(lake, id_, search):
            if input_ not in searches and input_ not in erased:
                searches[input_] = earlier
                pending.append((input_, earlier))
    for id_, search in searches.items():
        if text := _holding(lake, id_, search):
            found[id_] = text
        for other in _made_beside(lake, id_, search, {*searches, *erased}):
            found.setdefault(other, f"it is made from '{id_}' too, and may hold them; erase them there")
    return found


def _inputs(lake: Lake, id_: str, search: _Search) -> Iterator[tuple[str, _Search]]:
    """The inputs from which the searched columns come; where that cannot be told, all."""
    columns = Schema(tuple(Field(name, STRING) for name in search.columns))
    for action in (lake.pipeline.actions[one] for one in lake.pipeline.writers.get(id_, ())):
        searches = {}
        for input_ in action.inputs:
            link = link_of(lake, action, input_, id_, columns) if isinstance(action, Runnable) else None
            if link and (earlier := search.through(link)).columns:
                searches[input_] = earlier
        yield from (searches or dict.fromkeys(action.inputs, _Search())).items()


def _holding(lake: Lake, id_: str, search: _Search) -> str | None:
    store = lake.store(id_)
    remedy = "erase them there" if id_ in lake.pipeline.writers else "remove them there, or a run may load them again"
    try:
        contents = lake.open(id_)
        if not contents.exists or contents.listing() == []:
            return None
        is_searchable = search.columns and store.can("read rows") and (store.keeps_marks or contents.version())
        count = search.count(contents) if is_searchable else None
        version = contents.table_version()
    except MillpondError:
        count = None
    if count is None:
        return f"it comes earlier, and could not be searched; {remedy}"
    if count:
        return f"it comes earlier, and has {counted(count)} of them; {remedy}"
    if version and version.number > 0:
        return "it comes earlier, and its old versions may hold them; erase them there"
    return None


def _made_beside(lake: Lake, id_: str, search: _Search, known: set[str]) -> Iterator[str]:
    for action in (lake.pipeline.actions[one] for one in lake.pipeline.readers.get(id_, ())):
        own_quarantines = [one.id for one in lake.store(id_).quarantines()]
        for output in (one for one in (*action.declared_outputs, *own_quarantines) if one not in known):
            try:
                contents = lake.open(output)
                if not contents.exists:
                    continue
                schema = contents.columns()
            except MillpondError:
                schema = None
            link = link_of(lake, action, id_, output, schema) if schema and isinstance(action, Runnable) else None
            if not link or not search.columns or not search.columns.isdisjoint(link.identifying):
                yield output
