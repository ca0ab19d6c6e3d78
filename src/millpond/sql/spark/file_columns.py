"""Rewrites `input_file_name()` and `_metadata` into a plain column of the table that they are about.

Such a table is replaced by one that has a further column, and each `*` over it is told to leave that column out. What
remains is ordinary SQL, which means the same on every engine.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import count

from sqlglot import exp

from millpond.diagnostics import ProjectError
from millpond.sql.places import origin_of
from millpond.sql.spark.analysis.queries import branches_of, reads_itself
from millpond.sql.spark.analysis.sources import is_nested_source
from millpond.sql.spark.rules.registry import find_rules
from millpond.sql.spark.rules.spark_only import SPARK_ONLY_AGGREGATES

AddFileTable = Callable[[str, str], bool]
"""Takes the key of a table and a new name. If the table's rows come from files, it adds a table of that name with the
same rows and a last column of that name, which describes each row's file."""

GENERATED_NAME = re.compile(r"_mp_metadata_\d+")
_METADATA = "_metadata"
_IS_REFERENCE = "millpond.file_reference"
_NO_FILES_HINT = (
    "only the rows of a file data object have a file, until they are grouped or stored in a table; "
    "select it as a column before that"
)
_numbers = count(1)


def with_references_resolved(tree: exp.Expr, references: Sequence[exp.Expr], add_table: AddFileTable) -> exp.Expr:
    """A copy of the query, in which these uses of `input_file_name()` and `_metadata` are plain columns."""
    copy = tree.copy()
    wanted = set(map(id, references))
    for original, twin in zip(tree.dfs(), copy.dfs(), strict=True):
        if id(original) in wanted:
            twin.meta[_IS_REFERENCE] = True
    rewriter = _Rewriter(add_table)
    # Resolving one may copy a WITH query that holds others.
    while reference := next((node for node in copy.dfs() if node.meta.get(_IS_REFERENCE)), None):
        rewriter.resolve(reference)
    return copy


def with_file_column(tree: exp.Expr, name: str, add_table: AddFileTable) -> exp.Expr | None:
    """A copy of the query that also gives each row's file, as its last column. None if its rows have no file."""
    rewriter = _Rewriter(add_table)
    if not rewriter.query_has_file(tree):
        return None
    copy = tree.copy()
    rewriter.select_file(copy, name)
    return copy


class _Rewriter:
    def __init__(self, add_table: AddFileTable) -> None:
        self._add_table = add_table
        self._unused_tables: dict[str, str | None] = {}
        """By key, the table with a file column that has been added for it, or None if there can be none."""

    def resolve(self, reference: exp.Expr) -> None:
        is_call = isinstance(reference, exp.Anonymous)
        parts = reference.parts if isinstance(reference, exp.Column) else [reference]
        position = 0 if is_call else [part.name.lower() for part in parts].index(_METADATA)
        qualifier = parts[0].name.lower() if position else None
        written = "input_file_name()" if is_call else _METADATA
        name = self._file_column(self._source_meant(reference, qualifier, written))
        fields = [exp.to_identifier("file_path")] if is_call else [part.copy() for part in parts[position + 1 :]]
        path = [exp.to_identifier(name), *fields]
        column: exp.Expr = exp.Column(**dict(zip(("this", "table", "db", "catalog"), reversed(path), strict=False)))
        path[0].meta.update({key: value for key, value in parts[0].meta.items() if key != _IS_REFERENCE})
        column.meta["written_as"] = ".".join([written, *(part.name for part in parts[position + 1 :])])
        is_item = isinstance(reference.parent, exp.Select) and reference.arg_key == "expressions"
        if is_item and (is_call or not fields):
            column = exp.alias_(column, written, quoted=True, copy=False)
        reference.replace(column)

    def _source_meant(self, reference: exp.Expr, qualifier: str | None, written: str) -> exp.Expr:
        select = reference.find_ancestor(exp.Select, exp.SetOperation)
        while select and qualifier and qualifier not in map(_name_of, _sources(select)):
            select = select.find_ancestor(exp.Select)
        sources = [one for one in _sources(select) if qualifier in (None, _name_of(one))] if select else []
        found = [one for one in sources if self._source_has_file(one)]
        if not found:
            raise ProjectError(f"{written} has no file to name here", origin_of(reference), _NO_FILES_HINT)
        if len(found) > 1:
            hint = f"write {' or '.join(f'{_name_of(one)}._metadata.file_path' for one in found)}"
            raise ProjectError(f"{written} is ambiguous: several tables here have files", origin_of(reference), hint)
        return found[0]

    def query_has_file(self, query: exp.Expr) -> bool:
        """Whether each row of a query comes from one row of one file."""
        if isinstance(query, exp.Subquery):
            return self.query_has_file(query.this)
        if isinstance(query, exp.Union):
            return query.args.get("distinct") is False and all(map(self.query_has_file, branches_of(query)))
        if not isinstance(query, exp.Select) or _merges_rows(query):
            return False
        return sum(map(self._source_has_file, _sources(query))) == 1

    def _source_has_file(self, source: exp.Expr) -> bool:
        if source.args.get("pivots"):
            return False
        if isinstance(source, exp.Subquery):
            return self.query_has_file(source.this)
        if not isinstance(source, exp.Table) or not isinstance(source.this, exp.Identifier):
            return False
        if cte := _definition(source):
            return not _is_recursive(cte) and self.query_has_file(cte.this)
        return self._file_table(source) is not None

    def _file_table(self, table: exp.Table) -> str | None:
        key = _key_of(table)
        if key not in self._unused_tables:
            name = _new_name()
            self._unused_tables[key] = name if self._add_table(key, name) else None
        return self._unused_tables[key]

    def select_file(self, query: exp.Expr, name: str) -> None:
        """Adds the file of each row to the result of a query that has one."""
        if isinstance(query, exp.Subquery):
            self.select_file(query.this, name)
        elif isinstance(query, exp.Union):
            for branch in branches_of(query):
                self.select_file(branch, name)
        else:
            column = self._file_column(next(filter(self._source_has_file, _sources(query))))
            query.append("expressions", exp.alias_(exp.column(column), name))

    def _file_column(self, source: exp.Expr) -> str:
        """Gives a source the column that describes its files, and returns the name of that column."""
        if known := source.meta.get("file_column"):
            return str(known)
        if not isinstance(source, exp.Table):
            name = _new_name()
            self.select_file(source, name)
        elif cte := _definition(source):
            name = _new_name()
            self._define_twin(cte, name)
            _redirect(source, name)
        else:
            name = self._file_table(source) or ""
            del self._unused_tables[_key_of(source)]
            _redirect(source, name)
        _extend_column_names(source, name)
        _hide_from_stars(source, name)
        source.meta["file_column"] = name
        return name

    def _define_twin(self, cte: exp.CTE, name: str) -> None:
        """Others may read the WITH query too, so the column goes into a copy. Just before it, names mean the same."""
        twin = cte.copy()
        twin.args["alias"].set("this", exp.to_identifier(name))
        assert cte.parent
        assert cte.index is not None
        siblings = cte.parent.expressions
        cte.parent.set("expressions", [*siblings[: cte.index], twin, *siblings[cte.index :]])
        self.select_file(twin.this, name)
        _extend_column_names(twin, name)


def _new_name() -> str:
    return f"_mp_metadata_{next(_numbers)}"


def _key_of(table: exp.Table) -> str:
    return ".".join(part.name.lower() for part in table.parts)


def _name_of(source: exp.Expr) -> str:
    return source.alias_or_name.lower()


def _sources(select: exp.Expr) -> list[exp.Expr]:
    """The tables and subqueries in FROM whose columns the select list can use."""
    clause = select.args.get("from_")
    return list(_joined(clause.this, select)) if clause else []


def _joined(first: exp.Expr, holder: exp.Expr | None = None) -> Iterator[exp.Expr]:
    if isinstance(first, exp.Subquery) and is_nested_source(first) and not first.alias:
        yield from _joined(first.this)
    else:
        yield first
    for node in filter(None, (first, holder)):
        for join in node.args.get("joins") or ():
            if join.kind not in ("SEMI", "ANTI"):
                yield from _joined(join.this)


def _merges_rows(select: exp.Select) -> bool:
    if any(map(select.args.get, ("group", "having", "distinct"))):
        return True
    for item in select.expressions:
        for node in item.dfs(prune=lambda node: isinstance(node, exp.Window | exp.Query)):
            name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
            rules = find_rules(name) if name else None
            if name in SPARK_ONLY_AGGREGATES or (rules and rules[0].kind == "aggregate"):
                return True
    return False


def _definition(table: exp.Table) -> exp.CTE | None:
    """The WITH query that a table's name means, if any."""
    key = _key_of(table)
    node: exp.Expr = table
    while parent := node.parent:
        visible: list[exp.CTE] = []
        if isinstance(parent, exp.With) and node.index is not None:
            visible = parent.expressions[: node.index + bool(parent.args.get("recursive"))]
        elif (clause := parent.args.get("with_")) and clause is not node:
            visible = clause.expressions
        if found := next((cte for cte in visible if cte.alias.lower() == key), None):
            return found
        node = parent
    return None


def _is_recursive(cte: exp.CTE) -> bool:
    return bool(cte.parent and cte.parent.args.get("recursive")) and reads_itself(cte)


def _redirect(table: exp.Table, name: str) -> None:
    """Makes it read another table, under the name that it had."""
    if not table.alias:
        table.set("alias", exp.TableAlias(this=exp.to_identifier(table.name, quoted=True)))
    table.this.set("this", name)
    table.set("db", None)
    table.set("catalog", None)


def _extend_column_names(node: exp.Expr, name: str) -> None:
    if node.alias_column_names:
        node.args["alias"].append("columns", exp.to_identifier(name))


def _hide_from_stars(source: exp.Expr, name: str) -> None:
    select = source.find_ancestor(exp.Select)
    assert select
    for star in list(select.find_all(exp.Star)):
        if _covers(star, source, select):
            star.append("except_", exp.column(name))


def _covers(star: exp.Star, source: exp.Expr, select: exp.Select) -> bool:
    """Whether a `*` stands for the columns of this source of `select`."""
    parent = star.parent
    owner = star.find_ancestor(exp.Select)
    if not isinstance(parent, exp.Column):
        is_count = isinstance(parent, exp.Anonymous) and parent.name.lower() == "count"
        return owner is select and not is_count
    qualifier = parent.table.lower()
    while owner and qualifier not in map(_name_of, _sources(owner)):
        owner = owner.find_ancestor(exp.Select)
    return owner is select and qualifier == _name_of(source)
