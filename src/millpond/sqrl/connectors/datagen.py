"""The connector `datagen`. Its values are spread as random ones are, and are the same on every run."""

from __future__ import annotations

from decimal import Decimal, InvalidOperation
from zlib import crc32

from sqlglot import exp

from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sql.flink.terms import fill, spark_cast
from millpond.sql.trees import Node, column, own
from millpond.sqrl.connectors.connector import Connector, select
from millpond.sqrl.declarations import place_of
from millpond.sqrl.logs import NUMBERS

_MOST_ROWS_PER_SECOND = 1_000_000
_PRIME = 2**31 - 1
_BITS = dict(zip(f.INTEGERS, (7, 15, 31, 63), strict=True))
_SETTINGS = ("kind", "start", "end", "min", "max", "length", "max-past", "null-rate")


class DataGen(Connector):
    """Makes up rows."""

    known = ("number-of-rows", "rows-per-second", *(f"fields.*.{name}" for name in _SETTINGS))

    def store(self, *, written: bool) -> None:
        if written:
            raise self.table.at.error("datagen cannot be written to")

    def rows(self) -> dict[str, exp.Query]:
        self.refuse_metadata()
        columns = self.declaration.stored
        for option, (_, at) in self.table.options.items():
            if option.startswith("fields.") and option.split(".")[1] not in [name for name, *_ in columns]:
                raise at.error(f"the option '{option}' names no column")
        values = {name: spark_cast(self._value(name, type_), type_) for name, type_, _ in columns}
        sizes = self._sizes()
        numbers = exp.Table(this=fill("range($0)", max(int(min(sizes)), 0))) if sizes else NUMBERS
        return {"_read": select(numbers, {**values, ARRIVAL: column("id")})}

    @property
    def is_unbounded(self) -> bool:
        return not self._sizes()

    @property
    def rows_per_second(self) -> float:
        if (rate := self._number("rows-per-second", 10_000)) <= 0 or rate > _MOST_ROWS_PER_SECOND:
            message = f"'rows-per-second' must be above 0, and at most {_MOST_ROWS_PER_SECOND:,}"
            raise place_of(self.declaration, "rows-per-second").error(message)
        return float(rate)

    def _sizes(self) -> list[Decimal]:
        """Each limit on the number of rows."""
        counted = [name for name, *_ in self.declaration.stored if self._is_sequence(name)]
        sizes = [self._number(f"fields.{name}.end") - self._number(f"fields.{name}.start") + 1 for name in counted]
        return [*sizes, self._number("number-of-rows")] if self.option("number-of-rows") else sizes

    def _is_sequence(self, name: str) -> bool:
        return self.choice([f"fields.{name}.kind"], ["random", "sequence"], "random") == "sequence"

    def _number(self, option: str, default: int | None = None) -> Decimal:
        text = self.required(option) if default is None else self.option(option, default=str(default))
        try:
            if abs(number := Decimal(str(text))) < 10**20:
                return number
        except InvalidOperation:
            pass
        raise place_of(self.declaration, option).error(f"'{option}' must be a number")

    def _value(self, name: str, type_: f.Type) -> Node:
        if self._is_sequence(name):
            return fill("$0 + $1", column("id"), int(self._number(f"fields.{name}.start")))
        value = self._random(name, type_, name)
        rate = self._number(f"fields.{name}.null-rate", 0)
        return (
            fill("if($0 < CAST($1 AS double), NULL, $2)", _share(f"{name} null"), str(rate), value) if rate else value
        )

    def _random(self, name: str, type_: f.Type, seed: str) -> Node:
        kind = type_.kind
        option = f"fields.{name}"
        if kind in f.NUMBERS:
            most = (
                2 ** _BITS[kind] - 1 if kind in _BITS else min(10 ** (type_.precision - type_.scale or 9) - 1, 10**18)
            )
            low = self._number(f"{option}.min", -most if kind in _BITS else 0)
            high = self._number(f"{option}.max", most)
            if low > high:
                raise place_of(self.declaration, f"{option}.min").error(f"the min of '{name}' is above its max")
            if kind in _BITS:
                step = "CAST(CAST($1 AS decimal(20,0)) * CAST($2 AS decimal(12,11)) - 0.5 AS decimal(20,0))"
                return fill(
                    f"CAST($0 AS decimal(20,0)) + greatest({step}, 0)", str(low), str(high - low + 1), _share(seed)
                )
            return fill("CAST($0 AS double) + CAST($1 AS double) * $2", str(low), str(high - low), _share(seed))
        if kind == "BOOLEAN":
            return fill("$0 < 0.5d", _share(seed))
        if kind == "STRING":
            length = int(self._number(f"{option}.length", type_.precision or 100))
            digest = "md5(encode(concat($0, CAST($1 AS string)), 'UTF-8'))"
            return fill(f"left(repeat({digest}, $2 div 32 + 1), $2)", seed, column("id"), length)
        if kind in f.DATETIMES:
            return fill("current_timestamp()")
        if kind == "ROW":
            members = (
                (x.name, spark_cast(self._random(f"{name}.{x.name}", x.type, f"{seed}.{x.name}"), x.type))
                for x in type_.fields
            )
            return fill("named_struct($*)", *(own(part) for member in members for part in member))
        if kind == "ARRAY":
            count = range(min(int(self._number(f"{option}.length", 3)), 100))
            return fill("array($*)", *(self._random(f"{name}.element", type_.items[0], f"{seed}{i}") for i in count))
        raise self.table.at.error(f"datagen cannot make the column '{name}', which is {type_}")


def _share(seed: str) -> Node:
    """A number from 0 to below 1 for each row."""
    mixed = fill(f"(($0 + 1) * 48271 + $1) % {_PRIME}", column("id"), crc32(seed.encode()))
    for _ in range(2):
        mixed = fill(f"($0 * $0 + 12345) % {_PRIME}", mixed)
    return fill(f"$0 / {_PRIME}d", mixed)
