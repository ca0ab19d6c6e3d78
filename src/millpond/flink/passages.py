"""Takes queries and expressions from a script as they were written, so that Flink gets the author's own SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from functools import lru_cache

from millpond.diagnostics import Text
from millpond.sql.flink import types as f
from millpond.sql.flink.catalog import FlinkCatalog, Stored, View
from millpond.sql.flink.queries import translate
from millpond.sql.flink.rules.registry import find_rules
from millpond.sql.flink.syntax import nodes as n
from millpond.sql.flink.syntax.queries import QueryParser
from millpond.sql.flink.syntax.tokens import Place, Token, statements

WITHOUT_FLINK = "run it without --engine flink"
_WINDOWS = ("tumble", "hop", "cumulate", "session")
_ADDED_BY_SQRL = """to_jsonb jsonb_to_string jsonb_exists jsonb_query jsonb_extract jsonb_array jsonb_object
jsonb_concat jsonb_array_agg jsonb_object_agg double_to_vector vector_to_double cosine_similarity cosine_distance
euclidean_distance center text_search hash_columns format ilike every bool_and bool_or"""
NOT_IN_FLINK = frozenset(_ADDED_BY_SQRL.split())
_RANK = "_mp_rank"


class PassageWriter:
    """Writes the SQL of one catalog. `name_of` gives a table's name in the job, and sees to it that it is defined."""

    def __init__(self, catalog: FlinkCatalog, name_of: Callable[[Stored, Place], str]) -> None:
        self._catalog = catalog
        self._name_of = name_of

    def query(self, query: n.QueryNode) -> str:
        if isinstance(query, n.Addition):
            return self._with_column(query)
        if isinstance(query, n.Latest):
            return self._latest(query)
        source = query.source if isinstance(query, n.Select) else None
        if isinstance(source, n.Derived) and source.names and source.at == query.at:
            return self.query(source.query)  # CREATE VIEW with a list of columns, which the job's view has too.
        tokens = _statement_at(query.at)
        if tokens[0].key == "EXPORT":
            assert isinstance(source, n.TableReference)
            return f"SELECT * FROM {self._table(source)}"
        parser = QueryParser(tokens)
        while not parser.sees_query():
            parser.take()
        passage = tokens[parser.position : -1]
        if query.order and query.limit is None and not query.offset:
            passage = _without_order(passage)
        return self._written(passage, query)

    def expression(self, expression: n.Expression, name_at: Place) -> str:
        """The expression of `name AS ...` or `name := ...`."""
        parser = _parser_at(name_at)
        parser.dotted_name()
        parser.take()
        start = parser.position
        parser.expression()
        return self._written(parser.tokens[start : parser.position], expression)

    def _with_column(self, query: n.Addition) -> str:
        columns = self._columns(query.query)
        kept = [f.quoted(name) for name in columns if name != query.name]
        items = [*kept, f"{self.expression(query.value, query.at)} AS {f.quoted(query.name)}"]
        names = ", ".join(map(f.quoted, columns))
        return f"SELECT {', '.join(items)}\nFROM ({self.query(query.query)}) AS `_mp_rows` ({names})"

    def _latest(self, query: n.Latest) -> str:
        if query.only_changes:
            raise query.at.error("the hint filtered_distinct_order cannot run on Flink", WITHOUT_FLINK)
        tokens = _statement_at(query.at)[:-1]
        ranking = self._written(tokens[len(_without_order(tokens)) :], query.ranking)
        key = ", ".join(".".join(map(f.quoted, name.parts)) for name in query.key)
        ranked = f"SELECT *, ROW_NUMBER() OVER (PARTITION BY {key} {ranking}) AS `{_RANK}`"
        columns = ", ".join(map(f.quoted, self._columns(query)))
        return f"SELECT {columns}\nFROM ({ranked} FROM {self._table(query.source)})\nWHERE `{_RANK}` = 1"

    def _columns(self, query: n.QueryNode) -> list[str]:
        return [column.name for column in translate(View("", query, self._catalog)).shape.columns]

    def _table(self, reference: n.TableReference) -> str:
        name = ".".join(reference.parts)
        table = self._catalog.tables[name]
        if not isinstance(table, Stored):
            raise reference.at.error(f"'{name}' runs on request, and so cannot run on Flink", "define it as a table")
        return f.quoted(self._name_of(table, reference.at))

    def _written(self, tokens: list[Token], tree: object) -> str:
        """The tokens with their own spacing and no comments, and with the job's names for tables."""
        words = [token.text for token in tokens]
        positions = {token.at.offset: index for index, token in enumerate(tokens)}
        nodes = list(_nodes(tree))
        local_names = {cte.alias for node in nodes if isinstance(node, n.QueryNode) for cte in node.ctes}
        arguments = [node.source for node in nodes if isinstance(node, n.TableArgument)]
        for node in nodes:
            self._refuse_foreign(node)
            if isinstance(node, n.TableReference) and ".".join(node.parts) not in local_names:
                start = positions[node.at.offset]
                name = self._table(node)
                own_name = f.quoted(node.parts[-1])
                if name != own_name and not (node.alias or node.as_of or node in arguments):
                    name += f" AS {own_name}"
                length = 2 * len(node.parts) - 1
                words[start : start + length] = [name, *[""] * (length - 1)]
            elif isinstance(node, n.FunctionCall) and node.name == "noop":
                # Always true, but Flink cannot tell, so it keeps the arguments and the filter where they are.
                start = positions[node.at.offset]
                words[start] = "(CHAR_LENGTH(JSON_ARRAY"
                words[_closing(tokens, start + 1)] += ") > 0)"
            elif isinstance(node, n.FunctionCall) and node.name == "split":
                # With a separator in front, empty text has one part, as it has in DataSQRL's SPLIT.
                start = positions[node.at.offset]
                separator = positions[_plain_separator(node).at.offset]
                words[start] = "ARRAY_SLICE(SPLIT"
                words[start + 1] += f"{tokens[separator].text} || ("
                words[separator - 1] = "),"
                words[_closing(tokens, start + 1)] += ", 2)"
        gaps = ["", *map(_gap, tokens, tokens[1:])]
        return "".join(gap + word for gap, word in zip(gaps, words, strict=True))

    def _refuse_foreign(self, node: object) -> None:
        if isinstance(node, n.TableCall) and ".".join(node.parts).lower() not in _WINDOWS:
            raise node.at.error(f"the table function {node.parts[-1]} cannot run on Flink", WITHOUT_FLINK)
        if isinstance(node, n.Cast):
            refuse_foreign_type(node.type, node.at)
        if not isinstance(node, n.FunctionCall):
            return
        if node.name in self._catalog.user_functions:
            raise node.at.error(f"the Python function {node.name} cannot run on Flink", WITHOUT_FLINK)
        rules = find_rules(self._catalog.functions.get(node.name, node.name))
        is_imported = bool(rules and rules[0].library) or node.name in self._catalog.functions
        if is_imported or node.name in NOT_IN_FLINK:
            raise node.at.error(f"Flink has no function {node.name.upper()}", WITHOUT_FLINK)


def _plain_separator(call: n.FunctionCall) -> n.Constant:
    separator = call.arguments[1]
    if not isinstance(separator, n.Constant) or not re.fullmatch(r"[^\\.^$|?*+()\[\]{}]+", separator.text):
        hint = "give it a literal with no special characters, or use REGEXP_EXTRACT_ALL"
        raise separator.at.error("on Flink, SPLIT cannot take a regular expression", hint)
    return separator


def surely_updates(view: View) -> bool:
    """Whether a stream's later rows change this query's earlier ones. Where that is in doubt, Flink decides."""
    for node in _nodes(view.query):
        if isinstance(node, n.Latest) and node.ranking and node.ranking[0].descending:
            return True
        if isinstance(node, n.Select) and node.group and not any(map(_is_window, _nodes(node.group))):
            return True
        if isinstance(node, n.TableReference) and not node.as_of:
            table = view.catalog.tables.get(".".join(node.parts))
            if isinstance(table, Stored) and table.updates and table.definition and surely_updates(table.definition):
                return True
    return False


def _is_window(node: object) -> bool:
    if isinstance(node, n.Name):
        return node.parts[-1] in ("window_start", "window_end")
    return isinstance(node, n.FunctionCall) and node.name in _WINDOWS


def refuse_foreign_type(type_: f.Type, at: Place) -> None:
    for kind in ("JSONB", "VECTOR"):
        if type_.holds(kind):
            raise at.error(f"Flink has no type {kind}", WITHOUT_FLINK)


@lru_cache(maxsize=16)
def _statements(text: Text) -> list[list[Token]]:
    return list(statements(text))


def _statement_at(at: Place) -> list[Token]:
    return next(tokens for tokens in _statements(at.text) if tokens[-1].at.offset >= at.offset)


def _parser_at(at: Place) -> QueryParser:
    parser = QueryParser(_statement_at(at))
    while parser.at.offset < at.offset:
        parser.take()
    return parser


def _nodes(tree: object) -> Iterator[object]:
    """Every node of a syntax tree."""
    if isinstance(tree, list | tuple) and not isinstance(tree, Place):
        for item in tree:
            yield from _nodes(item)
    elif is_dataclass(tree) and not isinstance(tree, f.Type):
        yield tree
        for field in fields(tree):
            yield from _nodes(getattr(tree, field.name))


def _depths(tokens: list[Token]) -> Iterator[int]:
    """How many parentheses are open after each token."""
    depth = 0
    for token in tokens:
        depth += {"(": 1, ")": -1}.get(token.key, 0)
        yield depth


def _closing(tokens: list[Token], opening: int) -> int:
    return opening + list(_depths(tokens[opening:])).index(0)


def _without_order(tokens: list[Token]) -> list[Token]:
    """A stream cannot be sorted, and a table's order only concerns the API."""
    for index, depth in enumerate(_depths(tokens)):
        if depth == 0 and tokens[index].key == "ORDER":
            return tokens[:index]
    return tokens


def _gap(before: Token, token: Token) -> str:
    gap = token.at.text.value[before.at.offset + len(before.text) : token.at.offset]
    if not gap.strip():
        return gap
    return "\n" if "\n" in gap else " "
