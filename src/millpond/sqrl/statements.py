"""Parses the statements of a script."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from millpond.diagnostics import Diagnostic, ProjectError, Text
from millpond.sql.flink import types as f
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.data_types import data_type
from millpond.sql.flink.syntax.queries import QueryParser
from millpond.sql.flink.syntax.tokens import Place, Token, doc_of, statements
from millpond.sqrl.hints import Preface, preface_of

TOO_DEEP = "the SQL is nested too deeply", "split it into several tables"
_REFUSED = {
    "CATALOG": "give each table its own connector options",
    "DATABASE": "import a script under a namespace",
    "USE": "import a script under a namespace",
    "SET": "put settings into the package, under engines.flink.config",
}


@dataclass
class Statement:
    """The base of all parsed statements of a script."""

    at: Place
    preface: Preface = field(default_factory=Preface, kw_only=True)


@dataclass
class Import(Statement):
    """An IMPORT statement."""

    path: list[str]
    alias: str | None


@dataclass
class Export(Statement):
    """An EXPORT or INSERT statement."""

    query: n.QueryNode
    path: list[str]
    target_at: Place
    columns: list[str] = field(default_factory=list)
    by_position: bool = False
    overwrite: bool = False


@dataclass
class Definition(Statement):
    """A statement that defines a table or a function with `:=`."""

    path: tuple[str, ...]
    query: n.QueryNode
    parameters: list[n.ColumnDefinition] | None = None
    returns: tuple[f.FlinkColumn, ...] | None = None
    subscribes: bool = False


@dataclass
class CreateTable(Statement):
    """A CREATE TABLE statement."""

    name: str
    columns: list[n.ColumnDefinition] = field(default_factory=list)
    key: list[tuple[str, Place]] = field(default_factory=list)
    event_time: tuple[str, Place] | None = None
    watermark: n.Expression | None = None
    partitions: list[str] = field(default_factory=list)
    options: dict[str, tuple[str, Place]] = field(default_factory=dict)
    like: tuple[str, Place] | None = None
    excluded: set[str] = field(default_factory=set)
    """What LIKE leaves out."""


@dataclass
class CreateFunction(Statement):
    """A CREATE FUNCTION statement."""

    name: str
    class_name: str


@dataclass
class Mistaken(Statement):
    """A statement that could not be parsed, with its diagnostics."""

    diagnostics: list[Diagnostic]
    name: str | None
    """What it would have defined."""


@dataclass
class _AddedColumn(Statement):
    path: tuple[str, ...]
    value: n.Expression


def parse_script(text: Text) -> list[Statement]:
    parsed: list[Statement] = []
    for tokens in statements(text):
        try:
            try:
                _append(parsed, _Parser(tokens).statement())
            except RecursionError:
                raise tokens[0].at.error(*TOO_DEEP) from None
        except ProjectError as error:
            parsed.append(Mistaken(tokens[0].at, error.diagnostics, _defined_name(tokens)))
    return parsed


def _defined_name(tokens: list[Token]) -> str | None:
    if tokens[0].key == "CREATE" and len(tokens) > 2:
        return tokens[2].value
    return tokens[0].value if tokens[1].key in (":=", "(") else None


def _append(parsed: list[Statement], statement: Statement | None) -> None:
    if not isinstance(statement, _AddedColumn):
        return parsed.extend(filter(None, [statement]))
    table = statement.path[:-1]
    last = parsed[-1] if parsed else None
    if isinstance(last, Mistaken):
        return None
    if not isinstance(last, Definition) or last.path != table or isinstance(last.query, n.Latest):
        hint = f"put it directly after a definition of the form {'.'.join(table)} := SELECT ..."
        raise statement.at.error(f"a column cannot be added to '{'.'.join(table)}' here", hint)
    last.query = n.Addition(last.query, statement.path[-1], statement.value, at=statement.at)
    return None


class _Parser(QueryParser):
    def statement(self) -> Statement | None:
        preface = preface_of(self.peek())
        at = self.at
        statement: Statement | None
        if any(token.key == ":=" for token in self.tokens) and not self.sees_keyword():
            statement = self._definition(preface)
        elif self.accept("IMPORT"):
            statement = Import(self.at, self._path(), self.name() if self.accept("AS") else None)
        elif self.accept("EXPORT"):
            source = n.TableReference(at=self.at, parts=self.dotted_name())
            self.expect("TO")
            target = self.at
            statement = Export(at, n.Select([(n.Star(at), None)], source, at=at), self._path(), target)
        elif self.accept("INSERT"):
            statement = self._insert(at)
        elif self.accept("CREATE"):
            statement = self._create()
        elif self.accept("NEXT_BATCH"):  # A table that is written is always read afterwards.
            statement = None
        else:
            hint = _REFUSED.get(self.peek().key, "write Name := SELECT ..., IMPORT, EXPORT, CREATE TABLE or INSERT")
            raise at.error(f"a statement cannot start with '{self.peek().text[:40]}'", hint)
        self.end()
        if statement:
            statement.preface = preface
        return statement

    def sees_keyword(self) -> bool:
        return self.peek().key in ("IMPORT", "EXPORT", "CREATE", "INSERT") and self.peek(1).key not in (":=", ".", "(")

    def _path(self) -> list[str]:
        """Its parts may hold `-`, and start with a digit."""
        parts = [""]
        end = self.at.offset
        while (token := self.peek()).kind != "end" and token.at.offset == end:
            pieces = [token.value] if token.kind == "quoted" else token.text.split(".")
            if token.kind == "symbol" and token.text not in ".-*":
                break
            parts[-1:] = [parts[-1] + pieces[0], *pieces[1:]]
            end += len(self.take().text)
        if not all(parts) or "*" in parts[:-1] or any("/" in part or part.startswith(".") for part in parts):
            raise self.unexpected("a path such as folder.Table")
        return parts

    def _definition(self, preface: Preface) -> Statement:
        at = self.at
        path = self.dotted_name()
        parameters = self.enclosed(self._column) if self.sees("(") else None
        returns = tuple(self.enclosed(self._result_column)) if self.accept("RETURNS") else None
        self.expect(":=")
        if len(path) > 2:
            raise at.error("a name has two parts at most: a table and one of its fields")
        self.postgres = returns is not None
        subscribes = self.accept("SUBSCRIBE")
        start = self.at
        if self.accept("DISTINCT"):
            source = n.TableReference(at=self.at, parts=self.dotted_name())
            self.expect("ON")
            key = self.listed(lambda: n.Name(self.at, self.dotted_name()))
            self.expect("ORDER", "BY")
            only_changes = "filtered_distinct_order" in preface.hints
            query: n.QueryNode = n.Latest(source, key, self.listed(self.order), only_changes, at=start)
        elif len(path) == 2 and parameters is None and not (self.sees("SELECT") or self.sees("WITH") or subscribes):
            return _AddedColumn(at, path, self.expression())
        else:
            query = self.query()
        return Definition(at, path, query, parameters, returns, subscribes)

    def _result_column(self) -> f.FlinkColumn:
        return f.FlinkColumn(self.name(), data_type(self))

    def _column(self) -> n.ColumnDefinition:
        column = n.ColumnDefinition(self.at, "", doc=doc_of(self.peek()))
        column.name = self.name()
        if self.accept("AS"):
            column.computed = self.expression()
        else:
            column.type = data_type(self)
        if self.accept("METADATA"):
            column.metadata = self.string() if self.accept("FROM") else column.name
            self.accept("VIRTUAL")
        if self.accept("COMMENT"):
            column.doc = self.string()
        return column

    def _insert(self, at: Place) -> Export:
        overwrite = self.accept("OVERWRITE")
        if not self.accept("INTO") and not overwrite:
            raise self.unexpected("INTO")
        target = self.at
        path = list(self.dotted_name())
        columns = self.enclosed(self.name) if self.sees("(") and not self.sees_query() else []
        return Export(at, self.query(), path, target, columns, by_position=True, overwrite=overwrite)

    def _create(self) -> Statement:
        self.accept("TEMPORARY")
        if self.accept("FUNCTION") or self.accept("SYSTEM", "FUNCTION"):
            return self._create_function()
        if not (kind := self.one_of("TABLE", "VIEW")):
            word = self.peek().key
            if word not in _REFUSED:
                raise self.unexpected("TABLE, VIEW or FUNCTION")
            raise self.at.error(f"CREATE {word} is not supported", _REFUSED[word])
        self.accept("IF", "NOT", "EXISTS")
        at = self.at
        name = self.name()
        if kind == "VIEW":
            names = self.enclosed(self.name) if self.sees("(") else []
            self.expect("AS")
            query = self.query()
            if names:
                query = n.Select([(n.Star(at), None)], n.Derived(query, at=at, names=names), at=at)
            return Definition(at, (name,), query)
        table = CreateTable(at, name)
        if self.sees("("):
            self.enclosed(lambda: self._table_element(table))
        while self._table_clause(table):
            pass
        return table

    def _create_function(self) -> CreateFunction:
        """Its language and jars do not matter, as the project supplies Python for it."""
        self.accept("IF", "NOT", "EXISTS")
        at = self.at
        name = self.name()
        self.expect("AS")
        statement = CreateFunction(at, name, self.string())
        if self.accept("LANGUAGE") and not self.one_of("JAVA", "SCALA", "PYTHON"):
            raise self.unexpected("JAVA, SCALA or PYTHON")
        while self.accept("USING", "JAR") or self.accept(",", "JAR"):
            self.string()
        return statement

    def _table_element(self, table: CreateTable) -> None:
        if self.accept("WATERMARK", "FOR"):
            table.event_time = self._placed_name()
            self.expect("AS")
            table.watermark = self.expression()
            return
        if self.accept("CONSTRAINT"):
            self.name()
        if self.accept("PRIMARY", "KEY"):
            table.key = self.enclosed(self._placed_name)
        else:
            table.columns.append(column := self._column())
            table.key = [(column.name, column.at)] if self.accept("PRIMARY", "KEY") else table.key
        self.accept("NOT", "ENFORCED")

    def _placed_name(self) -> tuple[str, Place]:
        at = self.at
        return self.name(), at

    def _table_clause(self, table: CreateTable) -> bool:
        if self.accept("COMMENT"):
            self.string()
        elif self.accept("PARTITIONED", "BY"):
            table.partitions = self.enclosed(self.name)
        elif self.accept("WITH"):
            table.options = dict(self.enclosed(self._option))
        elif self.accept("LIKE"):
            at = self.at
            table.like = self.string() if self.peek().kind == "string" else ".".join(self.dotted_name()), at
            table.excluded = set(self._left_out()) if self.accept("(") else set()
        elif self.sees("AS"):
            raise self.at.error("CREATE TABLE ... AS is not supported", "define it with :=, and EXPORT that")
        else:
            return False
        return True

    def _option(self) -> tuple[str, tuple[str, Place]]:
        name = self.string()
        self.expect("=")
        at = self.at
        return name, (self.string(), at)

    def _left_out(self) -> Iterator[str]:
        parts = ("CONSTRAINTS", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS", "DISTRIBUTION")
        excluded: set[str] = set()
        while how := self.one_of("INCLUDING", "EXCLUDING", "OVERWRITING"):
            if not (what := self.one_of("ALL", *parts)):
                raise self.unexpected("ALL or a part of a table, such as OPTIONS")
            named = set(parts if what == "ALL" else [what])
            excluded = excluded | named if how == "EXCLUDING" else excluded - named
            self.accept(",")
        self.expect(")")
        return iter(excluded)
