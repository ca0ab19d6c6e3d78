"""The rules that a Delta table sets for its rows, each as a condition that is true for a row which breaks it."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import Any

from sqlglot import exp

from millpond import sql
from millpond.diagnostics import Text
from millpond.engines import trees
from millpond.stores.tables.delta.format.columns import DeltaColumns, metadata_of
from millpond.stores.tables.delta.format.protocol import CONSTRAINT

_DECLARED_TYPE = "__CHAR_VARCHAR_TYPE_STRING"
"""Where Spark notes a type with `char(n)` or `varchar(n)` in it."""
_Rule = tuple[str, trees.Node]


def broken_rules(columns: DeltaColumns, configuration: Mapping[str, str]) -> dict[str, trees.Node]:
    """By the words for each rule."""
    rules: dict[str, trees.Node] = {}
    for field in columns.struct["fields"]:
        name = field["name"]
        rules |= dict(_of_field(name, trees.column(name), field, None))
        if text := metadata_of(field).get("delta.generationExpression"):
            rules[f"the generated column '{name}' ({text})"] = trees.not_(trees.same(trees.column(name), _parsed(text)))
    for _, field in columns.fields():
        if invariant := metadata_of(field).get("delta.invariants"):
            text = json.loads(invariant)["expression"]["expression"]
            rules[f"the invariant ({text})"] = _fails(text)
    for name, text in configuration.items():
        if name.startswith(CONSTRAINT):
            rules[f"the constraint {name.removeprefix(CONSTRAINT)} ({text})"] = _fails(text)
    return rules


def _parsed(text: str) -> trees.Node:
    return sql.parse_expression(Text(f"({text})"))


def _fails(condition: str) -> trees.Node:
    return trees.not_(trees.same(_parsed(condition), trees.literal(True)))


def _of_field(path: str, value: trees.Node, field: Mapping[str, Any], declared: exp.DataType | None) -> Iterator[_Rule]:
    if text := metadata_of(field).get(_DECLARED_TYPE):
        declared = exp.DataType.build(text, dialect="hive")  # sqlglot's Spark dialect drops the lengths.
    return _of_value(path, value, field["type"], declared, may_be_null=field["nullable"])


def _of_value(
    path: str, value: trees.Node, type_: Any, declared: exp.DataType | None, *, may_be_null: bool
) -> Iterator[_Rule]:
    """NOT NULL and the length of texts, at any depth."""
    if not may_be_null:
        yield f"NOT NULL on '{path}'", trees.is_null(value.copy())
    inner = declared.expressions if declared else []
    if isinstance(type_, str):
        if type_ == "string" and inner:
            length = int(inner[0].name)
            yield f"the length of {length} for '{path}'", trees.call("length", value.copy()) > trees.literal(length)
    elif type_["type"] == "struct":
        declared_fields = {one.name.lower(): one.args.get("kind") for one in inner}
        for field in type_["fields"]:
            name = field["name"]
            found = _of_field(f"{path}.{name}", trees.member(value, name), field, declared_fields.get(name.lower()))
            for rule, broken in found:
                yield rule, trees.all_of([trees.not_(trees.is_null(value.copy())), broken])
    else:
        item = f"item{path.count('.')}"
        for index, (part, items, allows_null) in enumerate(_lists(value, type_)):
            of_part = inner[index] if inner else None
            found = _of_value(
                f"{path}.{part}", trees.column(item), type_[f"{part}Type"], of_part, may_be_null=allows_null
            )
            for rule, broken in found:
                yield rule, trees.call("array_contains", trees.each(items.copy(), item, broken), trees.literal(True))


def _lists(value: trees.Node, type_: Mapping[str, Any]) -> list[tuple[str, trees.Node, bool]]:
    """The lists inside an array or a map: each one's name, its items, and whether they may be null."""
    if type_["type"] == "array":
        return [("element", value, type_["containsNull"])]
    return [
        ("key", trees.call("map_keys", value.copy()), True),
        ("value", trees.call("map_values", value.copy()), type_["valueContainsNull"]),
    ]
