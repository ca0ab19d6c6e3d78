"""Java's regular expressions, rewritten for RE2 (DuckDB) and for Python.

The three agree on most syntax. They differ in `$`, `.`, `\\s`, named classes and quoting, and RE2 lacks look-around,
back-references and possessive repeats.
"""

from __future__ import annotations

import re
import unicodedata
import warnings
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

from millpond.sql.spark.translation.values import Mistake, Unsupported

_TOKEN = re.compile(
    r"\\Q.*?(?:\\E|\Z)|\\[pP](?:\{[^}]*\}|.)|\\u[0-9a-fA-F]{4}|\\x(?:\{[0-9a-fA-F]+\}|[0-9a-fA-F]{2})|\\0[0-3]?[0-7]{1,2}"
    r"|\\k<\w+>|\\.|\(\?[a-zA-Z-]+[:)]|\(\?<[a-zA-Z]\w*>|\(\?(?:[=!>:]|<[=!])|\[\^?\]?|&&|(?:[*+?]|\{\d+(?:,\d*)?\})[+?]?|.",
    re.DOTALL,
)
_CLASSES = {
    "s": r" \t\n\x0b\f\r", "h": " \\t\xa0\u1680\u180e\u2000-\u200a\u202f\u205f\u3000", "v": "\\n-\\r\x85\u2028\u2029",
    "Lower": "a-z", "Upper": "A-Z", "Alpha": "a-zA-Z", "Digit": "0-9", "Alnum": "a-zA-Z0-9", "ASCII": r"\x00-\x7f",
    "Punct": r"!-/:-@\[-`{-~", "Graph": "!-~", "Print": " -~", "Blank": r" \t", "Cntrl": r"\x00-\x1f\x7f",
    "XDigit": "0-9a-fA-F", "Space": r" \t\n\x0b\f\r",
}  # fmt: skip
_LINE_ENDS = "\\n\\r\x85\u2028\u2029"
_LAST_LETTER = 0x323B0
_CATEGORY = re.compile(r"(?:Is)?(L[lmotu]?|M[cen]?|N[dlo]?|P[cdefios]?|S[ckmo]?|Z[lps]?|C[cf])")


class Regex(NamedTuple):
    """A Java regular expression, translated for RE2 and for Python."""

    re2: str | None
    """None where RE2 cannot do it."""
    python: str
    groups: int
    matches_empty: bool
    ends_at_dollar: bool
    """Java's `$` also matches before a last line break, so `re2` holds only for text that has none."""


@lru_cache(maxsize=512)
def translate(pattern: str) -> Regex:
    translator = _Translator()
    tokens = [translator.token(token) for token in _TOKEN.findall(pattern)]
    python = "".join(own for _, own in tokens)
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = re.compile(python, re.ASCII)
            shortest = re._parser.parse(python, re.ASCII).getwidth()[0]  # type: ignore[attr-defined]
    except (re.error, OverflowError, RecursionError) as error:
        if "look-behind" in str(error):
            raise Unsupported("a look-behind whose length varies") from None
        raise Mistake(f"'{pattern}' is not a valid regular expression: {getattr(error, 'msg', error)}") from None
    # Java ignores the case of ASCII letters only, and RE2 that of all.
    beyond_re2 = any(own is None for own, _ in tokens) or ("i" in translator.flags and not pattern.isascii())
    re2 = None if beyond_re2 else "".join(own or "" for own, _ in tokens)
    return Regex(re2, python, compiled.groups, shortest == 0, translator.dollar)


def replacement_parts(replacement: str, groups: int) -> list[str | int]:
    """Literal texts and the numbers of groups."""
    parts: list[str | int] = []
    for escaped, digits, plain in re.findall(r"\\(.)|\$(\d+)|(.)", replacement, re.DOTALL):
        if plain in ("$", "\\"):
            if "${" in replacement:
                raise Unsupported("a named group in a replacement")
            raise Mistake(
                f"the replacement '{replacement}' has a stray {plain}", f"write \\\\{plain} for the character"
            )
        size = max((n for n in range(1, len(digits) + 1) if int(digits[:n]) <= groups), default=0)
        if digits and not size:
            raise Mistake(f"the replacement uses group {digits[0]}, and the pattern has {groups}")
        parts += [int(digits[:size]), digits[size:]] if digits else [escaped or plain]
    return parts


class _Translator:
    def __init__(self) -> None:
        self.in_class = self.dollar = self.started = False
        self.flags: set[str] = set()

    def token(self, token: str) -> tuple[str | None, str]:
        first = not self.started
        self.started = True
        if token[0] == "\\" and len(token) > 1:
            return self._escape(token)
        if self.in_class:
            if token[0] == "[" or token == "&&":
                raise Unsupported("a character class inside another")
            self.in_class = token != "]"
            return token, token
        if token[0] == "[":
            self.in_class = True
            return token, token
        if token.startswith("(?"):
            return self._group(token, first)
        return self._outside_class(token)

    def _outside_class(self, token: str) -> tuple[str | None, str]:
        if token == "." and "s" not in self.flags:
            return (f"[^{_LINE_ENDS}]",) * 2
        if token == "$" and "m" in self.flags:
            return None, f"(?:(?=[{_LINE_ENDS}])(?!(?<=\\r)\\n)|\\Z)"
        if token == "$":
            self.dollar = True
            return r"\z", f"(?:(?=(?:\\r\\n|[{_LINE_ENDS}])\\Z)(?!(?<=\\r)\\n)|\\Z)"
        if token == "^" and "m" in self.flags:
            return None, f"(?:(?<![^{_LINE_ENDS}])(?!(?<=\\r)\\n)(?!\\Z))"
        if token == "{":
            raise Mistake("a regular expression has a stray {", "write \\\\{ for the character")
        too_many = any(int(count) > 1000 for count in re.findall(r"\d+", token))
        return None if too_many or (len(token) > 1 and token.endswith("+")) else token, token

    def _group(self, token: str, first: bool) -> tuple[str | None, str]:
        if token == "(?:":
            return token, token
        if token[-1] == ">" and token != "(?>":
            return (f"(?P{token[2:]}",) * 2
        if token[-1] not in ":)":
            return None, token
        letters = set(token[2:-1])
        if not (letters <= set("ims") and first and token[-1] == ")") and token != "(?i:":
            raise Unsupported(f"{token} at this place of a regular expression")
        self.flags |= letters
        return token, token

    def _escape(self, token: str) -> tuple[str | None, str]:
        letter = token[1]
        rest = token[2:]
        if letter == "Q":
            return ("".join(map(_character, rest.removesuffix("\\E"))),) * 2
        if letter in "ux0" and rest:
            return (_character(chr(int(rest.strip("{}"), 8 if letter == "0" else 16))),) * 2
        if letter in "pPsShHvV":
            return self._class(rest.strip("{}") if letter in "pP" else letter.lower(), letter.isupper())
        if not letter.isalnum() or not letter.isascii():
            return (_character(letter),) * 2
        if letter in "dDwWtnrfaA":
            return token, token
        if letter in "bB" and not self.in_class:  # To Java, any letter belongs to a word.
            return None, f"(?u:{token})"
        if letter in "zZ":
            return (r"\z", r"\Z") if letter == "z" else self._outside_class("$")
        if letter == "k" or letter in "123456789":
            return None, f"(?P={rest[1:-1]})" if rest else token
        if letter in "eRcGXN":
            raise Unsupported(f"{token} in a regular expression")
        raise Mistake(f"{token} means nothing in a regular expression")

    def _class(self, name: str, negated: bool) -> tuple[str | None, str]:
        category = _CATEGORY.fullmatch(name)
        if not category and name not in _CLASSES:
            raise Unsupported(f"the character class {name}")
        members = _category_members(category[1]) if category else _CLASSES[name]
        if negated and self.in_class:
            if name != "s":
                raise Unsupported("a negated class inside another")
            members = "\\x00-\\x08\\x0e-\\x1f!-\U0010ffff"
            negated = False
        python = members if self.in_class else f"[{'^' * negated}{members}]"
        return f"\\{'P' if negated else 'p'}{{{category[1]}}}" if category else python, python


def _character(character: str) -> str:
    return f"\\x{ord(character):02x}" if character.isascii() and not character.isalnum() else character


@lru_cache
def _category_members(category: str) -> str:
    """Python has no `\\p{L}`."""
    ranges = []
    start = 0
    for inside, run in groupby(unicodedata.category(chr(code)).startswith(category) for code in range(_LAST_LETTER)):
        end = start + sum(1 for _ in run)
        if inside:
            ranges.append(f"{_character(chr(start))}-{_character(chr(end - 1))}")
        start = end
    return "".join(ranges)
