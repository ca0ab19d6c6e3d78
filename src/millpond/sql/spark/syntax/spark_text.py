"""The text that Spark gets: the user's own, but for table names and the clock."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from millpond.sql.spark.syntax.tokens import DIALECT
from millpond.sql.types import backticks

_NO_ARGUMENTS = re.compile(r"`?\w+`?(\s*\(\s*\))?")
_TABLE_QUERY = re.compile(r"\bTABLE\s+\Z", re.IGNORECASE)
_LOOSE = (exp.Binary, exp.Not, exp.Neg, exp.In, exp.Between)


@dataclass
class Edits:
    """What has to change in a query's text before Spark runs it."""

    tables: list[tuple[exp.Table, str]] = field(default_factory=list)
    """Each mention of a table, with its key."""
    databases: list[exp.Identifier] = field(default_factory=list)
    """The `db` of each `db.table.column`, which the table's new name does not have."""
    clocks: list[tuple[exp.Expr, str]] = field(default_factory=list)
    """Each call that reads the clock, with the text that replaces it."""


def edited_text(text: str, edits: Edits, relations: Mapping[str, str]) -> str:
    spans: dict[int, tuple[int, str]] = {}
    for table, key in edits.tables:
        alias = "" if table.alias or table.args.get("sample") else f" AS {backticks(table.name)}"
        start = table.parts[0].meta["start"]
        name = backticks(relations[key]) + alias
        if keyword := _TABLE_QUERY.search(text, max(start - 80, 0), start):  # `TABLE name` takes no alias.
            start = keyword.start()
            name = f"FROM {name}"
        spans[start] = table.this.meta["end"] + 1, name
    for database in edits.databases:
        spans[database.meta["start"]] = text.index(".", database.meta["end"]) + 1, ""
    for call, literal in edits.clocks:
        written = _NO_ARGUMENTS.match(text, call.meta["start"])
        assert written
        spans[written.start()] = written.end(), literal
    pieces = []
    position = 0
    for start, (end, replacement) in sorted(spans.items()):
        pieces += [text[position:start], replacement]
        position = end
    pieces.append(text[position:])
    edited = "".join(pieces)
    if ";" in edited:  # The query may go inside another.
        ends = [token.start for token in DIALECT.tokenize(edited) if token.token_type.name == "SEMICOLON"]
        edited = edited[: min(ends, default=None)]
    return edited


def generated_text(tree: exp.Expr, edits: Edits, relations: Mapping[str, str]) -> str:
    copy = tree.copy()
    nodes = list(copy.dfs())
    twins = {id(original): twin for original, twin in zip(tree.dfs(), nodes, strict=True)}
    for table, key in edits.tables:
        twin = twins[id(table)]
        if not twin.alias:
            twin.set("alias", exp.TableAlias(this=exp.to_identifier(table.name, quoted=True)))
        twin.set("this", exp.to_identifier(relations[key], quoted=True))
        twin.set("db", None)
        twin.set("catalog", None)
    for name in edits.databases:
        twins[id(name)].pop()
    for call, literal in edits.clocks:
        twins[id(call)].replace(exp.Var(this=literal))
    for node in nodes:
        if isinstance(node, exp.TryCast):  # Otherwise it is printed as CAST.
            node.set("safe", True)
        elif isinstance(node, exp.Ordered) and node.args.get("nulls_first") is None:
            node.set("nulls_first", not node.args.get("desc"))
        elif isinstance(node, exp.Interval) and isinstance(node.this, exp.Var):
            node.replace(exp.Var(this=f"INTERVAL {node.this.name}"))
    _parenthesize(nodes)
    for node in reversed(nodes[1:]):
        if node.args.get("with_"):  # Otherwise it is moved to the top, where its names may be taken.
            node.replace(exp.Var(this=node.sql(DIALECT, comments=False)))
    return copy.sql(DIALECT, copy=False, comments=False)


def _parenthesize(nodes: Sequence[exp.Expr]) -> None:
    """sqlglot prints operators side by side, whatever the shape of the tree."""
    for node in nodes:
        parent = node.parent
        chained = type(node) is type(parent) and node.arg_key == "this" and isinstance(node, exp.Connector)
        whole = isinstance(node, exp.Dot) or isinstance(parent, exp.Escape)
        if isinstance(node, _LOOSE) and isinstance(parent, _LOOSE) and not chained and not whole:
            wrapper = exp.Paren()
            node.replace(wrapper)
            wrapper.set("this", node)
