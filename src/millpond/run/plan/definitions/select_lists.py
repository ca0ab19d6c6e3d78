"""Tells from a query's tokens which columns can be added to it, or to its inputs, with no other effect."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from millpond.run.plan.definitions.derivation import OpenColumn, digest

AGGREGATES = frozenset(
    {"count", "count_if", "sum", "min", "max", "avg", "mean", "median", "first", "last", "any_value", "min_by"}
    | {"max_by", "collect_list", "collect_set", "array_agg", "listagg", "approx_count_distinct", "stddev", "variance"}
)
_GENERATORS = {"explode", "explode_outer", "posexplode", "posexplode_outer", "inline", "inline_outer", "stack"}
_SET_OPERATORS = {"union", "intersect", "except", "minus"}
_SEEING_ALIASES = {"group", "having", "order", "sort", "cluster", "distribute", "qualify", "window"}


class SplitQuery(NamedTuple):
    """A query, as the items of its last select list that affect nothing else, and all the rest."""

    core: object
    """None if the query only adds columns to its one table."""
    columns: list[OpenColumn]


def passes_new_columns(tokens: Sequence[str]) -> bool:
    """Whether a new column of one of its tables leaves the rows and the other columns of a query as they are."""
    words = set(tokens)
    if words & {"natural", "pivot", "unpivot"}:
        return False
    has_star = False
    functions = [""]
    for index, token in enumerate(tokens if "*" in words else ()):
        before = tokens[index - 1]
        if token == "(":
            functions.append(before)
        elif token == "select":
            functions[-1] = ""
        elif token == ")" and len(functions) > 1:
            functions.pop()
        elif token == "*" and before in ("select", "distinct", "all", ",", ".", "("):
            if functions[-1] and (functions[-1], before) != ("count", "("):
                return False
            has_star = has_star or not functions[-1]
    takes_all_columns = has_star or "table" in words or tokens[:1] == ["from"]
    return not (takes_all_columns and words & {"distinct", "all", *_SET_OPERATORS})


def split_query(tokens: list[str], given: Sequence[OpenColumn]) -> SplitQuery:
    """`given` are the known columns of its tables."""
    # What a name means depends on all the columns and aliases that have it.
    in_tables: dict[str, list[str]] = {}
    for column in given:
        in_tables.setdefault(column.name, []).append(column.digest)
    whole = SplitQuery((tokens, _meanings_in(tokens, in_tables)), [])
    outer = _outer_tokens(tokens)
    starts = [index for index, token in outer if token == "select"]
    is_combined = any(token in _SET_OPERATORS and tokens[index - 1] != "*" for index, token in outer)
    if len(starts) != 1 or is_combined or tokens[starts[0] + 1 : starts[0] + 2] == ["distinct"]:
        return whole
    start = starts[0]
    outer = [(index, token) for index, token in outer if index > start and tokens[index - 1] not in (".", "as")]
    ends = (index for index, token in outer if token == "from" and tokens[index - 1] != "distinct")
    end = next(ends, len(tokens))
    commas = [index for index, token in outer if token == "," and index < end]
    items = [tokens[left + 1 : right] for left, right in zip([start, *commas], [*commas, end], strict=True)]
    last_clauses = next((tokens[index:] for index, token in outer if index > end and token in _SEEING_ALIASES), [])
    ordinals = _ordinals(last_clauses)
    if not all(items) or "all" in last_clauses or (ordinals and any(item[-1] == "*" for item in items)):
        return whole

    meanings = dict(in_tables)
    columns = []
    for item in items:
        has_alias = _has_alias(item)
        expression = item[:-1] if has_alias else item
        column = OpenColumn(_name(item[-1]), digest(item, _meanings_in(expression, meanings)))
        columns.append(column)
        if has_alias:
            meanings[column.name] = [*meanings.get(column.name, ()), column.digest]

    rest = [*tokens[: start + 1], *tokens[end:]]
    generators = [item for item in items if not _GENERATORS.isdisjoint(item)]
    makes_one_row = "group" not in last_clauses and any(map(_is_aggregate, items))
    if rest == ["select", "from", "$0"] and ["*"] in items and not generators:
        return SplitQuery(None, columns)
    numbered = [items[ordinal - 1 : ordinal] for ordinal in ordinals]
    names = (_meanings_in(rest, in_tables), _meanings_in(last_clauses, meanings))
    return SplitQuery((rest, generators, numbered, makes_one_row, names), columns)


def _outer_tokens(tokens: Sequence[str]) -> list[tuple[int, str]]:
    """The tokens outside all parentheses, each with its index."""
    outer = []
    depth = 0
    for index, token in enumerate(tokens):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        elif depth == 0:
            outer.append((index, token))
    return outer


def _ordinals(clauses: Sequence[str]) -> list[int]:
    """The numbers that may refer to items of the select list."""
    numbers = ((index, token) for index, token in enumerate(clauses) if token.isdecimal() and len(token) < 6)
    return [int(token) for index, token in numbers if clauses[index - 1] in ("by", ",", "(")]


def _name(token: str) -> str:
    return token.strip("`").lower()


def _has_alias(item: Sequence[str]) -> bool:
    return len(item) > 1 and item[-1] not in (")", "]", "*") and (item[-2][-1].isalnum() or item[-2][-1] in ")]'\"`_")


def _meanings_in(tokens: Sequence[str], meanings: dict[str, list[str]]) -> list[list[str]]:
    return [meanings[name] for name in map(_name, tokens) if name in meanings] if meanings else []


def _is_aggregate(item: Sequence[str]) -> bool:
    return "(" in item and not AGGREGATES.isdisjoint(item) and "over" not in item and "select" not in item
