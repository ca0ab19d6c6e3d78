"""What all connectors share: their options, and the elements that they make of them."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, ClassVar, Literal, TypeVar

from sqlglot import exp

from millpond import hocon
from millpond.diagnostics import Diagnostic, refuse_errors, suggest
from millpond.diagnostics.masking import remember_secret
from millpond.model import Connection, DataObject, Element
from millpond.model.building import Builder
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.catalog import ARRIVAL
from millpond.sql.flink.terms import Term, fill, spark_cast
from millpond.sql.trees import Node, column, identifier, named
from millpond.sql.types import Schema
from millpond.sqrl.declarations import Declaration, place_of, retyped
from millpond.sqrl.modules import ScriptFiles

E = TypeVar("E", bound=Element)
Delivery = Literal["log", "upsert log", "table", "overwrite"]

DATA_PATH = "${DATA_PATH}"
_PLACEHOLDER = re.compile(r"\$\{\{?([\w:.-]+?)(?::-([^}]*))?\}\}?")
_TUNING = ("sink.*", "scan.watermark.*", "scan.parallelism", "*.ignore-parse-errors", "lookup.*")
# Places, credentials and tuning. What of them decides rows shows in the data object that the connector makes.
_WITHOUT_ROWS = (
    *("path", "*url", "uri", "table-name", "topic", "warehouse", "catalog-*", "properties.*", "driver", "connection.*"),
    *("username", "*password*", "*secret*", "*token*", "*credential*", "*access-key*", "*auth*"),
    *("source.*", "scan.fetch-size", "*compaction*", "rows-per-second", *_TUNING),
)


class Connector:
    """The base of all connectors. It turns the `WITH` options of a `CREATE TABLE` into a data object."""

    known: ClassVar[tuple[str, ...]] = ()
    """Patterns of the options that it follows, or that only tune Flink."""
    delivery: Delivery = "table"
    has_keys = False
    """As a sink, it can replace rows by their key."""

    def __init__(self, declaration: Declaration, id_: str, files: ScriptFiles) -> None:
        self.declaration = declaration
        self.table = declaration.table
        self.files = files
        self.name = self.table.options["connector"][0]
        self.id = f"{id_}-{self.name.removesuffix('system')}"
        self.connections: list[Connection] = []
        self.names_in_store: dict[str, str] = {}
        self.lacking: list[Diagnostic] = []
        for option, (_, at) in self.table.options.items():
            if not any(fnmatchcase(option, pattern) for pattern in ("connector", *self.known, *_TUNING)):
                hint = suggest(option, (pattern for pattern in self.known if "*" not in pattern))
                raise at.error(f"the option '{option}' of the connector {self.name} is not supported", hint)

    def store(self, *, written: bool) -> DataObject | None:
        """None where there is nothing to read from or to write to."""
        raise NotImplementedError

    def rows(self) -> dict[str, exp.Query]:
        """Steps from the data object to the declared columns, but for computed ones, and then `ARRIVAL`."""
        self.refuse_metadata()
        values = {
            c.name: as_declared(column(self.names_in_store.get(c.name, c.name)), c.type)
            for c in self.declaration.stored
        }
        return {"_read": select(self.id.lower(), {**values, ARRIVAL: self.position()})}

    def position(self) -> Node:
        """A value that grows in the order of the data object's rows."""
        return fill("monotonically_increasing_id()")

    @property
    def is_unbounded(self) -> bool:
        """Whether its rows are taken in once and stored, as more may come and earlier ones may expire."""
        return "kafka" in self.name and self.option("scan.bounded.mode", default="unbounded") == "unbounded"

    @property
    def is_changelog(self) -> bool:
        """Whether a record may update or delete earlier ones, so that `rows` needs them all."""
        return any(step.find(exp.Window) for step in self.rows().values())

    @property
    def is_folder(self) -> bool:
        """Whether it reads whatever files are in a folder."""
        return False

    @property
    def rows_per_second(self) -> float | None:
        """For one that makes up its rows, how many."""
        return None

    def for_bad_records(self, feed: str) -> list[Element]:
        """As a source: what takes the records that it sets aside."""
        return []

    def encoding(self) -> exp.Query | None:
        """From `exports.ROWS` to the data object's columns, if those differ."""
        return None

    def columns(self) -> dict[str, Schema]:
        """Those of the data object, by its id, for one that only a run can ask."""
        return {}

    def place(self) -> list[str | None]:
        """Tells one sink from another."""
        names = ("path", "url", "table-name", "topic", "properties.bootstrap.servers", "warehouse", "catalog-table")
        return [self.option(name) for name in names]

    def definition(self) -> tuple[object, ...]:
        """What decides the rows that it reads or writes, for a fingerprint."""
        names = (name for name in self.table.options if not any(fnmatchcase(name, one) for one in _WITHOUT_ROWS))
        options = [(name, self.option(name)) for name in sorted(names)]
        metadata = [(name, column.metadata) for name, column in self.declaration.metadata.items()]
        return self.declaration.stored, metadata, options

    def refuse_metadata(self, *supported: str) -> None:
        for definition in self.declaration.metadata.values():
            if definition.metadata not in supported:
                hint = f"it has {', '.join(supported)}" if supported else None
                raise definition.at.error(f"the connector {self.name} has no metadata '{definition.metadata}'", hint)

    def option(self, *names: str, default: str | None = None) -> str | None:
        """The first of these, with environment variables filled in."""
        name = next((name for name in names if name in self.table.options), None)
        if name is None:
            return default
        text, at = self.table.options[name]
        environment = os.environ if self.files.tree.env is None else self.files.tree.env

        def value(match: re.Match[str]) -> str:
            if match[0] == DATA_PATH or match[1] in ("sqrl:table-name", "sqrl:original-table-name"):
                return match[0] if match[0] == DATA_PATH else self.table.name
            if (found := environment.get(match[1], match[2])) is None:
                self.lacking.append(Diagnostic(f"the environment variable {match[1]} is not set", at.origin))
            elif match[0].startswith("${{") or re.search("(?i)password|secret|token", name + match[1]):
                remember_secret(found)
            return match[1] if found is None else found

        return _PLACEHOLDER.sub(value, text)

    def required(self, *names: str) -> str:
        if not (value := self.option(*names)):
            raise self.table.at.error(f"the connector {self.name} needs the option '{names[0]}'")
        return value

    def choice(self, names: Sequence[str], choices: Sequence[str], default: str | None = None) -> str:
        value = self.option(*names, default=default) or self.required(*names)
        if value not in choices:
            name = next(name for name in names if name in self.table.options)
            hint = suggest(value, choices, listing="there are")
            raise place_of(self.declaration, name).error(f"the {name} '{value}' is not supported here", hint)
        return value

    def element(self, base: type[E], settings: Mapping[str, Any], option: str = "connector") -> E:
        """Built as if it stood in a configuration file, at the place of an option."""
        origin = place_of(self.declaration, option).origin
        assert origin
        builder = Builder(self.files.tree.root)
        given = hocon.resolve([hocon.from_python(settings, origin)], env={})
        element = builder.element(base, self.id, given, origin)
        if not self.lacking:
            refuse_errors(builder.diagnostics)
        assert element
        if isinstance(element, Connection):
            self.connections.append(element)
        return element


def select(source: str | exp.Expr, values: Mapping[str, Term | Node], where: Node | None = None) -> exp.Select:
    return exp.Select(
        expressions=[named(value, name) for name, value in values.items()],
        from_=exp.From(this=exp.Table(this=identifier(source)) if isinstance(source, str) else source),
        where=exp.Where(this=where) if where is not None else None,
    )


def as_declared(value: Node, type_: f.Type) -> Node:
    """A time of day arrives as text, with any number of digits."""
    if type_.holds("TIME"):
        return coerce(Term(value, retyped(type_, "TIME", "STRING")), type_).node
    return spark_cast(value, type_)
