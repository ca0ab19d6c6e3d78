"""Matches a call's arguments against a signature such as `string, int, string=' ' -> string`.

A parameter is a type, to which the argument is cast implicitly, or one of the kinds in `_KINDS`. `a|b` takes either,
`a!` takes no cast, `a!b|c` casts only `b` and `c`, `a?` is optional, `a=1` has a default and `a...` repeats. All `T`
and `array<T>` share one type; `S` is the same but keeps strings apart from other types, and `N` also widens no decimal.
The result is a type, `T`, `array<T>`, or `$0` for the type of the first argument; without one, the rule works it out.
"""

from __future__ import annotations

import re
from ast import literal_eval
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from millpond.sql import types as t
from millpond.sql.ddl import parse_query_type
from millpond.sql.spark.translation.coercion import casts_implicitly, common_type, is_numeric
from millpond.sql.spark.translation.values import Value, literal

LAMBDA = t.Primitive("function")

# What a kind accepts, and what a null and a string become.
_KINDS: dict[str, tuple[Callable[[t.DataType], bool], t.DataType | None, t.DataType | None]] = {
    "any": (lambda type_: type_ != LAMBDA, None, None),
    "numeric": (is_numeric, t.DOUBLE, t.DOUBLE),
    "integral": (lambda type_: type_ in t.INTEGERS, t.INT, None),
    "decimal": (lambda type_: isinstance(type_, t.DecimalType), None, None),
    "array": (lambda type_: isinstance(type_, t.ArrayType), t.ArrayType(t.VOID), None),
    "map": (lambda type_: isinstance(type_, t.MapType), t.MapType(t.VOID, t.VOID), None),
    "struct": (lambda type_: isinstance(type_, t.StructType), None, None),
    "months": (lambda type_: isinstance(type_, t.IntervalType) and type_.in_months, None, None),
    "duration": (lambda type_: isinstance(type_, t.IntervalType) and not type_.in_months, None, None),
    "function": (lambda type_: type_ == LAMBDA, None, None),
}
_SHARED = {**dict.fromkeys("TSN", _KINDS["any"]), **{f"array<{letter}>": _KINDS["array"] for letter in "TSN"}}
_KINDS |= _SHARED
_PARAMETER = re.compile(r"([^!?=.]+)(![\w|]*)?(\?|\.\.\.|=.*)?", re.DOTALL)
_SQL_DEFAULTS = {"=None": "=NULL", "=True": "=true", "=False": "=false"}


class SignatureParameter(NamedTuple):
    """One parameter of a function, with the types that it takes."""

    kinds: tuple[str, ...]
    sources: tuple[str, ...] | None
    """What may be cast, if not everything that Spark usually casts."""
    suffix: str

    def accept(self, type_: t.DataType, ansi: bool) -> t.DataType | None:
        """The type that such an argument is cast to."""
        if type_ == t.UNKNOWN:
            return type_
        casts = self.sources is None or _is_among(type_, self.sources)
        if _is_among(type_, self.kinds) and (casts or type_ != t.VOID or "void" in self.kinds):
            return type_
        for kind in self.kinds if casts and type_ != LAMBDA else ():
            if kind not in _KINDS:
                target = parse_query_type(kind) if casts_implicitly(type_, parse_query_type(kind), ansi) else None
            elif type_ in (t.VOID, t.STRING):
                _, for_null, for_string = _KINDS[kind]
                target = for_null if type_ == t.VOID else for_string
            else:
                target = None
            if target:
                return target
        return None

    def __str__(self) -> str:
        """As users see it: every shared type is `T`, and a default is a literal of Spark SQL."""
        kinds = (re.sub("[SN]", "T", kind) if kind in _SHARED else kind for kind in self.kinds)
        return "|".join(kinds) + _SQL_DEFAULTS.get(self.suffix, self.suffix)


class Signature:
    """The types that a function takes, and the type that it gives."""

    def __init__(self, text: str) -> None:
        self.written, _, self.result = (part.strip() for part in text.partition("->"))

    @cached_property
    def parameters(self) -> list[SignatureParameter]:
        matches = [_PARAMETER.fullmatch(part) for part in self.written.split(", ") if part]
        return [
            SignatureParameter(
                tuple(match[1].split("|")), tuple(re.findall(r"\w+", match[2])) if match[2] else None, match[3] or ""
            )
            for match in matches
            if match
        ]

    def targets(self, types: Sequence[t.DataType], ansi: bool) -> list[t.DataType] | None:
        """The type that each argument is cast to, if the arguments fit."""
        parameters = self.parameters
        if parameters and parameters[-1].suffix == "...":
            parameters = parameters + parameters[-1:] * (len(types) - len(parameters))
        if len(types) > len(parameters) or not all(parameter.suffix for parameter in parameters[len(types) :]):
            return None
        targets = []
        for parameter, type_ in zip(parameters, types, strict=False):
            if (target := parameter.accept(type_, ansi)) is None:
                return None
            targets.append(target)
        generic = {i: p.kinds[0] for i, p in enumerate(parameters[: len(types)]) if p.kinds[0] in _SHARED}
        if generic:
            members = [targets[i] if len(kind) == 1 else element_of(targets[i]) for i, kind in generic.items()]
            shared = common_type(members, ansi, strings="T" in self.written)
            decimals = {member for member in members if isinstance(member, t.DecimalType)}
            if "<N>" in self.written and decimals - {shared}:
                return None
            for index, kind in generic.items():
                targets[index] = shared if len(kind) == 1 else t.ArrayType(shared)
        return targets

    def defaults(self, given: int) -> list[Value]:
        return [
            literal(
                literal_eval(parameter.suffix[1:]),
                None if parameter.kinds[0] in _KINDS else parse_query_type(parameter.kinds[0]),
            )
            for parameter in self.parameters[given:]
            if parameter.suffix.startswith("=")
        ]

    def result_type(self, arguments: Sequence[t.DataType]) -> t.DataType | None:
        if self.result.startswith("$"):
            return arguments[int(self.result[1:])]
        if self.result in _SHARED:
            index = next(i for i, parameter in enumerate(self.parameters) if parameter.kinds[0] in _SHARED)
            shared = arguments[index] if arguments else t.VOID
            shared = shared if len(self.parameters[index].kinds[0]) == 1 else element_of(shared)
            return shared if len(self.result) == 1 else t.ArrayType(shared)
        return parse_query_type(self.result) if self.result else None

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.parameters))})"


def _is_among(type_: t.DataType, kinds: Sequence[str]) -> bool:
    return any(_KINDS[kind][0](type_) if kind in _KINDS else parse_query_type(kind) == type_ for kind in kinds)


def element_of(array: t.DataType) -> t.DataType:
    return array.element if isinstance(array, t.ArrayType) else t.UNKNOWN
