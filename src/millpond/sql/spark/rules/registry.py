"""The table of rules, and how one is applied.

    rule("lpad", "string, int, string=' ' -> string", "lpad($0, $1, $2)")

A rule has a function's names, a signature (see `signatures`) and a body: a DuckDB template, or a function of the
call and its arguments. Of the rules for one name, the first whose signature fits is used. In a template,
`FAIL(message)` and `CHECKED(...)` follow the ANSI mode, `LOCAL(...)` and `INSTANT(...)` convert by the session's time
zone, and `@corr($0; $1 WHERE condition)` is an aggregate that gets the call's DISTINCT, FILTER and OVER.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeVar

from millpond.sql import types as t
from millpond.sql.rule_table import RuleTable
from millpond.sql.spark.rules.signatures import LAMBDA, Signature
from millpond.sql.spark.translation import zones
from millpond.sql.spark.translation.casts import cast
from millpond.sql.spark.translation.coercion import UNORDERED
from millpond.sql.spark.translation.constants import constant
from millpond.sql.spark.translation.values import Mistake, Mode, Unsupported, Value, closing_parenthesis, typed, unknown

TOPICS = (
    *("operators", "conditionals", "aggregates", "strings", "dates", "date_texts", "maths", "patterns", "collections"),
    *("lambdas", "generators", "text_search", "encodings", "documents", "statistics", "formats", "series"),
    *("variants", "records", "context"),
)
"""In the order in which they are loaded, until a name is found."""

Kind = Literal["scalar", "aggregate", "window", "generator"]
Body = Callable[..., Value | str]
_B = TypeVar("_B", bound=Body)
_MACRO = re.compile(r"'[^']*'|\"[^\"]*\"|(@\w+|\bLOCAL|\bINSTANT)\(")


class Rule(NamedTuple):
    """How a Spark function with one signature is written in DuckDB's SQL."""

    signature: Signature
    body: str | Body
    kind: Kind
    strict: bool
    """Any null argument gives null, which the template does not see to itself."""
    compares: bool
    """It tests its arguments, or their elements, for equality."""
    trying: bool
    volatile: bool
    """Two calls with the same arguments may give two results."""
    slow: str
    """When the work is done in Python, for the documentation."""


@dataclass
class Call:
    """One call of a function: what its rule may need besides the arguments."""

    name: str
    mode: Mode
    depth: int = 0
    """How many lambdas are around the call."""
    aggregate: Callable[[str, str, str], str] | None = None
    """Takes a DuckDB aggregate's name, arguments and condition, and gives the column that will hold its result."""
    distinct: bool = False
    ignore_nulls: bool | None = None
    order: Sequence[tuple[Value, str]] = ()
    """WITHIN GROUP: each key with its direction."""
    windowed: bool = False
    column: str = ""
    """Set by a generator whose items are one column of this name, and not structs to be spread out."""
    column_of: Callable[[str], str] | None = None
    """Repeats each input row for each item of a list, and gives the column that holds the item."""

    def __post_init__(self) -> None:
        self.session = self.mode
        """The mode outside a `try_` function, which still decides how its arguments are coerced."""

    def fill(self, template: str, *arguments: Value | str) -> str:
        outer, aggregates = _expand(template, self.mode.zone, len(arguments))
        results = []
        for name, inner, condition in aggregates:
            assert self.aggregate
            results.append(self.aggregate(name, self._each(inner, arguments), self._each(condition, arguments)))
        return self.mode.fill(outer, *arguments, *results)

    def _each(self, parts: tuple[str, ...], arguments: Sequence[Value | str]) -> str:
        return ", ".join(self.mode.fill(part, *arguments) for part in parts)

    def cast(self, value: Value, target: t.DataType) -> Value:
        return cast(value, target, self.mode)

    def constant(self, value: Value, what: str) -> Any:
        return constant(value, f"the {what} of {self.name}")

    def apply(self, name: str, *arguments: Value) -> Value:
        """Another of Spark's functions, in terms of which this one is defined."""
        return apply_rule(Call(name, self.mode, self.depth, self.aggregate, self.distinct), arguments)


_RULES = RuleTable[Rule]("millpond.sql.spark.rules", TOPICS)
find_rules = _RULES.find
all_names = _RULES.names


def rule(
    names: str,
    signature: str,
    body: str | Body,
    *,
    kind: Kind = "scalar",
    strict: bool = False,
    compares: bool = False,
    volatile: bool = False,
    slow: str = "",
) -> None:
    """A name such as `?to_date` declares both `to_date` and `try_to_date`."""
    parsed = Signature(signature)
    for name in names.split():
        entry = Rule(parsed, body, kind, strict, compares, name.startswith("try_"), volatile, slow)
        _RULES.add(name.lstrip("?"), entry)
        if name.startswith("?"):
            _RULES.add(f"try_{name[1:]}", entry._replace(trying=True))


def function(names: str, signature: str, **options: Any) -> Callable[[_B], _B]:
    def register(body: _B) -> _B:
        rule(names, signature, body, **options)
        return body

    return register


def apply_rule(call: Call, arguments: Sequence[Value]) -> Value:
    """Translates a call by the first rule that fits its arguments."""
    casts = [] if call.mode.casts is None else call.mode.casts
    earlier = len(casts)
    call.mode = call.mode.over(arguments)._replace(casts=casts)
    call.session = call.session.over(arguments)._replace(casts=casts)
    translated = _translated(call, arguments)
    result = translated.computed_from(_as_used(arguments, casts[earlier:]))
    if find_rules(call.name)[0].volatile:
        return result._replace(is_volatile=True)
    return result


def _as_used(arguments: Sequence[Value], casts: Sequence[Value]) -> Sequence[Value]:
    """The arguments, with its casts in place of each one that a rule has cast."""
    if not casts:
        return arguments
    inside = {id(operand) for one in casts for operand in one.operands}
    return [value for value in (*arguments, *casts) if id(value) not in inside]


def _translated(call: Call, arguments: Sequence[Value]) -> Value:
    found, targets, defaults, result, undecided = _choose(call.name, tuple([a.type for a in arguments]), call.mode.ansi)
    if undecided:
        if found.kind != "scalar" and call.aggregate:
            return Value(result or t.UNKNOWN, call.aggregate("first", unknown(*arguments).sql, ""))
        return unknown(*arguments, type_=result or t.UNKNOWN)
    values = [*(cast(value, target, call.mode) for value, target in zip(arguments, targets, strict=True)), *defaults]
    if found.trying:
        call.mode = call.mode.tried()
    if not isinstance(found.body, str):
        outcome = found.body(call, *values)
    elif found.strict and (nullable := [f"${i} IS NOT NULL" for i, v in enumerate(values) if v.literal is None]):
        outcome = call.fill(f"CASE WHEN {' AND '.join(nullable)} THEN {found.body} END", *values)
    else:
        outcome = call.fill(found.body, *values)
    if isinstance(outcome, Value):
        return outcome
    assert result
    return Value(result, f"({outcome})") if result is t.BOOLEAN else typed(outcome, result)


@lru_cache(maxsize=8192)
def _choose(
    name: str, types: tuple[t.DataType, ...], ansi: bool
) -> tuple[Rule, list[t.DataType], list[Value], t.DataType | None, bool]:
    """The rule, the types of its arguments, its defaults, its result type, and whether a type is still unknown."""
    rules = find_rules(name)
    fitting = ((found, found.signature.targets(types, ansi)) for found in rules)
    matches = ((found, targets) for found, targets in fitting if targets is not None)
    for found, targets in matches:
        if found.compares and any(t.holds(type_, *UNORDERED) for type_ in types):
            raise Mistake(f"{name} cannot compare maps or variants", "use sort_array(map_entries(...)), or a cast")
        result = found.signature.result_type(targets)
        undecided = any(t.holds(type_, t.UNKNOWN) for type_ in types)
        if undecided and (LAMBDA in types or any(other.signature.result_type(to) != result for other, to in matches)):
            result = result if result is t.BOOLEAN else None
        return found, targets, found.signature.defaults(len(types)), result, undecided
    given = ", ".join(map(str, types))
    if t.TIME in types:
        raise Unsupported(f"{name} of ({given})")
    if not name[0].isalpha():
        raise Mistake(f"the operator {name} does not take ({given})")
    accepted = " or ".join(dict.fromkeys(str(found.signature) for found in rules))
    raise Mistake(f"{name} does not take ({given})", f"it takes {accepted}")


_Aggregate = tuple[str, tuple[str, ...], tuple[str, ...]]


@lru_cache(maxsize=4096)
def _expand(template: str, zone: str, count: int) -> tuple[str, tuple[_Aggregate, ...]]:
    """Writes out the zone conversions, and turns each aggregate into one more placeholder."""
    aggregates: list[_Aggregate] = []

    def expand(text: str) -> str:
        match = next((match for match in _MACRO.finditer(text) if match[1]), None)
        if not match:
            return text
        end = closing_parenthesis(text, match.end() - 1)
        inner = expand(text[match.end() : end])
        if match[1].startswith("@"):
            arguments, _, condition = inner.partition(" WHERE ")
            aggregates.append((match[1][1:], tuple(arguments.split("; ")), (condition,)))
            replacement = f"${count + len(aggregates) - 1}"
        else:
            replacement = (zones.to_local if match[1] == "LOCAL" else zones.to_instant)(f"({inner})", zone)
        return text[: match.start()] + replacement + expand(text[end + 1 :])

    return expand(template), tuple(aggregates)
