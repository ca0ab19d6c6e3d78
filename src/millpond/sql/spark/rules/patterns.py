"""LIKE and regular expressions. RE2 does the work wherever it agrees with Java, and Python the rest."""

from __future__ import annotations

import re

from millpond.sql import types as t
from millpond.sql.spark.rules.registry import Call, function
from millpond.sql.spark.translation.constants import is_constant
from millpond.sql.spark.translation.java_regex import Regex, replacement_parts, translate
from millpond.sql.spark.translation.values import Mistake, Value, literal, string

_SLOW = "with look-around, back-references, `\\b`, a pattern that is not a literal, or one that can match no characters"
_ENDS_IN_BREAK = "regexp_matches($0, '[\\n\\r\\x{85}\\x{2028}\\x{2029}]\\z')"


@function("like ilike", "string, string, string!='\\\\' -> boolean")
def _like(call: Call, text: Value, pattern: Value, escape: Value) -> str:
    mark = call.constant(escape, "escape character")
    if not mark or len(mark) != 1:
        raise Mistake("the escape of LIKE is one character")
    written = pattern.literal
    valid = "(?s)(?:{0}[%_{0}]|[^{0}])*".format(re.escape(mark))
    problem = f"{mark} can be followed only by %, _ or itself"
    if written is None:
        checked = "CASE WHEN contains($0, $1) AND NOT regexp_full_match($0, $2) THEN error($3 || $0) ELSE $0 END"
        words = map(literal, (mark, valid, f"{problem} in the pattern "))
        pattern = Value(t.STRING, f"({call.fill(checked, pattern, *words)})")
    elif not re.fullmatch(valid, written):
        raise Mistake(f"in the pattern '{written}', {problem}")
    if call.name == "ilike":
        text = call.apply("lower", text)
        pattern = call.apply("lower", pattern)
    plain = written is not None and mark not in written
    return f"{text.sql} LIKE {pattern.sql}" + ("" if plain else f" ESCAPE {string(mark)}")


def _regex(pattern: Value) -> Regex | None:
    return None if pattern.literal is None else translate(pattern.literal)


def _native_or_slow(call: Call, regex: Regex | None, native: str | None, slow: str, *values: Value) -> str:
    """Both are templates over the text `$0` and the Java pattern `$1`. In `native`, `RE2` is the translated pattern."""
    if regex is None or regex.re2 is None or native is None:
        return call.fill(slow, *values)
    native = native.replace("RE2", string(regex.re2), 1 if "regexp_replace" in native else -1)
    if regex.ends_at_dollar:
        native = f"CASE WHEN {_ENDS_IN_BREAK} THEN {slow} ELSE {native} END"
    return call.fill(native, *values)


def _repeatable(regex: Regex | None) -> bool:
    """After a match of no length, RE2 and Java go on at different places."""
    return regex is not None and not regex.matches_empty


@function("rlike regexp regexp_like", "string, string -> boolean", slow=_SLOW)
def _matches(call: Call, text: Value, pattern: Value) -> str:
    regex = _regex(pattern)
    if regex and regex.re2 and regex.ends_at_dollar and pattern.literal.count("$") == 1 and pattern.literal[-1] == "$":
        ending = regex.re2.removesuffix(r"\z") + r"(?:\r\n|[\n\r\x{85}\x{2028}\x{2029}])?\z"
        regex = regex._replace(re2=ending, ends_at_dollar=False)
    return _native_or_slow(call, regex, "regexp_matches($0, RE2)", "(_mp_regex_position($0, $1) > 0)", text, pattern)


def _group(call: Call, regex: Regex | None, index: Value) -> bool:
    """Whether RE2 can take that group."""
    if regex and index.literal is not None and not 0 <= index.literal <= regex.groups:
        hint = "the whole match is group 0, and the default is group 1"
        raise Mistake(f"{call.name} asks for group {index.literal}, and the pattern has {regex.groups}", hint)
    return index.literal is not None and index.literal < 10


@function("regexp_extract", "string, string, int=1 -> string", slow=_SLOW)
def _extract(call: Call, text: Value, pattern: Value, index: Value) -> str:
    regex = _regex(pattern)
    native = "regexp_extract($0, RE2, $2)" if _group(call, regex, index) else None
    slow = "invoke(lambda l: CASE WHEN l IS NOT NULL THEN coalesce(l[1], '') END, _mp_regex_groups($0, $1, $2))"
    return _native_or_slow(call, regex, native, slow, text, pattern, index)


@function("regexp_extract_all", "string, string, int=1 -> array<string>", slow=_SLOW)
def _extract_all(call: Call, text: Value, pattern: Value, index: Value) -> str:
    regex = _regex(pattern)
    native = "list_transform(regexp_extract_all($0, RE2, $2), lambda x: coalesce(x, ''))"
    usable = _group(call, regex, index) and _repeatable(regex)
    return _native_or_slow(
        call, regex, native if usable else None, "_mp_regex_groups($0, $1, $2)", text, pattern, index
    )


@function("regexp_count", "string, string -> int", slow=_SLOW)
def _count(call: Call, text: Value, pattern: Value) -> str:
    return f"len({_extract_all(call, text, pattern, literal(0))})"


@function("regexp_substr", "string, string -> string", slow=_SLOW)
def _substring(call: Call, text: Value, pattern: Value) -> str:
    return f"nullif({_extract(call, text, pattern, literal(0))}, '')"


@function("regexp_instr", "string, string, int=0 -> int", slow="always")
def _position(call: Call, text: Value, pattern: Value, index: Value) -> str:
    _regex(pattern)
    return f"_mp_regex_position({text.sql}, {pattern.sql}) + 0 * {index.sql}"


@function("regexp_replace", "string, string, string, int=1 -> string", slow=_SLOW)
def _replace(call: Call, text: Value, pattern: Value, replacement: Value, start: Value) -> str:
    if not is_constant(start) or ((first := call.constant(start, "position")) is not None and first < 1):
        raise Mistake("the position of regexp_replace must be a constant above zero")
    regex = _regex(pattern)
    native = None
    if regex and replacement.literal is not None:
        parts = replacement_parts(replacement.literal, regex.groups)
        harmless = _repeatable(regex) or not any(parts)
        if harmless and start.literal == 1 and all(isinstance(part, str) or part < 10 for part in parts):
            written = "".join(f"\\{part}" if isinstance(part, int) else part.replace("\\", "\\\\") for part in parts)
            native = f"regexp_replace($0, RE2, {string(written)}, 'g')"
    return _native_or_slow(call, regex, native, "_mp_regex_replace($0, $1, $2, $3)", text, pattern, replacement, start)


@function("split", "string, string, int=-1 -> array<string>", slow=f"{_SLOW}; or with a limit")
def split(call: Call, text: Value, pattern: Value, limit: Value) -> str:
    regex = _regex(pattern)
    native = None
    if limit.literal is not None and limit.literal <= 0:
        if pattern.literal == "":
            return call.fill("CASE WHEN $0 = '' THEN [''] ELSE string_split($0, '') END", text)
        if pattern.literal and re.fullmatch(r"(?:[^\\.$^|?*+()\[\]{}]|\\\W)+", pattern.literal, re.ASCII):
            separator = re.sub(r"(?s)\\(.)", r"\1", pattern.literal)
            return f"string_split({text.sql}, {string(separator)})"
        if _repeatable(regex) and not re.search(r"(?<!\[)\^|\\A", pattern.literal):
            native = "string_split_regex($0, RE2)"
    return _native_or_slow(call, regex, native, "_mp_regex_split($0, $1, $2)", text, pattern, limit)


@function("str_to_map", "string!void, string!void=',', string!void=':' -> map<string,string>")
def _str_to_map(call: Call, text: Value, between: Value, inside: Value) -> str:
    pair = "_mp_regex_split(x, $1, 2)"
    if inside.literal and re.fullmatch(r"[^\\.$^|?*+()\[\]{}]+", inside.literal):
        rest = f"CASE WHEN contains(x, $1) THEN x[strpos(x, $1) + {len(inside.literal)}:] END"
        pair = f"[split_part(x, $1, 1), {rest}]"
    entries = f"list_transform(list_transform($0, lambda x: {pair}), lambda p: row(p[1], p[2]))"
    return call.fill(f"map_from_entries({entries})", split(call, text, between, literal(-1)), inside)
