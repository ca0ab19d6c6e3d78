"""Tables of CREATE TABLE: sources, mutation tables and sinks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from hashlib import sha256

from sqlglot import exp

from millpond.model import ActionMetadata, Element
from millpond.model.settings import SettingOrigins
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import cast
from millpond.sql.flink.catalog import (
    ARRIVAL,
    MADE,
    RETRACTED,
    FlinkCatalog,
    Stored,
    Stream,
    TableShape,
    Translated,
    View,
)
from millpond.sql.flink.queries import translate
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.trees import Node, column, identifier
from millpond.sqrl.actions import Plan, ScriptAction
from millpond.sqrl.connectors import connector_for
from millpond.sqrl.connectors.connector import Connector, select
from millpond.sqrl.declarations import Declaration
from millpond.sqrl.exports import FILE, ExportAction
from millpond.sqrl.folders import FolderAction, file_of
from millpond.sqrl.hints import Preface
from millpond.sqrl.modules import ScriptFiles
from millpond.sqrl.script import Mutation, ScriptTable
from millpond.sqrl.statements import Export
from millpond.sqrl.units import Units, delta_table, schemas_read

DECLARED = "_declared"
"""What the computed columns of a table call its other ones."""
_GENERATED = {"uuid": ("STRING",), "timestamp": f.TIMESTAMPS}


def with_computed_columns(
    declaration: Declaration,
    catalog: FlinkCatalog,
    log: str | None = None,
    extra: Sequence[str] = (ARRIVAL,),
    extra_type: f.Type = f.BIGINT,
) -> Translated:
    """The table over the rows of its connector, or of the log that has them. `extra` follow its own columns."""
    table = declaration.table
    added = tuple(f.FlinkColumn(name, extra_type) for name in extra)
    streams = {name: (Stream(log),) for name in extra if name in (ARRIVAL, MADE)} if log else {}
    shape = TableShape(declaration.stored, added, streams=streams)
    rows = Stored(table.name, DECLARED, shape, is_unbounded=bool(log))
    items = [(given.computed or n.Name(given.at, [given.name]), given.name) for given in table.columns]
    query = n.Select(items, n.TableReference([table.name], at=table.at), at=table.at)
    result = translate(View(table.name, query, replace(catalog, tables={table.name: rows})))
    stamped = (given.name for given in declaration.metadata.values() if given.metadata == "timestamp")
    time = table.event_time[0] if table.event_time else next(stamped, None)
    docs = {given.name: given.doc for given in table.columns}
    columns = tuple(x._replace(doc=docs.get(x.name)) for x in result.shape.columns)
    if table.event_time and (found := next(x for x in columns if x.name == time)).type.kind not in f.TIMESTAMPS:
        raise table.event_time[1].error(f"a watermark needs a timestamp, and '{time}' is {found.type}")
    return result._replace(shape=replace(result.shape, columns=columns, key=declaration.key, event_time=time))


def _checked(declaration: Declaration, source: str, extra: Sequence[str]) -> exp.Query:
    values: dict[str, Node] = {}
    for name, type_, _ in declaration.stored:
        message = f"a row of '{declaration.table.name}' has no value for '{name}', which cannot be null"
        failure = spark_cast(fill("raise_error($0)", message), type_)
        values[name] = column(name) if type_.nullable else fill("if($0 IS NULL, $1, $0)", column(name), failure)
    return select(source, {**values, **{name: column(name) for name in extra}})


def mutation_of(declaration: Declaration, name: str, log: str, preface: Preface) -> Mutation:
    generated = {}
    for given in declaration.metadata.values():
        assert given.metadata and given.type
        if given.type.kind not in _GENERATED.get(given.metadata, ()) and not given.metadata.startswith("auth."):
            hint = "it fills a STRING from 'uuid', a timestamp from 'timestamp', and any column from 'auth.<claim>'"
            raise given.at.error(f"the server cannot fill {given.type} from '{given.metadata}'", hint)
        generated[given.name] = given.metadata
    mutation = Mutation(name, declaration.stored, generated, log, doc=preface.doc, origin=declaration.table.at.origin)
    match preface.hints.get("insert"):
        case ["batch" | "transaction" as how]:
            mutation.insert = how
    return mutation


def declared_rows(connector: Connector) -> dict[str, exp.Query]:
    """Steps from a connector's data object to `DECLARED`, which fails on a null where none may be."""
    steps = connector.rows()
    name, last = list(steps.items())[-1]
    extra = [one for one in (ARRIVAL, MADE, RETRACTED) if one in last.named_selects]
    return {**steps, DECLARED: _checked(connector.declaration, name, extra)}


def source_elements(
    connector: Connector, table: ScriptTable, result: Translated, units: Units, *, written: bool
) -> list[Element]:
    store = connector.store(written=written)
    steps = {**declared_rows(connector), "": result.tree}
    lacking = tuple(dict.fromkeys(connector.lacking))
    definition = (result.definition, connector.definition(), *(["ordered by file"] if connector.is_folder else []))
    plan = Plan(steps, connector.columns(), lacking, definition=definition, reads_connector=True)
    stores = [store] if store else []
    kind = FolderAction if connector.is_folder else ScriptAction
    return [*connector.connections, *stores, *units.table(table, plan, [store.id for store in stores], kind=kind)]


def _is_by_file(result: Translated) -> bool:
    """Whether its arrivals are places in the files of a folder."""
    return any(name == ARRIVAL and type_.kind == "STRING" for name, type_, _ in result.shape.extra)


@dataclass(eq=False)
class Sink:
    """A declared table that a script writes to, with the queries that fill it."""

    declaration: Declaration
    id: str
    """That of its table, from which the ids of its elements are made."""
    queries: list[tuple[Export, Translated]] = field(default_factory=list)

    def add(self, export: Export, result: Translated) -> None:
        if not self.declaration.stored:
            given = [x._replace(type=x.type.or_null()) for x in result.shape.columns]
            self.declaration = self.declaration.with_columns(given)
        self.declaration.check()
        self._rows(export, result)
        self.queries.append((export, result))

    def sources(self, export: Export, result: Translated) -> dict[str, f.FlinkColumn]:
        """The query's columns go to the sink's by position, or for an EXPORT by name where it has those names."""
        wanted = self.declaration.physical
        given = {x.name: x for x in result.shape.columns}
        names = export.columns or [x.name for x in wanted]
        if unknown := [name for name in names if name not in [x.name for x in self.declaration.stored]]:
            raise export.target_at.error(f"'{self.declaration.table.name}' has no column '{unknown[0]}'")
        if len(given) == len(self.declaration.stored) and not export.columns:
            names = [x.name for x in self.declaration.stored]
        if len(names) != len(given):
            raise export.target_at.error(f"the query has {len(given)} column(s), and the sink takes {len(names)}")
        if not export.by_position and set(names) == set(given):
            return given
        return dict(zip(names, given.values(), strict=True))

    def _rows(self, export: Export, result: Translated, *, with_file: bool = False) -> exp.Query:
        sources = self.sources(export, result)
        values: dict[str, Node] = {}
        for name, type_, _ in self.declaration.physical:
            source = sources.get(name)
            if source and f.common([source.type, type_]) is None:
                raise export.target_at.error(
                    f"the sink's column '{name}' is {type_}, and gets {source.type}", "CAST it"
                )
            if source and source.type.kind not in f.INTEGERS and type_.kind in f.INTEGERS:
                raise export.target_at.error(f"{source.type} would lose its fraction in '{name}'", "CAST it")
            try:
                values[name] = cast(
                    Term(column(source.name), source.type) if source else Term(exp.Null(), f.NULL), type_
                ).node
            except Refusal as refusal:
                raise export.target_at.error(refusal.message, refusal.hint) from None
        sent = exp.Subquery(this=result.tree.copy(), alias=exp.TableAlias(this=identifier("_sent")))
        arrival = column(ARRIVAL) if result.shape.has_arrival else spark_cast(0, f.BIGINT)
        file = spark_cast(exp.Null(), f.STRING)
        if _is_by_file(result):
            arrival = spark_cast(fill("dense_rank() OVER (ORDER BY $0)", arrival), f.BIGINT)
            file = file_of(column(ARRIVAL))
        return select(sent, {**values, ARRIVAL: arrival, **({FILE: file} if with_file else {})})

    @property
    def reads(self) -> list[str]:
        return list(dict.fromkeys(id_ for _, result in self.queries for id_ in result.reads))

    @property
    def _only_inserts(self) -> bool:
        return not any(export.overwrite or result.updates for export, result in self.queries)

    def elements(self, units: Units, files: ScriptFiles) -> Iterator[Element]:
        connector = connector_for(self.declaration, self.id, files)
        if not (store := connector.store(written=True)):
            return
        origin = self.queries[0][0].at.origin
        encoding = connector.encoding()
        folders = units.folders_behind(self.reads) if self._only_inserts else []
        branches = [self._rows(*pair, with_file=bool(folders)) for pair in self.queries]
        tree = reduce(lambda left, right: exp.Union(this=left, expression=right, distinct=False), branches)
        columns = {id_: schema for _, result in self.queries for id_, schema in schemas_read(result).items()}
        place = sha256(repr(connector.place()).encode()).hexdigest()[:8]  # Another place has been sent nothing yet.
        memory = delta_table(f"{self.id}-sent", origin, folder=f"{self.id}-sent-{place}")
        lacking = tuple(dict.fromkeys(connector.lacking))
        sent = [(result.definition, export.columns, export.by_position) for export, result in self.queries]
        closings = tuple(closing for _, result in self.queries for closing in result.closings)
        yield from (*connector.connections, store, memory)
        yield ExportAction(
            id=f"export-{self.id}",
            type="ExportAction",
            written=SettingOrigins(origin),
            metadata=ActionMetadata.model_construct(feed=units.feed),
            input_ids=tuple(dict.fromkeys([*self.reads, *folders])),
            output_ids=(store.id, memory.id),
            query=Plan({"": tree}, columns, lacking, definition=(sent, connector.definition()), closings=closings),
            encoding=encoding,
            delivery="overwrite" if any(export.overwrite for export, _ in self.queries) else connector.delivery,
            key=self.declaration.key if connector.has_keys else (),
            clock_columns=tuple(self._clock_columns(branches)),
            folders=tuple(folders),
        )

    def _clock_columns(self, branches: Sequence[exp.Query]) -> Iterator[str]:
        for branch, (_, result) in zip(branches, self.queries, strict=True):
            for item in branch.expressions:
                if any(source.name in result.shape.clock_columns for source in item.find_all(exp.Column)):
                    yield item.alias
