"""The table of rules, and how one is applied.

    rule("lpad", "STRING, INT, STRING -> STRING", "lpad($0, $1, $2)")

A parameter is a type, to which the argument is converted, or a family in `_FAMILIES`. `T` and `[T]` stand for one
common type and for an array of it, `=x` gives a default and `...` repeats. The result is a type, `T`, `[T]` or `$0`. It
is null only if an argument is, unless it ends in `?` (it may always be) or `!` (never). A body is a template for
`terms.fill`, or a function. Of the rules for one name, the first that fits is used.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple, TypeVar

from millpond.diagnostics import Text
from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce, unify
from millpond.sql.flink.syntax.data_types import data_type
from millpond.sql.flink.syntax.tokens import Cursor, statements
from millpond.sql.flink.terms import Refusal, Term, fill, spark_cast
from millpond.sql.rule_table import RuleTable
from millpond.sql.trees import Node, own

_TOPICS = ("operators", "aggregates", "texts", "times", "numbers", "collections", "documents", "libraries")
"""In the order in which they are loaded, until a name is found."""
_CONVERTED = {
    "INT": f.INTEGERS,
    "BIGINT": f.INTEGERS,
    "DOUBLE": f.NUMBERS,
    "TIMESTAMP": f.DATETIMES,
    "TIMESTAMP_LTZ": f.DATETIMES,
}
_FAMILIES = {
    "NUMBER": f.NUMBERS,
    "INTEGER": f.INTEGERS,
    "DATETIME": f.DATETIMES,
    "SPAN": f.INTERVALS,
    **{kind: (kind,) for kind in ("NULL", "ARRAY", *f.INTERVALS)},
    "MAP": ("MAP", "MULTISET"),
    "[T]": ("ARRAY",),
}

Kind = Literal["scalar", "aggregate", "window"]
Body = Callable[..., Term | Node]
_B = TypeVar("_B", bound=Body)


class FlinkRule(NamedTuple):
    """How a Flink function with one signature is written in Spark SQL."""

    parameters: tuple[str, ...]
    result: str
    body: str | Body | None
    """None where only the type is known."""
    kind: Kind
    library: str | None
    """What has to be imported first."""


@dataclass
class FlinkCall:
    """One call of a function: what its rule may need besides the arguments."""

    name: str
    aggregate: Callable[[Node], Node] | None = None
    distinct: bool = False
    ignore_nulls: bool = False
    arrival: Term | None = None
    """The order in which an aggregate meets its rows, where they have one."""
    on_request: bool = False
    """The query runs on request, where upstream's database would run it."""
    is_ordered: bool = False
    """It is computed over a window that has an order."""
    is_lacking: bool = False

    def fill(self, template: str, *values: Term | Node | str | int) -> Node:
        return fill(template, *values, aggregate=self.aggregate)

    def constant(self, value: Term, what: str) -> str:
        if value.constant is None:
            raise Refusal(f"the {what} of {self.name.upper()} must be a literal")
        return str(value.constant)


_RULES = RuleTable[FlinkRule]("millpond.sql.flink.rules", _TOPICS)
find_rules = _RULES.find


def rule(
    names: str, signature: str, body: str | Body | None, kind: Kind = "scalar", library: str | None = None
) -> None:
    parameters, _, result = signature.partition("->")
    entry = FlinkRule(tuple(filter(None, parameters.strip().split(", "))), result.strip(), body, kind, library)
    for name in names.split(", "):
        _RULES.add(name, entry)


def function(names: str, signature: str, kind: Kind = "scalar") -> Callable[[_B], _B]:
    def register(body: _B) -> _B:
        rule(names, signature, body, kind)
        return body

    return register


def names_in(library: str | None) -> list[str]:
    """The functions of a library, or with None those that are built in."""
    return [name for name in _RULES.names() if find_rules(name)[0].library == library and name.isidentifier()]


def apply(call: FlinkCall | str, *arguments: Term) -> Term:
    call = FlinkCall(call) if isinstance(call, str) else call
    rules = find_rules(call.name)
    for found in rules:
        if (parameters := _parameters(found, arguments)) is not None:
            return _applied(found, call, parameters, arguments)
    given = ", ".join(str(argument.type) for argument in arguments)
    if not call.name.isidentifier():
        raise Refusal(f"the operator {call.name.upper()} does not take ({given})", "CAST one of the values")
    accepted = " or ".join(f"({', '.join(found.parameters)})" for found in rules)
    raise Refusal(f"{call.name.upper()} does not take ({given})", f"it takes {accepted}")


def _parameters(found: FlinkRule, arguments: Sequence[Term]) -> list[str] | None:
    parameters = list(found.parameters)
    if parameters and parameters[-1].endswith("..."):
        parameters[-1:] = [parameters[-1][:-3]] * (len(arguments) - len(parameters) + 1)
    if len(arguments) > len(parameters) or any("=" not in rest for rest in parameters[len(arguments) :]):
        return None
    for argument, parameter in zip(arguments, parameters, strict=False):
        name = parameter.partition("=")[0]
        kind = argument.type.kind
        is_open = name in ("ANY", "T") or (kind == "NULL" and name not in _FAMILIES)
        if not is_open and kind not in (_FAMILIES.get(name) or _CONVERTED.get(name) or (name,)):
            return None
    return parameters


def _applied(found: FlinkRule, call: FlinkCall, parameters: list[str], arguments: Sequence[Term]) -> Term:
    values = [*arguments, *(_default(parameter) for parameter in parameters[len(arguments) :])]
    names = [parameter.partition("=")[0] for parameter in parameters]
    generic = [i for i, name in enumerate(names) if name in ("T", "[T]")]
    samples = [values[i] if names[i] == "T" else Term(own(0), values[i].type.items[0]) for i in generic]
    common = unify(samples)[1] if generic else f.NULL
    types = {"T": common, "[T]": f.array(common)}
    for index, name in enumerate(names):
        if name in types or not (name in _FAMILIES or name == "ANY"):
            values[index] = coerce(values[index], types.get(name) or _type(name))
    body = found.body
    call.is_lacking = body is None
    outcome = call.fill(body or "NULL", *values) if body is None or isinstance(body, str) else body(call, *values)
    if isinstance(outcome, Term):
        return outcome
    name = found.result.rstrip("?!")
    result = values[0].type if name == "$0" else types.get(name) or _type(name)
    nullable = {"?": True, "!": False}.get(found.result[-1], any(value.type.nullable for value in values))
    return Term(outcome if name == "BOOLEAN" else spark_cast(outcome, result), result.or_null(nullable))


def _default(parameter: str) -> Term:
    name, _, text = parameter.partition("=")
    value = text[1:-1] if text.startswith("'") else int(text)
    return Term(own(value), (f.STRING if name == "STRING" else f.INT).or_null(False), value)


@cache
def _type(text: str) -> f.Type:
    if text in f.INTERVALS:
        return f.Type(text)
    return data_type(Cursor(next(statements(Text(text)))))
