"""Text, encodings and hashes."""

from __future__ import annotations

import re

from millpond.sql.flink import types as f
from millpond.sql.flink.casts import coerce
from millpond.sql.flink.rules.registry import FlinkCall, function, rule
from millpond.sql.flink.terms import Term, fill
from millpond.sql.trees import Node

for _signature, _names in {
    "STRING -> STRING": "upper lower reverse url_encode",
    "STRING -> INT": "char_length character_length ascii",
    "STRING, INT -> STRING": "left right repeat",
    "STRING, STRING -> BOOLEAN": "startswith endswith regexp",
    "STRING, STRING -> INT": "instr regexp_count regexp_instr",
    "STRING, STRING -> STRING?": "regexp_substr",
    "STRING, STRING, STRING -> STRING": "replace translate",
    "STRING, STRING -> BYTES": "encode",
    "BYTES, STRING -> STRING": "decode",
    "BIGINT -> STRING": "bin hex chr",
    "STRING -> BYTES?": "unhex",
    "STRING... -> STRING": "concat",
    " -> STRING": "uuid",
}.items():
    for _name in _names.split():
        rule(_name, _signature, f"{_name}($*)")

rule("||", "STRING, STRING -> STRING", "concat($0, $1)")
rule("hex", "STRING -> STRING", "hex($0)")
rule("concat_ws", "STRING, STRING... -> STRING", "concat_ws($0, $*)")
rule(
    "position, locate",
    "STRING, STRING, INT=1 -> INT",
    "CASE WHEN $2 IS NOT NULL THEN locate($0, $1, greatest($2, 1)) END",
)
rule("substring, substr", "STRING, INT -> STRING", "if($1 < negative(length($0)), '', substring($0, $1))")
rule(
    "substring, substr",
    "STRING, INT, INT -> STRING",
    "CASE WHEN $2 >= 0 THEN if($1 < negative(length($0)), '', substring($0, $1, $2)) END",
)
rule("btrim", "STRING, STRING=' ' -> STRING", "btrim($0, $1)")
rule("ltrim", "STRING, STRING=' ' -> STRING", "ltrim($1, $0)")
rule("rtrim", "STRING, STRING=' ' -> STRING", "rtrim($1, $0)")
for _name in ("lpad", "rpad"):
    rule(_name, "STRING, INT, STRING -> STRING?", f"CASE WHEN $1 >= 0 AND $2 <> '' THEN {_name}($0, $1, $2) END")
_OVERLAY = "CASE WHEN $2 < 1 OR $2 > length($0) THEN $0 ELSE concat(left($0, $2 - 1), $1, substring($0, $2 + {})) END"
rule("overlay", "STRING, STRING, INT -> STRING", _OVERLAY.format("length($1)"))
rule("overlay", "STRING, STRING, INT, INT -> STRING", _OVERLAY.format("$3"))
rule(
    "initcap",
    "STRING -> STRING",
    "array_join(transform(regexp_extract_all($0, '[A-Za-z0-9]+|[^A-Za-z0-9]+', 0), "
    "word -> if(word RLIKE '^[A-Za-z0-9]', initcap(word), word)), '')",
)
rule("regexp_extract_all", "STRING, STRING, INT=1 -> ARRAY<STRING>?", "regexp_extract_all($0, $1, $2)")
rule("split_index", "STRING, STRING, INT -> STRING?", lambda call, *values: _split_index(*values))
# DataSQRL's own, which takes a regular expression and hides Flink's.
rule("split", "STRING, STRING -> ARRAY<STRING>", "split($0, $1)")
rule("str_to_map", "STRING -> MAP<STRING, STRING>", "map_filter(str_to_map($0, ',', '='), (k, v) -> $0 <> '')")
rule(
    "str_to_map",
    "STRING, STRING, STRING -> MAP<STRING, STRING>",
    "map_filter(str_to_map($0, $1, $2), (k, v) -> $0 <> '')",
)
rule("parse_url", "STRING, STRING, STRING... -> STRING?", "try_parse_url($0, $1, $*)")
rule("url_decode", "STRING -> STRING?", "try_url_decode($0)")
rule("elt", "INT, T, T... -> T?", "get(array($1, $*), $0 - 1)")
rule("to_base64", "STRING -> STRING", "replace(base64(encode($0, 'UTF-8')), '\\r\\n', '')")
rule("from_base64", "STRING -> STRING", "decode(unbase64($0), 'UTF-8')")
rule("is_alpha", "STRING -> BOOLEAN!", r"coalesce($0 RLIKE '^\\p{L}+\\z', false)")
rule("is_digit", "STRING -> BOOLEAN!", r"coalesce($0 RLIKE '^\\p{Nd}+\\z', false)")
rule("is_decimal", "STRING -> BOOLEAN!", "try_cast($0 AS double) IS NOT NULL")
rule("md5", "STRING -> STRING", "md5(encode($0, 'UTF-8'))")
rule("sha1", "STRING -> STRING", "sha1(encode($0, 'UTF-8'))")
rule("sha2", "STRING, INT -> STRING", "sha2(encode($0, 'UTF-8'), $1)")
for _bits in (224, 256, 384, 512):
    rule(f"sha{_bits}", "STRING -> STRING", f"sha2(encode($0, 'UTF-8'), {_bits})")


def _split_index(text: Term, separator: Term, index: Term) -> Node:
    count = "(length($0) - length(replace($0, $1, ''))) div nullif(length($1), 0)"
    return fill(
        f"CASE WHEN $0 <> '' AND $2 BETWEEN 0 AND {count} THEN split_part($0, $1, $2 + 1) END", text, separator, index
    )


@function("regexp_extract", "STRING, STRING, INT=0 -> STRING?")
def _regexp_extract(call: FlinkCall, text: Term, pattern: Term, group: Term) -> Node:
    """A group that takes no part in the match is null, where Spark gives empty text."""
    found = fill("CASE WHEN $0 RLIKE $1 THEN regexp_extract($0, $1, $2) END", text, pattern, group)
    if pattern.constant and group.constant and _is_never_empty(pattern.constant, group.constant):
        return fill("nullif($0, '')", found)
    return found


def _is_never_empty(pattern: str, group: int) -> bool:
    """Whether that group of a regular expression matches at least one character."""
    opened: list[tuple[int, int]] = []
    count = 0
    for mark in re.finditer(r"\\.|\[(?:\\.|[^\]])*\]|(?P<group>\((?:\?<\w+>|(?!\?)))|[()]", pattern):
        if mark[0].startswith("("):
            count += bool(mark["group"])
            opened.append((count if mark["group"] else 0, mark.end()))
        elif mark[0] == ")" and opened and (start := opened.pop())[0] == group:
            # Python lacks Java's classes, and a boundary may match where it has neighbours.
            inner = re.sub(r"\\[pP]\{\w+\}", "x", pattern[start[1] : mark.start()])
            try:
                return not re.fullmatch(re.sub(r"\\[bBzZ]", "(?:)", inner), "")
            except re.error:
                return False
    return False


@function("regexp_replace", "STRING, STRING, STRING -> STRING")
def _regexp_replace(call: FlinkCall, text: Term, pattern: Term, replacement: Term) -> Node:
    """Flink takes the replacement as it stands, with no groups."""
    if replacement.constant is not None:
        return fill("regexp_replace($0, $1, $2)", text, pattern, re.sub(r"[\\$]", r"\\\g<0>", replacement.constant))
    plain = fill("replace(replace($0, $1, $2), $3, $4)", replacement, "\\", "\\\\", "$", "\\$")
    return fill("regexp_replace($0, $1, $2)", text, pattern, plain)


@function("printf, format", "STRING, ANY... -> STRING")
def _format(call: FlinkCall, pattern: Term, *values: Term) -> Node:
    letters = re.findall(r"%[-+ #,(\d.]*([a-mo-zA-Z])", (pattern.constant or "").replace("%%", ""))
    shown = []
    for value, letter in zip(values, [*letters, *"s" * len(values)], strict=False):
        if value.type.kind == "DECIMAL" and letter in "feg":
            value = coerce(value, f.DOUBLE)
        shown.append(coerce(value, f.STRING) if value.type.kind in f.DATETIMES else value)
    return fill("format_string($0, $*)", pattern, *shown)
