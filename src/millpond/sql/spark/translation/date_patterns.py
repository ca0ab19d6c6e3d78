"""Java's date patterns, such as `yyyy-MM-dd'T'HH:mm:ssXXX`, for printing and for strict parsing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from millpond.sql.spark.translation.text_casts import USUAL_YEAR
from millpond.sql.spark.translation.values import Mistake, Unsupported, string

_TOKEN = re.compile(r"([A-Za-z])\1*|'(?:[^']|'')*'|.", re.DOTALL)
_NUMERIC = re.compile("MM?|[ydDHhkKmsS]+")
_VARYING = re.compile("[yMdHhkKms]|yyy+|DD?|SS+")
_MONTHS = "January February March April May June July August September October November December".split()  # noqa: SIM905
_MOST_LETTERS = dict(y=6, M=4, L=4, d=2, D=3, H=2, h=2, k=2, K=2, m=2, s=2, S=9, a=1, E=4, Q=4, q=4, F=1, G=4)  # noqa: C408
_MOST_LETTERS |= {"X": 5, "x": 5, "Z": 5, "V": 2, "z": 4, "O": 4}
_STRFTIME = {
    "yy": "%y", "MM": "%m", "M": "%-m", "MMM": "%b", "MMMM": "%B", "dd": "%d", "d": "%-d", "DDD": "%j", "D": "%-j",
    "HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I", "mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "SSS": "%g",
    "SSSSSS": "%f", "a": "%p", "E": "%a", "EE": "%a", "EEE": "%a", "EEEE": "%A", "yyyy": "%Y",
}  # fmt: skip
_FIXED_WIDTH = {
    "yyyy": r"[1-9]\d{3}", "MM": r"\d\d", "dd": r"\d\d", "HH": r"(?:[01]\d|2[0-3])", "mm": r"[0-5]\d",
    "ss": r"[0-5]\d", "SSS": r"\d{3}", "SSSSSS": r"\d{6}",
}  # fmt: skip
_NUMBERS = {
    "D": "dayofyear($0)",
    "k": "(hour($0) + 23) % 24 + 1",
    "K": "hour($0) % 12",
    "Q": "quarter($0)",
    "F": "(day($0) - 1) % 7 + 1",
}
# For `z`, Java reads an abbreviation as a region, whichever season it names. Others depend on its locale data.
_NAMED_ZONE = """CASE WHEN regexp_full_match(p.z, 'P[SD]T') THEN 'America/Los_Angeles'
WHEN regexp_full_match(p.z, 'C[SD]T') THEN 'America/Chicago'
WHEN regexp_full_match(p.z, 'E[SD]T') THEN 'America/New_York' WHEN regexp_full_match(p.z, 'CES?T') THEN 'Europe/Paris'
WHEN regexp_full_match(p.z, '[A-Za-z]{3,5}') AND p.z NOT IN ('UTC', 'GMT')
THEN error('the time zone ' || p.z || ' can be read only with `--engine spark`') ELSE p.z END"""


def _tokens(pattern: str) -> Iterator[tuple[str, str]]:
    """Each is a run of one letter or a bracket, or else literal text."""
    for match in _TOKEN.finditer(pattern):
        token = match[0]
        if token == "'" or token in "{}#":
            raise Mistake(f"the date pattern '{pattern}' has a stray {token}")
        if match[1] and len(token) > _MOST_LETTERS.get(token[0], 0):
            hint = {"Y": "the year is yyyy", "w": "use weekofyear(...)"}.get(
                token[0], "put plain text in single quotes"
            )
            raise Mistake(f"Spark does not take '{token}' in the date pattern '{pattern}'", hint)
        if match[1] or token in "[]":
            yield token.replace("L", "M").replace("q", "Q"), ""
        else:
            yield "", token[1:-1].replace("''", "'") or "'" if token[0] == "'" else token


@lru_cache(maxsize=256)
def printer(pattern: str, zone: str | None) -> str:
    """A template over the local time `$0` and its offset in seconds `$1`."""
    tokens = list(_tokens(pattern))
    usual, general = (_printer(tokens, zone, any_year=any_year) for any_year in (False, True))
    return usual if usual == general else f"CASE WHEN {USUAL_YEAR} THEN {usual} ELSE {general} END"


def _printer(tokens: list[tuple[str, str]], zone: str | None, *, any_year: bool) -> str:
    # Beside an era, the years before 1 count backwards from 1.
    year = "greatest(year($0), 1 - year($0))" if any(token[:1] == "G" for token, _ in tokens) else "year($0)"
    parts = []
    run = ""
    for token, text in tokens:
        if token in ("", "[", "]") or (token in _STRFTIME and not (any_year and token[0] == "y")):
            run += _STRFTIME.get(token) or text.replace("%", "%%")
            continue
        parts += [f"strftime($0, {string(run)})"] * bool(run)
        parts.append(_printed_year(year, len(token)) if token[0] == "y" else _printed(token, zone))
        run = ""
    parts += [f"strftime($0, {string(run)})"] * bool(run)
    text = " || ".join(parts) or "''"
    return text if run else f"CASE WHEN $0 IS NOT NULL THEN {text} END"


def _printed_year(year: str, count: int) -> str:
    if count == 2:
        return f"printf('%02d', abs({year}) % 100)"
    plus = f"WHEN {year} >= {10**count} THEN '+' " if count > 3 else ""
    return f"CASE WHEN {year} < 0 THEN '-' {plus}ELSE '' END || printf('%0{count}d', abs({year}))"


def _printed(token: str, zone: str | None) -> str:
    letter = token[0]
    count = len(token)
    if letter == "S":
        return f"left(strftime($0, '%f000'), {count})"
    if letter == "Q" and count > 2:
        return "'Q' || quarter($0)" if count == 3 else "['1st', '2nd', '3rd', '4th'][quarter($0)] || ' quarter'"
    if letter in _NUMBERS:
        return f"printf('%0{count}d', {_NUMBERS[letter]})"
    if letter == "G" and count < 4:
        return "CASE WHEN year($0) > 0 THEN 'AD' ELSE 'BC' END"
    if token == "VV" and zone:
        return string(zone)
    if letter not in "XxZ" or token == "ZZZZ":
        raise Unsupported(f"'{token}' in a date pattern")
    colon = ":" if count == 5 or (count == 3 and letter != "Z") else ""
    minutes = f"printf('{colon}%02d', abs($1) // 60 % 60)"
    if count == 1 and letter != "Z":
        minutes = f"CASE WHEN $1 % 3600 = 0 THEN '' ELSE {minutes} END"
    offset = f"CASE WHEN $1 < 0 THEN '-' ELSE '+' END || printf('%02d', abs($1) // 3600) || {minutes}"
    return f"CASE WHEN $1 = 0 THEN 'Z' ELSE {offset} END" if letter == "X" or token == "ZZZZZ" else offset


@lru_cache(maxsize=256)
def parser(pattern: str) -> tuple[str, str, bool]:
    """A template that splits the text `$0` into the struct `p`, the local time of `p`, and whether `p.z` is a zone."""
    for _, run in groupby((token for token, _ in _tokens(pattern)), lambda token: bool(_NUMERIC.fullmatch(token))):
        # The first would take the digits of the second.
        if len(varying := [token for token in run if _VARYING.fullmatch(token)]) > 1:
            raise Unsupported(f"parsing '{varying[0]}' and '{varying[1]}' with no separator between them")
    expression = ""
    tokens = {}
    for token, text in _tokens(pattern):
        if token in ("", "[", "]"):
            expression += {"[": "(?:", "]": ")?"}.get(token) or re.sub(
                r"[^\w\s]", lambda m: f"\\{m[0]}" if m[0].isascii() else m[0], text
            )
            continue
        group = {"X": "z", "x": "z", "Z": "z", "V": "z", "M": "mo", "D": "doy", "S": "f", "H": "hh", "K": "kk"}.get(
            token[0], token[0]
        )
        if group in tokens:
            raise Unsupported(f"a date pattern with '{token[0]}' in two places")
        tokens[group] = token
        expression += f"({_matched(token)})"
    expression += ")?" * (pattern.count("[") - pattern.count("]"))
    split = f"regexp_extract($0, {string(f'(?i)^(){expression}')} || '\\z', {['none', *tokens]})"
    if tokens.get("z", "").startswith("z"):
        split = f"invoke(lambda p: struct_update(p, z := {_NAMED_ZONE}), {split})"
    return (
        split,
        f"CASE WHEN regexp_full_match($0, {string(f'(?i){expression}')}) THEN {_local_time(tokens)} END",
        "z" in tokens,
    )


def _matched(token: str) -> str:
    letter = token[0]
    count = len(token)
    if letter in "EFQ":
        raise Mistake(f"Spark takes '{token}' only for printing, not for parsing")
    if letter == "M" and count > 2:
        return "|".join(name[: 3 if count == 3 else None] for name in _MONTHS)
    if letter in "XxZ" and token != "ZZZZ":
        colon = ":" if count == 5 or (count == 3 and letter != "Z") else ""
        minutes = r"(?:\d\d)?" if count == 1 and letter != "Z" else rf"{colon}\d\d"
        return rf"[+-]\d\d{minutes}" + ("|Z" if letter == "X" or token == "ZZZZZ" else "")
    if token in ("VV", "z", "zz", "zzz"):
        return r"[A-Za-z+-][\w/:+-]*"
    if letter in "GOzZV":
        raise Unsupported(f"parsing '{token}' of a date pattern")
    if letter == "a":
        return "AM|PM"
    if letter == "S":
        return rf"\d{{1,{count}}}"
    if letter == "y" and count != 2:
        return rf"-?\d{{{count},9}}" if count < 4 else rf"\d{{{count}}}|\+\d{{{count + 1},9}}|-\d{{{count},9}}"
    widest = {"D": 3}.get(letter, count) if count > 1 else 9
    return rf"\d{{{count},{widest}}}"


def _local_time(tokens: dict[str, str]) -> str:
    def number(group: str, default: int) -> str:
        return f"coalesce(TRY_CAST(p.{group} AS INT), {default})" if group in tokens else str(default)

    year = f"2000 + {number('y', -30)}" if tokens.get("y") == "yy" else number("y", 1970)
    month = number("mo", 1)
    if len(tokens.get("mo", "")) > 2:
        month = f"coalesce(list_position({[name[:3].lower() for name in _MONTHS]}, lower(p.mo[:3])), 1)"
    afternoon = "CASE WHEN upper(p.a) = 'PM' THEN 12 ELSE 0 END" if "a" in tokens else "0"
    hours = {
        "hh": (0, 23, "{}"),
        "k": (1, 24, "{} % 24"),
        "h": (1, 12, f"{{}} % 12 + {afternoon}"),
        "kk": (0, 11, f"{{}} + {afternoon}"),
    }
    checks = [f"{number('s', 0)} < 60"]
    hour = afternoon
    if "y" in tokens:
        checks.append(f"NOT (starts_with(p.y, '-') AND {year} = 0)")
    for group in hours.keys() & tokens.keys():
        low, high, template = hours[group]
        checks.append(f"{number(group, low)} BETWEEN {low} AND {high}")
        hour = template.format(number(group, high * low))
    if "a" in tokens and tokens.keys() & {"hh", "k"}:
        checks.append(f"({hour}) // 12 * 12 = {afternoon}")
    time = f"make_timestamp({year}, {month}, {number('d', 1)}, {hour}, {number('m', 0)}, {number('s', 0)})"
    if "doy" in tokens:
        time = f"make_timestamp({year}, 1, 1, {hour}, {number('m', 0)}, {number('s', 0)})"
        time += f" + to_days({number('doy', 1)} - 1)"
        checks.append(f"TRY(year({time})) = {year}")
        for group, part, written in (("mo", "month", month), ("d", "day", number("d", 1))):
            if group in tokens:
                checks.append(f"(p.{group} = '' OR TRY({part}({time})) = {written})")
    if "f" in tokens:
        time += " + to_microseconds(CAST(rpad(p.f, 6, '0') AS BIGINT))"
    return f"CASE WHEN {' AND '.join(checks)} THEN TRY({time}) END"


@lru_cache(maxsize=256)
def quick_parser(pattern: str) -> str | None:
    """A template that gives the local time of a usual text, and null for any other. Only some patterns have one."""
    tokens = list(_tokens(pattern))
    fields = [token for token, _ in tokens if token]
    texts = "".join(text for _, text in tokens)
    if not {"yyyy", "MM", "dd"} <= set(fields) <= _FIXED_WIDTH.keys() or not re.fullmatch("[ T/:.,_-]*", texts):
        return None
    expression = "".join(_FIXED_WIDTH.get(token) or text.replace(".", r"\.") for token, text in tokens)
    layout = "".join(_STRFTIME.get(token) or text for token, text in tokens)
    return f"CASE WHEN regexp_full_match($0, '{expression}') THEN try_strptime($0, '{layout}') END"
