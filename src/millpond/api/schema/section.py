"""The `api` section, by which data objects of a HOCON pipeline join the API."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from pydantic import Field as Setting
from sqlglot import exp

from millpond import hocon, sql
from millpond.api.schema.generating import NAME
from millpond.api.schema.service import Service
from millpond.api.transport.auth import Algorithm
from millpond.api.transport.jwks import NEEDS_AUDIENCE, address_problem
from millpond.diagnostics import Diagnostic, Origin, ProjectError, suggest
from millpond.engines import trees
from millpond.model import Pipeline, Settings
from millpond.model.building import Builder
from millpond.model.secrets import Secret
from millpond.sql.flink.catalog import SortKey
from millpond.sql.flink.types import FlinkColumn, from_spark
from millpond.sql.types import Schema
from millpond.sqrl.script import CALLS, Function, FunctionParameter, ScriptTable
from millpond.stores.store import Store


class Relationship(Settings):
    """A field that leads from each row to the matching rows of another table of the API."""

    table: str
    """Its name under `api.tables`. Its `filter` and `claims` apply here too."""
    on: Mapping[str, str] = Setting(min_length=1)
    """For columns of that table, the column of this one that each has to equal."""
    single: bool = False
    """Give the first match or null, in place of a list."""


class ServedTable(Settings):
    """A data object as a field of `Query`."""

    data_object_id: str | None = None
    """Without it, the table's own name."""
    columns: tuple[str, ...] = ()
    """The columns that callers can see; without any, all."""
    filter: str | None = None
    """A Spark SQL condition on the rows that are served."""
    query_by_all: tuple[str, ...] = ()
    """Columns that become required arguments."""
    query_by_any: tuple[str, ...] | None = None
    """Columns that become optional arguments; without either setting, those of the primary key that are served."""
    order_by: tuple[str, ...] = ()
    """Such as `["created desc", id]`. The primary key, and then the other columns, break ties."""
    claims: Mapping[str, str] = {}
    """For columns, the claim of the caller's token that each has to equal."""
    relationships: Mapping[str, Relationship] = {}
    """By the name of the field."""


class Jwt(Settings):
    """Every request has to carry a token that this key, or one from `jwksUrl`, has signed."""

    algorithm: Algorithm | None = None
    """The only one that is accepted. A `key` needs it."""
    key: Secret | None = None
    """The secret, or the public key in PEM."""
    jwks_url: str | None = None
    """In place of `key`, where an identity provider publishes its keys. It needs `issuer` and `audience`."""
    issuer: str | None = None
    """What `iss` has to be."""
    audience: str | None = None
    """What `aud` has to hold."""
    leeway: int = Setting(default=0, ge=0, le=86_400)
    """Seconds by which clocks may differ."""

    def problems(self) -> Iterator[Diagnostic]:
        if (self.key is None) == (self.jwks_url is None):
            yield self.problem("jwks_url", "give either 'key' or 'jwksUrl'")
        elif self.jwks_url is None:
            if not self.algorithm:
                yield self.problem("key", "a 'key' needs an 'algorithm'", "such as RS256")
        elif problem := address_problem(self.jwks_url):
            yield self.problem("jwks_url", problem)
        elif not (self.issuer and self.audience):
            yield self.problem("jwks_url", NEEDS_AUDIENCE)


class ApiSection(Settings):
    """What `millpond serve` offers besides the tables of scripts."""

    tables: Mapping[str, ServedTable] = {}
    """By their names in GraphQL."""
    jwt: Jwt | None = None
    """Without it, whoever reaches the server can read them."""


def read_section(config: hocon.Object, pipeline: Pipeline) -> ApiSection | None:
    """Top-level keys are free, so an `api` with nothing like our settings in it is the project's own."""
    block = config.fields.get("api")
    if not isinstance(block, hocon.Object) or not any(
        suggest(key, ("tables", "jwt"), cutoff=0.75) for key in block.fields
    ):
        return None
    builder = Builder(pipeline.root)
    section = builder.build(ApiSection, block, config.key_origins["api"])
    if not section or builder.diagnostics:
        raise ProjectError(builder.diagnostics)
    if mistakes := list(_mistakes(section, pipeline)):
        raise ProjectError(mistakes)
    return section


def served_ids(section: ApiSection) -> dict[str, str]:
    return {name: table.data_object_id or name for name, table in section.tables.items()}


def _mistakes(section: ApiSection, pipeline: Pipeline) -> Iterator[Diagnostic]:
    if section.jwt and section.jwt.key is not None and (problem := pipeline.secrets.problem(section.jwt.key)):
        yield problem
    for name, id_ in served_ids(section).items():
        table = section.tables[name]
        store = pipeline.data_objects.get(id_)
        for field, owner in ((name, table), *table.relationships.items()):
            if not NAME.fullmatch(field):
                yield Diagnostic(f"'{field}' cannot be a name in GraphQL", owner.origin, "use letters, digits and _")
        if not store:
            hint = suggest(id_, pipeline.data_objects, listing="set dataObjectId to one of")
            yield table.problem("data_object_id", f"unknown data object '{id_}'", hint)
        elif isinstance(store, Store) and not store.can("read rows"):
            yield table.problem("data_object_id", f"'{id_}' is a {store.type}, which gives no rows")
        if table.claims and not section.jwt:
            yield table.problem("claims", "claims come from a token", "add api.jwt")
        for relationship in table.relationships.values():
            if relationship.table not in section.tables:
                hint = suggest(relationship.table, section.tables, listing="there are")
                yield relationship.problem("table", f"'{relationship.table}' is not in api.tables", hint)


def service_of_section(section: ApiSection, pipeline: Pipeline, schemas: Mapping[str, Schema | None]) -> Service:
    """Leaves out the tables whose columns are not known."""
    known = {name: (id_, schema) for name, id_ in served_ids(section).items() if (schema := schemas.get(id_))}
    served = {name: _Served(name, section.tables[name], *known[name], pipeline) for name in known}
    for one in served.values():
        for name, relationship in one.settings.relationships.items():
            if one.table.stored.find(name) and name in {column.name for column in one.shown}:
                raise ProjectError(f"'{one.table.name}' has a column '{name}' already", relationship.origin)
            if relationship.table in served:
                one.table.relationships[name] = served[relationship.table].related(name, relationship, one)
    queries = {name: one.endpoint() for name, one in served.items()}
    return Service(queries, tables={name: one.table for name, one in served.items()})


class _Served:
    def __init__(self, name: str, settings: ServedTable, id_: str, schema: Schema, pipeline: Pipeline) -> None:
        self.settings = settings
        self._id = id_
        self._schema = schema
        self._session = sql.Session(pipeline.options.ansi, pipeline.options.time_zone)
        store = pipeline.data_objects[id_]
        self._key = [found.name for key in getattr(store, "primary_key", ()) if (found := schema.find(key))]
        every = [FlinkColumn(column, type_) for column, stored in schema if (type_ := from_spark(stored))]
        self.shown = self._listed("columns") or every
        links = [
            self.column(own, one.origin_of("on", other))
            for one in settings.relationships.values()
            for other, own in one.on.items()
        ]
        self._links = {column.name: column._replace(name=f"_link{index}") for index, column in enumerate(links)}
        columns = (*self.shown, *self._links.values())
        self.table = ScriptTable(
            name, columns, id_, schema, base=name, doc=store.metadata.description, origin=settings.origin
        )

    def column(self, name: str, origin: Origin | None) -> FlinkColumn:
        if not (found := self._schema.find(name)):
            hint = suggest(name, self._schema.names, listing="its columns are")
            raise ProjectError(f"'{self._id}' has no column '{name}'", origin, hint)
        if not (type_ := from_spark(found.type)):
            raise ProjectError(f"the column '{name}' is {found.type}, which the API cannot use", origin)
        return FlinkColumn(found.name, type_)

    def _listed(self, setting: str) -> list[FlinkColumn]:
        names = getattr(self.settings, setting) or ()
        return list(
            dict.fromkeys(self.column(name, self.settings.origin_of(setting, n)) for n, name in enumerate(names))
        )

    def endpoint(self) -> Function:
        required = self._listed("query_by_all")
        optional = self._listed("query_by_any")
        if not required and self.settings.query_by_any is None:
            optional = [column for column in self.shown if column.name in self._key and NAME.fullmatch(column.name)]
        given = [(name, FunctionParameter(name, type_.or_null(False))) for name, type_, _ in required]
        given += [
            (column.name, FunctionParameter(column.name, column.type)) for column in optional if column not in required
        ]
        return self._function(self.table.name, given, self.settings.origin)

    def related(self, name: str, relationship: Relationship, parent: _Served) -> Function:
        given = []
        for other, own in relationship.on.items():
            origin = relationship.origin_of("on", other)
            link = parent._links[parent.column(own, origin).name]
            given.append((self.column(other, origin).name, FunctionParameter(link.name, link.type, "parent")))
        function = self._function(name, given, relationship.origin)
        function.kind = "relationship"
        function.limit = 1 if relationship.single else None
        function.doc = None
        return function

    def _function(self, name: str, given: list[tuple[str, FunctionParameter]], origin: Origin | None) -> Function:
        settings = self.settings
        conditions: list[trees.Node] = []
        for key, path in settings.claims.items():
            column = self.column(key, settings.origin_of("claims", key))
            given.append((column.name, FunctionParameter(f"auth.{path}", column.type.or_null(False), "claim", path)))
        for index, (key, parameter) in enumerate(given):
            value = trees.column(f"p{index}", CALLS)
            equal = exp.EQ(this=trees.column(key, "_row"), expression=value)
            is_optional = parameter.source == "argument" and parameter.type.nullable
            conditions.append(trees.any_of([trees.is_null(value.copy()), equal]) if is_optional else equal)
        order = self._order()
        values = {column.name: column.name for column in self.shown} | {c.name: own for own, c in self._links.items()}
        values |= {key.column: key.column for key in order}
        rows = exp.select("*").from_(exp.Table(this=exp.to_identifier(self._id.lower(), quoted=True)))
        if settings.filter:
            rows = rows.where(sql.parse_expression(settings.text_of("filter")), copy=False)
        body = exp.select(*(trees.named(trees.column(own, "_row"), as_) for as_, own in values.items()))
        body = body.from_(rows.subquery("_row", copy=False), copy=False).where(trees.all_of(conditions), copy=False)
        parameters = tuple(parameter for _, parameter in given)
        function = Function(name, self.table.columns, body, (self._id,), parameters, order, base=self.table.name)
        function.kind = "table"
        function.doc = self.table.doc
        function.origin = origin
        try:
            sql.analyze(function.batched, {self._id.lower(): self._schema, CALLS: function.calls_schema}, self._session)
        except ProjectError as error:
            raise ProjectError(Diagnostic(x.message, x.origin or origin, x.hint) for x in error.diagnostics) from None
        return function

    def _order(self) -> tuple[SortKey, ...]:
        keys = {}
        for index, text in enumerate(self.settings.order_by):
            name, _, direction = text.strip().rpartition(" ")
            name, direction = (name, direction.lower()) if direction.lower() in ("asc", "desc") else (text, "asc")
            name = self.column(name.strip(), self.settings.origin_of("order_by", index)).name
            keys[name] = SortKey(name, direction == "desc", direction == "asc")
        return (*keys.values(), *(SortKey(name) for name in self._key if name not in keys))
