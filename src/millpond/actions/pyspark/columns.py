"""PySpark's `Column`, `Window` and `functions`, as Spark SQL trees."""

from __future__ import annotations

from collections.abc import Callable
from decimal import Decimal
from functools import partial, partialmethod
from types import SimpleNamespace
from typing import Any, NoReturn

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import ProjectError
from millpond.engines import trees
from millpond.sql.trees import Node

Resolve = Callable[[object], Node]
"""Finds the column that `df.name` meant, by its identity."""

# A letter for each parameter, the last of which repeats: in `c` text names a column, and in `v` it is a value.
_FUNCTIONS = {
    "c": """abs array array_distinct array_max array_min ascii avg base64 ceil coalesce collect_list collect_set concat
        count current_date current_timestamp dayofmonth dayofweek dayofyear dense_rank exp explode explode_outer floor
        greatest hash hour initcap isnan isnull last_day least length lower ltrim map_keys map_values max md5 mean min
        minute month nanvl quarter rank reverse row_number rtrim second sha1 size sqrt stddev sum trim upper variance
        weekofyear xxhash64 year sin cos tan asin acos atan radians degrees pow atan2 datediff date_add date_sub
        add_months""",
    "cv": """array_contains array_join bround date_format element_at from_unixtime get_json_object instr lag lead lpad
        regexp_extract regexp_replace round rpad sha2 sort_array split substring substring_index to_date to_timestamp
        translate trunc unix_timestamp""",
    "vc": "concat_ws date_trunc",
}


def unsupported(what: str) -> NoReturn:
    raise ProjectError(f"{what} needs Spark", hint="run it with --engine spark, or write this step in SQL")


class Emulated:
    """The base of the classes that stand in for PySpark's own."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        unsupported(f"PySpark's {type(self).__name__}.{name}")


class Column(Emulated):
    """Stands in for PySpark's `Column`."""

    def __init__(self, build: Callable[[Resolve], Node], *, is_named: bool = False) -> None:
        self.build = build
        self.is_named = is_named
        """SQL names its result as PySpark does."""

    def value(self, resolve: Resolve) -> Node:
        node = self.build(resolve).unalias()
        return node if isinstance(node, exp.Column | exp.Literal | exp.Star) else exp.Paren(this=node)

    def _binary(self, operator: type[exp.Expr], other: Any, *, swap: bool = False) -> Column:
        left, right = (lit(other), self) if swap else (self, lit(other))
        return Column(lambda resolve: operator(this=left.value(resolve), expression=right.value(resolve)))

    def _call(self, function: str, *arguments: Any) -> Column:
        return _call(function, "cv", self, *arguments)

    __add__ = partialmethod(_binary, exp.Add)
    __radd__ = partialmethod(_binary, exp.Add, swap=True)
    __sub__ = partialmethod(_binary, exp.Sub)
    __rsub__ = partialmethod(_binary, exp.Sub, swap=True)
    __mul__ = partialmethod(_binary, exp.Mul)
    __rmul__ = partialmethod(_binary, exp.Mul, swap=True)
    __truediv__ = partialmethod(_binary, exp.Div)
    __rtruediv__ = partialmethod(_binary, exp.Div, swap=True)
    __mod__ = partialmethod(_binary, exp.Mod)
    __pow__ = partialmethod(_call, "pow")
    __neg__ = partialmethod(_call, "negative")
    __eq__ = partialmethod(_binary, exp.EQ)
    __ne__ = partialmethod(_binary, exp.NEQ)
    __lt__ = partialmethod(_binary, exp.LT)
    __le__ = partialmethod(_binary, exp.LTE)
    __gt__ = partialmethod(_binary, exp.GT)
    __ge__ = partialmethod(_binary, exp.GTE)
    __and__ = partialmethod(_binary, exp.And)
    __or__ = partialmethod(_binary, exp.Or)
    eqNullSafe = partialmethod(_binary, exp.NullSafeEQ)
    like = partialmethod(_binary, exp.Like)
    isNull = partialmethod(_call, "isnull")
    isNotNull = partialmethod(_call, "isnotnull")
    rlike = partialmethod(_call, "regexp_like")
    contains = partialmethod(_call, "contains")
    startswith = partialmethod(_call, "startswith")
    endswith = partialmethod(_call, "endswith")
    substr = partialmethod(_call, "substr")

    def __invert__(self) -> Column:
        return Column(lambda resolve: trees.not_(self.value(resolve)))

    def __bool__(self) -> bool:
        raise ValueError("a Column is not true or false: use &, | and ~")

    def __getitem__(self, key: Any) -> NoReturn:
        unsupported("indexing a PySpark Column")

    def alias(self, name: str) -> Column:
        return Column(lambda resolve: trees.named(self.build(resolve).unalias(), name), is_named=True)

    def cast(self, type_: Any) -> Column:
        target = sql.parse_type(type_ if isinstance(type_, str) else type_.simpleString())
        return Column(lambda resolve: trees.cast(self.value(resolve), target))

    def between(self, low: Any, high: Any) -> Column:
        return self._binary(exp.GTE, low)._binary(exp.And, self._binary(exp.LTE, high))

    def isin(self, *values: Any) -> Column:
        items = [lit(value) for value in flattened(values)]
        return Column(lambda resolve: exp.In(this=self.value(resolve), expressions=[i.value(resolve) for i in items]))

    def _ordered(self, descending: bool) -> Column:
        return Column(
            lambda resolve: exp.Ordered(this=self.value(resolve), desc=descending, nulls_first=not descending)
        )

    asc = partialmethod(_ordered, False)
    desc = partialmethod(_ordered, True)

    def ordering(self, resolve: Resolve) -> Node:
        node = self.build(resolve)
        return node if isinstance(node, exp.Ordered) else self._ordered(False).build(resolve)

    def over(self, window: Window) -> Column:
        def build(resolve: Resolve) -> Node:
            order = exp.Order(expressions=[one.ordering(resolve) for one in window.order]) if window.order else None
            return exp.Window(
                this=self.build(resolve), partition_by=[one.value(resolve) for one in window.keys], order=order
            )

        return Column(build)


class Cases(Column):
    """A column made with `when`, to which more branches can be added."""

    def __init__(self, branches: tuple[tuple[Column, Column], ...], default: Column | None = None) -> None:
        def build(resolve: Resolve) -> Node:
            ifs = [exp.If(this=condition.value(resolve), true=then.value(resolve)) for condition, then in branches]
            return exp.Case(ifs=ifs, default=None if default is None else default.value(resolve))

        super().__init__(build)
        self._branches = branches

    def when(self, condition: Column, value: Any) -> Cases:
        return Cases((*self._branches, (condition, lit(value))))

    def otherwise(self, value: Any) -> Column:
        return Cases(self._branches, lit(value))


class Window(Emulated):
    """Stands in for PySpark's `Window`."""

    def __init__(self, keys: tuple[Column, ...] = (), order: tuple[Column, ...] = ()) -> None:
        self.keys = keys
        self.order = order

    def partitionBy(self, *columns: Any) -> Window:
        return Window(tuple(map(col, flattened(columns))), self.order)

    def orderBy(self, *columns: Any) -> Window:
        return Window(self.keys, tuple(map(col, flattened(columns))))


def flattened(arguments: tuple[Any, ...]) -> list[Any]:
    return list(arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple | set) else arguments)


def col(name: Column | str) -> Column:
    if isinstance(name, Column):
        return name
    if not isinstance(name, str):
        return lit(name)
    if "." in name or "`" in name or name == "*":
        return expr(".".join(part if part == "*" or "`" in name else f"`{part}`" for part in name.split(".")))
    return Column(lambda _: trees.column(name), is_named=True)


def lit(value: Any) -> Column:
    if isinstance(value, Column):
        return value
    if isinstance(value, Decimal | list | dict | tuple) or getattr(value, "tzinfo", True) is None:
        unsupported(
            f"a literal of type {type(value).__name__}"
        )  # PySpark types these its own way, or by the machine's zone.
    return Column(lambda _: trees.literal(value))


def expr(text: str) -> Column:
    node = sql.parse_expression(text)
    return Column(lambda _: node.copy(), is_named=isinstance(node, exp.Alias | exp.Column | exp.Star | exp.Dot))


def _call(function: str, kinds: str, *arguments: Any, **named: Any) -> Column:
    if named:
        unsupported(f"{function} with named arguments")
    given = flattened(arguments) if kinds == "c" else arguments
    columns = [(col if kinds[min(n, len(kinds) - 1)] == "c" else lit)(one) for n, one in enumerate(given)]
    is_named = function in ("avg", "count", "max", "min", "sum") and all(isinstance(one, str) for one in given)
    return Column(lambda resolve: trees.call(function, *(one.value(resolve) for one in columns)), is_named=is_named)


class _Module(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        unsupported(f"PySpark's {name}")


def _type(ddl: str) -> Callable[..., Any]:
    return lambda *sizes: SimpleNamespace(simpleString=lambda: f"{ddl}{sizes or ''}".replace(",)", ")"))


_TYPES = {"Byte": "tinyint", "Short": "smallint", "Integer": "int", "Long": "bigint"}
_TYPES |= {name: name.lower() for name in ("Boolean", "Date", "Decimal", "Double", "Float", "String", "Timestamp")}
_FUNCTIONS_MODULE = _Module(
    col=col,
    column=col,
    lit=lit,
    expr=expr,
    when=Cases(()).when,
    asc=lambda name: col(name).asc(),
    desc=lambda name: col(name).desc(),
    **{name: partial(_call, name, kinds) for kinds, names in _FUNCTIONS.items() for name in names.split()},
)
PYSPARK = _Module(
    sql=_Module(
        functions=_FUNCTIONS_MODULE,
        types=_Module(**{f"{name}Type": _type(ddl) for name, ddl in _TYPES.items()}),
        window=_Module(Window=Window()),
        Window=Window(),
        Column=Column,
        DataFrame=object,
        SparkSession=object,
    )
)
"""What a script imports in place of the real package."""
