"""PySpark's `DataFrame` and session, on any engine's frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partialmethod
from typing import Any

from sqlglot import exp

from millpond.actions.pyspark.columns import Column, Emulated, col, expr, flattened, unsupported
from millpond.diagnostics import ProjectError, suggest
from millpond.engines import Engine, Frame, trees
from millpond.sql.trees import Node

_JOINS = {
    "inner": "INNER",
    **dict.fromkeys(("left", "leftouter"), "LEFT OUTER"),
    **dict.fromkeys(("right", "rightouter"), "RIGHT OUTER"),
    **dict.fromkeys(("full", "outer", "fullouter"), "FULL OUTER"),
    **dict.fromkeys(("semi", "leftsemi"), "LEFT SEMI"),
    **dict.fromkeys(("anti", "leftanti"), "LEFT ANTI"),
}


class SparkSession(Emulated):
    """Stands in for PySpark's `SparkSession`."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.views: dict[str, Frame] = {}

    def sql(self, query: str) -> DataFrame:
        return DataFrame(self, self.engine.sql(query, self.views))


class DataFrame(Emulated):
    """Stands in for PySpark's `DataFrame`."""

    def __init__(self, session: SparkSession, frame: Frame, kept: Mapping[str, object] = {}) -> None:
        self._session = session
        self._frame = frame
        # As in Spark, `df.x` means that very column, and not a later one of its name.
        self._identities = {name.lower(): kept.get(name.lower()) or object() for name in frame.schema.names}
        if len(self._identities) < len(self.columns):
            unsupported("a DataFrame with two columns of one name")

    @property
    def columns(self) -> list[str]:
        return self._frame.schema.names

    def __getitem__(self, name: str) -> Column:
        if not isinstance(name, str) or "." in name:
            unsupported("this kind of index into a DataFrame")
        if name.lower() not in self._identities:
            raise ProjectError(f"unknown column '{name}'", hint=suggest(name, self.columns, listing="the columns are"))
        return Column(lambda resolve: resolve(self._identities[name.lower()]), is_named=True)

    def __getattr__(self, name: str) -> Any:
        return self[name] if name[0] != "_" and name in self.columns else super().__getattr__(name)

    def _resolve(self, identity: object, **others: DataFrame) -> Node:
        sides = {"rows": self, **others}.items()
        found = [
            trees.column(name, side)
            for side, one in sides
            for name in one.columns
            if one._identities[name.lower()] is identity
        ]
        if len(found) != 1:
            unsupported("a column of another DataFrame, or of both sides of a join,")
        return found[0]

    def _then(self, query: exp.Query, *others: DataFrame, kept: Mapping[str, object] | None = None) -> DataFrame:
        frame = self._session.engine.derive(query, self._frame, *(other._frame for other in others))
        return DataFrame(self._session, frame, self._identities if kept is None else kept)

    def _query(self, *values: Node) -> exp.Select:
        return trees.select(self._frame, *values, alias="rows")

    def _items(self, columns: Sequence[Any]) -> list[Node]:
        if not all(col(one).is_named for one in columns):
            unsupported("a computed column without .alias(...)")
        return [col(one).build(self._resolve) for one in columns]

    def select(self, *columns: Any) -> DataFrame:
        items = self._items(flattened(columns))
        plain = [
            name
            for item in items
            if isinstance(item, exp.Column | exp.Star)
            for name in (self.columns if item.is_star else [item.name])
        ]
        return self._then(
            self._query(*items), kept={name.lower(): self._identities.get(name.lower()) for name in plain}
        )

    def selectExpr(self, *texts: Any) -> DataFrame:
        return self.select(*map(expr, flattened(texts)))

    def withColumns(self, columns: Mapping[str, Column]) -> DataFrame:
        new = {name.lower(): column.alias(name) for name, column in columns.items()}
        replaced = [new.pop(name.lower(), self[name]) for name in self.columns]
        return self.select(*replaced, *new.values())

    def withColumn(self, name: str, column: Column) -> DataFrame:
        return self.withColumns({name: column})

    def withColumnRenamed(self, existing: str, new: str) -> DataFrame:
        return self.select(
            *(self[name].alias(new) if name.lower() == existing.lower() else self[name] for name in self.columns)
        )

    def toDF(self, *names: str) -> DataFrame:
        return self.select(*(self[old].alias(new) for old, new in zip(self.columns, names, strict=True)))

    def drop(self, *columns: Any) -> DataFrame:
        gone = {(one if isinstance(one, str) else one.build(self._resolve).name).lower() for one in columns}
        return self.select(*(self[name] for name in self.columns if name.lower() not in gone))

    def filter(self, condition: Column | str) -> DataFrame:
        test = (expr(condition) if isinstance(condition, str) else condition).value(self._resolve)
        return self._then(trees.select(self._frame, alias="rows", where=test))

    where = filter

    def distinct(self) -> DataFrame:
        return self._then(self._query().distinct(copy=False))

    def dropDuplicates(self, subset: Any = None) -> DataFrame:
        if subset:
            unsupported("dropDuplicates by some columns, which keeps an arbitrary row,")
        return self.distinct()

    def orderBy(self, *columns: Any) -> DataFrame:
        order = exp.Order(expressions=[col(one).ordering(self._resolve) for one in flattened(columns)])
        query = self._query()
        query.set("order", order)
        return self._then(query)

    sort = orderBy

    def limit(self, count: int) -> DataFrame:
        return self._then(self._query().limit(count, copy=False))

    def groupBy(self, *columns: Any) -> GroupedData:
        return GroupedData(self, flattened(columns))

    groupby = groupBy

    def agg(self, *columns: Any) -> DataFrame:
        return self.groupBy().agg(*columns)

    def union(self, other: DataFrame) -> DataFrame:
        return self._then(trees.union_all([self._query(), other._query()]), other)

    unionAll = union

    def unionByName(self, other: DataFrame) -> DataFrame:
        if self._identities.keys() != other._identities.keys():
            raise ProjectError(f"unionByName needs the same columns, not {self.columns} and {other.columns}")
        return self.union(other.select(*(other[name] for name in self.columns)))

    def join(self, other: DataFrame, on: Any, how: str = "inner") -> DataFrame:
        kind = _JOINS.get(how.lower().replace("_", "")) or unsupported(f"a join of the kind '{how}'")
        terms = flattened((on,))
        on = trees.all_of(
            one.value(lambda it: self._resolve(it, other=other)) for one in terms if isinstance(one, Column)
        )
        query = trees.join(self._query(exp.Star()), kind, other._frame, "other", on)
        kept = {**other._identities, **self._identities}
        if names := [one for one in terms if isinstance(one, str)]:
            query.args["joins"][0].set("on", None)
            query.args["joins"][0].set("using", [trees.column(name).this for name in names])
            if kind[:4] in ("RIGH", "FULL"):  # Their key is no longer the left side's.
                kept = {name: identity for name, identity in kept.items() if name not in map(str.lower, names)}
        return self._then(query, other, kept=kept)

    def createOrReplaceTempView(self, name: str) -> None:
        self._session.views[name.lower()] = self._frame

    def transform(self, function: Any, *arguments: Any, **named: Any) -> Any:
        return function(self, *arguments, **named)

    def _unchanged(self, *arguments: Any) -> DataFrame:
        return self

    cache = persist = repartition = coalesce = _unchanged


class GroupedData(Emulated):
    """Stands in for what PySpark's `groupBy` gives."""

    def __init__(self, rows: DataFrame, keys: Sequence[Any]) -> None:
        self._rows = rows
        self._keys = keys

    def agg(self, *columns: Any) -> DataFrame:
        rows = self._rows
        if not all(isinstance(one, Column) for one in columns):
            unsupported("agg with a dict")
        query = rows._query(*rows._items([*self._keys, *columns]))
        return rows._then(query.group_by(*(col(key).value(rows._resolve) for key in self._keys), copy=False), kept={})

    def count(self) -> DataFrame:
        return self.agg(expr("count(1) AS count"))

    def _each(self, function: str, first: str, *more: str) -> DataFrame:
        return self.agg(*(expr(f"{function}(`{name}`)").alias(f"{function}({name})") for name in (first, *more)))

    sum = partialmethod(_each, "sum")
    avg = partialmethod(_each, "avg")
    min = partialmethod(_each, "min")
    max = partialmethod(_each, "max")
