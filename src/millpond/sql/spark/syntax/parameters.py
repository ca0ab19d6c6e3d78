"""Puts values in for the `:name` and `?` markers of a query, as literals, so that both engines get the same query."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from millpond.diagnostics import ProjectError, Text, suggest
from millpond.sql.spark.syntax.tokens import DIALECT, is_path_colon

Parameters = Mapping[str, Any] | Sequence[Any]
"""The values for `:name` markers by name, or those for `?` markers in order."""


def with_parameters(text: Text, parameters: Parameters) -> str:
    """The query with a literal in place of each marker. A value is never read as SQL."""
    if isinstance(parameters, str | bytes):
        raise ProjectError("the parameters are a dict or a list, not one text")
    try:
        markers = _markers(DIALECT.tokenize(text.value))
    except TokenError:  # The parser says where.
        return text.value
    if isinstance(parameters, Mapping):
        values = parameters
    else:
        values = {f"?{number}": value for number, value in enumerate(parameters, 1)}
        if len(values) > (wanted := sum(name.startswith("?") for name, _, _ in markers)):
            raise ProjectError(f"{len(values)} parameter(s) are given for {wanted} marker(s) '?'")
    pieces = []
    position = 0
    for name, start, end in markers:
        if name not in values:
            hint = suggest(name, list(values)) or "give a dict for :name, and a list for ?"
            raise ProjectError(f"the parameter {text.value[start:end]} has no value", text.locate(start), hint)
        pieces += [text.value[position:start], f" {_literal(values[name])} "]
        position = end
    return "".join(pieces) + text.value[position:]


def _markers(tokens: list[Token]) -> list[tuple[str, int, int]]:
    """The name, start and end of each. The name of the second `?` is `?2`."""
    markers = []
    unnamed = 0
    for before, token, after in zip([None, *tokens], tokens, [*tokens[1:], None], strict=False):
        if token.token_type is TokenType.PLACEHOLDER:
            unnamed += 1
            markers.append((f"?{unnamed}", token.start, token.end + 1))
        elif token.token_type is TokenType.COLON and after and not is_path_colon(before, token):
            markers.append((after.text, token.start, after.end + 1))
    return markers


def _literal(value: Any) -> str:
    match value:
        case None:
            return "NULL"
        case bool():
            return str(bool(value))
        case int():
            return f"({int(value)})" if value < 0 else str(int(value))
        case float():
            return f"double('{float(value)}')"
        case Decimal() if value.is_finite():
            return f"({value:f}BD)"
        case str():
            escaped = value.replace("\\", "\\\\").replace("'", "\\'")
            return "'" + escaped.replace("${", "$' '{") + "'"  # Spark would put a variable in for ${name}.
        case bytes():
            return f"X'{value.hex()}'"
        case datetime():
            return f"{'TIMESTAMP' if value.tzinfo else 'TIMESTAMP_NTZ'} '{value.isoformat()}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case timedelta():
            return f"make_dt_interval({value.days}, 0, 0, {value.seconds}.{value.microseconds:06})"
        case list() | tuple():
            return f"array({', '.join(map(_literal, value))})"
        case Mapping():
            return f"map({', '.join(_literal(part) for entry in value.items() for part in entry)})"
    raise ProjectError(f"a parameter cannot be {value!r}", hint="give a text, a number, a date, a list or a dict")
