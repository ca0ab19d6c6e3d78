"""Rewrites tokens so that sqlglot's parser loses nothing.

Left alone, it turns each function that it knows into a node of its own, adding and dropping arguments, and reads types
and intervals of other dialects. Its compiled classes cannot be subclassed. A call's name gets a trailing space, which
no table of sqlglot's holds, and special syntax becomes a plain call. `parsing` tidies the tree afterwards.
"""

from __future__ import annotations

import re

from sqlglot.dialects.spark import Spark
from sqlglot.tokenizer_core import Token, TokenType

from millpond.diagnostics import ProjectError, Text
from millpond.sql.ddl import TypeReader
from millpond.sql.spark.syntax.clauses import TRIGGERS, with_plain_clauses
from millpond.sql.spark.syntax.groups import rewrite_groups
from millpond.sql.spark.syntax.keywords import RESERVED, is_name
from millpond.sql.spark.syntax.pipes import without_pipes

DIALECT = Spark()
CAST_MARK = "\0::"
PATH_MARK = "\0path"
BARE_MARK = "\0bare"
UNSIGNED_MARK = "\0unsigned"
INTERVAL_CALL = "\0interval"
TYPED_LITERAL_CALL = "\0literal"
TOO_DEEP = "the SQL is nested too deeply"

_MAX_DEPTH = 150
_T = TokenType
_PARSER = DIALECT.parser_class
_INFIX = {"LIKE", "ILIKE", "RLIKE", "REGEXP", "DIV", "AND", "OR"}
_KNOWN = {*_PARSER.FUNCTIONS, *_PARSER.FUNCTION_PARSERS, *_PARSER.NO_PAREN_FUNCTION_PARSERS} - {"CASE"}
_KNOWN |= {*_INFIX, "EXISTS", "ANY", "SOME", "FILTER", "RANGE", "WINDOW", "ISNULL"}
_BEFORE_OPERAND = {_T.SELECT, _T.COMMA, _T.L_PAREN, _T.WHERE, _T.AND, _T.OR, _T.WHEN, _T.THEN, _T.ELSE, _T.ON}
_QUERY_STARTS = {_T.SELECT, _T.WITH, _T.VALUES, _T.FROM, _T.TABLE}
_BARE_CALLS = {_T.CURRENT_DATE, _T.CURRENT_TIMESTAMP, _T.CURRENT_USER, _T.SESSION_USER, _T.CURRENT_TIME}
_AFTER_NO_COMMA = {_T.FROM, _T.R_PAREN, _T.COMMA, _T.SEMICOLON, _T.ORDER_BY, _T.GROUP_BY, _T.WHERE, _T.HAVING}
_OPERATORS = {_T.PLUS, _T.DASH, _T.STAR, _T.SLASH, _T.MOD, _T.DPIPE, _T.EQ, _T.NEQ, _T.LT, _T.LTE, _T.GT, _T.GTE}
_TYPED_LITERALS = {"DATE", "TIME", "TIMESTAMP", "TIMESTAMP_NTZ", "TIMESTAMP_LTZ"}
_SEPARATORS = {
    "SUBSTRING": ("FROM", "FOR"),
    "SUBSTR": ("FROM", "FOR"),
    "OVERLAY": ("PLACING", "FROM", "FOR"),
    "POSITION": ("IN",),
    "EXTRACT": ("FROM",),
    "TRIM": ("FROM",),
}
_TRIMS = {"BOTH": "trim", "LEADING": "ltrim", "TRAILING": "rtrim"}
_NAME = r"(?:\w+|`(?:[^`]|``)+`)"
_BRACKETED = r"""\[\s*(?:\d+|'[^']*'|"[^"]*")\s*\]"""
# These two patterns take long to compile, so that is left to their first use.
_PATH = rf"\s*(?:{_NAME}|{_BRACKETED})(?:\s*\.\s*{_NAME}|\s*{_BRACKETED})*"
_UNIT = r"(?:year|month|week|day|hour|minute|second|millisecond|microsecond)s?\b"
_AMOUNT = r"""(?:[+-]\s*)?(?:'[^']*'|"[^"]*"|\d+(?:\.\d*)?|\.\d+)"""
_INTERVAL = (
    rf"""\s*(?:{_AMOUNT}\s*{_UNIT}\s+to\s+{_UNIT}|{_AMOUNT}\s*{_UNIT}(?:\s*{_AMOUNT}\s*{_UNIT})*|'[^']*'|"[^"]*")"""
)


def tokenize(text: Text) -> list[Token]:
    tokens = _Rewriter(text).run()
    if any(token.token_type in (_T.PIPE_GT, _T.PIPE) or token.text.upper() in TRIGGERS for token in tokens):
        return rewrite_groups(tokens, lambda items: without_pipes(with_plain_clauses(items), text))
    return tokens


def is_path_colon(before: Token | None, colon: Token) -> bool:
    """Whether a colon starts a path into a variant, as in `v:a`, and not the name of a parameter."""
    if before is None or before.token_type in (_T.COMMA, _T.L_PAREN):
        return False
    if before.token_type in (_T.VAR, _T.IDENTIFIER, _T.R_PAREN, _T.R_BRACKET):
        return True
    return before.end + 1 == colon.start and before.text.isidentifier() and before.token_type is not _T.STRING


class _Rewriter:
    def __init__(self, text: Text) -> None:
        self.text = text
        self.ahead = DIALECT.tokenize(text.value)[::-1]
        self.done: list[Token] = []
        self.calls = [""]
        """For each open parenthesis, the name before it."""

    def run(self) -> list[Token]:
        while self.ahead:
            token = self.ahead.pop()
            if step := _STEPS.get(token.token_type):
                step(self, token)
            elif self.is_keyword_as_name(token):
                self.add(token, (_T.IDENTIFIER, token.text))
            elif self.ahead and token.token_type is not _T.IDENTIFIER:
                self.word(token)
            else:
                self.done.append(token)
        return self.done

    def is_keyword_as_name(self, token: Token) -> bool:
        if token.text.upper() not in RESERVED or token.token_type is _T.IDENTIFIER:
            return False
        return is_name(self.done[-1] if self.done else None, token, self.ahead[-1] if self.ahead else None)

    def word(self, token: Token) -> None:
        word = token.text.upper()
        following = self.ahead[-1]
        if word in _SEPARATORS.get(self.calls[-1], ()):
            if self.done[-1].token_type is not _T.L_PAREN:
                self.add(token, (_T.COMMA, ","))
        elif following.token_type is _T.STRING and word in _TYPED_LITERALS:
            self.add_call(token, TYPED_LITERAL_CALL, self.ahead.pop().text, word)
        elif following.token_type is _T.STRING and word == "X" and re.fullmatch("[0-9a-fA-F]*", following.text):
            self.add(token, (_T.HEX_STRING, self.ahead.pop().text))
        elif following.token_type is _T.L_PAREN and word == "IDENTIFIER" and self.identifier_clause(token):
            return
        elif following.token_type is _T.L_PAREN and self.is_call(token, word):
            self.call(token, word)
        else:
            self.done.append(token)

    def is_call(self, token: Token, word: str) -> bool:
        before = self.done[-1].token_type if self.done else _T.COMMA
        inside = self.ahead[-2].token_type if len(self.ahead) > 1 else None
        if word in _INFIX:
            return before in _BEFORE_OPERAND
        if word in ("EXISTS", "ANY", "SOME"):
            inside = next((part.token_type for part in reversed(self.ahead) if part.token_type is not _T.L_PAREN), None)
            return inside not in _QUERY_STARTS and before not in (_T.LIKE, _T.ILIKE)
        if word == "FILTER":
            return inside is not _T.WHERE
        return word in _KNOWN or (token.token_type in _PARSER.TYPE_TOKENS and word != "UNION")

    def call(self, token: Token, word: str) -> None:
        name = token.text
        opening = self.ahead.pop()
        first = self.ahead[-1] if self.ahead else opening
        if word == "TRIM" and first.token_type is not _T.STRING and first.text.upper() in _TRIMS:
            name = _TRIMS[self.ahead.pop().text.upper()]
        self.add(token, (_T.VAR, f"{name} "))
        self.enter(word, opening)
        if word == "EXTRACT" and len(self.ahead) > 1 and self.ahead[-2].token_type is _T.FROM:
            self.add(self.ahead.pop(), (_T.STRING, first.text))

    def opening(self, token: Token) -> None:
        self.enter("", token)

    def enter(self, name: str, opening: Token) -> None:
        if len(self.calls) > _MAX_DEPTH:
            raise ProjectError(f"{TOO_DEEP}: the limit is {_MAX_DEPTH} parentheses", self.text.locate(opening.start))
        self.calls.append(name)
        self.done.append(opening)

    def closing(self, token: Token) -> None:
        if len(self.calls) > 1:
            self.calls.pop()
        self.done.append(token)

    def comma(self, token: Token) -> None:
        is_name_next = len(self.ahead) > 1 and is_name(token, self.ahead[-1], self.ahead[-2])
        is_last = not self.ahead or self.ahead[-1].token_type in _AFTER_NO_COMMA
        if not self.done or (is_last and not (is_name_next and self.ahead[-1].text.upper() in RESERVED)):
            raise ProjectError("syntax error: nothing follows this comma", self.text.locate(token.start))
        self.done.append(token)

    def number(self, token: Token) -> None:
        # A suffix, as in 1L, arrives as a cast that nobody wrote.
        if self.ahead and self.ahead[-1].token_type is _T.DCOLON and self.text.value[self.ahead[-1].start] != ":":
            self.ahead.pop()
            self.add(token, (_T.NUMBER, token.text + self.ahead.pop().text))
        else:
            self.done.append(token)

    def string(self, token: Token) -> None:
        value = token.text
        last = token
        while self.ahead and self.ahead[-1].token_type in (_T.STRING, _T.RAW_STRING):
            quotes = self.text.value[last.end : self.ahead[-1].start + 1]
            last = self.ahead.pop()
            value += (quotes[0] if quotes in ("''", '""') else "") + last.text
        self.add(token, (_T.STRING, value))

    def alias(self, token: Token) -> None:
        if self.calls[-1] in ("CAST", "TRY_CAST"):
            self.add(token, (_T.COMMA, ","), (_T.STRING, self.type_after(token)))
        else:
            self.done.append(token)

    def double_colon(self, token: Token) -> None:
        self.add(token, (_T.L_BRACKET, "["), (_T.STRING, CAST_MARK + self.type_after(token)), (_T.R_BRACKET, "]"))

    def greater(self, token: Token) -> None:
        if not self.text.value.startswith(">>>", token.start):
            self.done.append(token)
            return
        # sqlglot has no >>>. So `a >>> n` is read as `a >> mark + n`.
        self.skip_to(token.start + 3)
        self.add(token, (_T.GT, ">"), (_T.GT, ">"), (_T.VAR, UNSIGNED_MARK), (_T.PLUS, "+"))

    def plus(self, token: Token) -> None:
        """sqlglot drops a leading plus, which makes a string a double. `-~~-` stands in for it."""
        leading = not self.done or self.done[-1].token_type in _BEFORE_OPERAND | _OPERATORS
        if leading and self.ahead and self.ahead[-1].token_type is not _T.NUMBER:
            self.add(token, (_T.DASH, "-"), (_T.TILDE, "~"), (_T.TILDE, "~"), (_T.DASH, "-"))
        else:
            self.done.append(token)

    def true(self, token: Token) -> None:
        """sqlglot adds ON TRUE to a join with no condition. Parentheses tell a written one apart."""
        if self.done and self.done[-1].token_type is _T.ON:
            self.add(token, (_T.L_PAREN, "("), (_T.TRUE, token.text), (_T.R_PAREN, ")"))
        else:
            self.done.append(token)

    def interval(self, token: Token) -> None:
        if match := re.compile(_INTERVAL, re.IGNORECASE).match(self.text.value, token.end + 1):
            self.skip_to(match.end())
            self.add_call(token, INTERVAL_CALL, match[0].strip())
        else:
            self.add(token, (_T.VAR, token.text))

    def bare_call(self, token: Token) -> None:
        if self.done and self.done[-1].token_type in (_T.DOT, _T.ALIAS):
            self.add(token, (_T.IDENTIFIER, token.text))
        elif self.ahead and self.ahead[-1].token_type is _T.L_PAREN:
            self.add(token, (_T.VAR, f"{token.text} "))
        else:
            self.add_call(token, token.text, BARE_MARK)

    def colon(self, token: Token) -> None:
        match = re.compile(_PATH).match(self.text.value, token.end + 1)
        if not match or not is_path_colon(self.done[-1] if self.done else None, token):
            self.done.append(token)
            return
        self.skip_to(match.end())
        steps = "".join(re.findall(r"'[^']*'|\"[^\"]*\"|`[^`]*`|\S", match[0])).replace("`", "")
        path = f"${'' if steps.startswith('[') else '.'}{steps}"
        self.add(token, (_T.L_BRACKET, "["), (_T.STRING, PATH_MARK + path), (_T.R_BRACKET, "]"))

    def identifier_clause(self, token: Token) -> bool:
        """Reads `IDENTIFIER('a.' || 'b')` as the name that it spells, if it has only literals."""
        size = next((n for n, part in enumerate(reversed(self.ahead)) if part.token_type is _T.R_PAREN), 0)
        inside = self.ahead[-2 : -size - 1 : -1]
        if not inside or any(part.token_type not in (_T.STRING, _T.DPIPE) for part in inside):
            return False
        name = "".join(part.text for part in inside if part.token_type is _T.STRING).strip()
        if not re.fullmatch(rf"{_NAME}(?:\.{_NAME})*", name):
            raise ProjectError(f"'{name}' is not a name", self.text.locate(token.start), "quote it with backticks")
        end = self.ahead[-size - 1].end
        del self.ahead[-size - 1 :]
        is_call = self.ahead and self.ahead[-1].token_type is _T.L_PAREN and name.isidentifier()
        for part in re.findall(rf"{_NAME}|\.", name):
            if part == "." or is_call:
                kind, text = (_T.VAR, f"{part} ") if is_call else (_T.DOT, part)
            else:
                kind = _T.IDENTIFIER
                text = part.removeprefix("`").removesuffix("`").replace("``", "`")
            self.done.append(Token(kind, text, token.line, token.col, token.start, end))
        return True

    def type_after(self, token: Token) -> str:
        reader = TypeReader(self.text, token.end + 1, spark_only=True)
        reader.type()
        self.skip_to(reader.end)
        return self.text.value[token.end + 1 : reader.end].strip()

    def skip_to(self, offset: int) -> None:
        while self.ahead and self.ahead[-1].start < offset:
            self.ahead.pop()

    def add_call(self, place: Token, name: str, *strings: str) -> None:
        arguments = [part for string in strings for part in ((_T.COMMA, ","), (_T.STRING, string))][1:]
        self.add(place, (_T.VAR, f"{name} "), (_T.L_PAREN, "("), *arguments, (_T.R_PAREN, ")"))

    def add(self, place: Token, *tokens: tuple[TokenType, str]) -> None:
        self.done += [Token(kind, text, place.line, place.col, place.start, place.end) for kind, text in tokens]


_STEPS = {
    _T.L_PAREN: _Rewriter.opening,
    _T.R_PAREN: _Rewriter.closing,
    _T.COMMA: _Rewriter.comma,
    _T.NUMBER: _Rewriter.number,
    _T.STRING: _Rewriter.string,
    _T.RAW_STRING: _Rewriter.string,
    _T.ALIAS: _Rewriter.alias,
    _T.DCOLON: _Rewriter.double_colon,
    _T.COLON: _Rewriter.colon,
    _T.PLUS: _Rewriter.plus,
    _T.TRUE: _Rewriter.true,
    _T.GT: _Rewriter.greater,
    _T.INTERVAL: _Rewriter.interval,
    **dict.fromkeys(_BARE_CALLS, _Rewriter.bare_call),
}
