"""`millpond sql` with no query: a prompt at a terminal, and otherwise the statements on standard input."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from millpond.diagnostics import MillpondError
from millpond.project import Project
from millpond.sql.spark.syntax.tokens import DIALECT

_KEYWORDS = """
    select distinct from where group having order limit join left right full inner using union except intersect with
    case when then else between like null count describe history show tables version timestamp
""".split()  # noqa: SIM905
_LEAVING = ("exit", "quit", r"\q")
_GREETING = "End a statement with ; and leave with Ctrl-D. Tab completes names. Try: show tables;"


def split_statements(text: str) -> tuple[list[str], str]:
    """The statements that a `;` has ended, and the unfinished one after them."""
    try:
        tokens = DIALECT.tokenize(text)
    except TokenError:  # A quote or a comment is still open.
        return [], text
    statements = []
    start = 0
    is_empty = True
    for token in tokens:
        if token.token_type is not TokenType.SEMICOLON:
            is_empty = False
            continue
        if not is_empty:
            statements.append(text[start : token.start].strip())
        start = token.end + 1
        is_empty = True
    return statements, "" if is_empty else text[start:]


def answer_all(text: str, answer: Callable[[str], None]) -> None:
    """Answers one statement after another, and raises at the first that fails."""
    statements, last = split_statements(text)
    if last or not statements:
        statements.append(last)
    for statement in statements:
        answer(statement)


def converse(project: Project, answer: Callable[[str], None]) -> None:
    """Answers what is typed until the input ends. No history file is kept, as queries hold values of rows."""
    completer = Completer(project)
    _complete_with(completer)
    print(_GREETING, file=sys.stderr)
    for statement in _typed_statements(completer):
        try:
            answer(statement)
        except MillpondError as error:
            print(error, file=sys.stderr)
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)


def _typed_statements(completer: Completer) -> Iterator[str]:
    unfinished = ""
    while True:
        try:
            line = input("       -> " if unfinished else "millpond> ")
        except EOFError:
            print()
            return
        except KeyboardInterrupt:
            print()
            unfinished = ""
            continue
        if not unfinished and line.strip(" ;").lower() in _LEAVING:
            return
        completer.notice(line)
        statements, unfinished = split_statements(f"{unfinished}{line}\n")
        yield from statements


class Completer:
    """Suggests keywords, tables, and the columns of those tables that have been mentioned."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._tables: list[str] = project.sql("show tables")["name"].to_pylist()
        self._mentioned: set[str] = set()
        self._columns_of = cache(self._look_up_columns)

    def notice(self, line: str) -> None:
        """Remembers the tables that a line mentions."""
        self._mentioned |= set(re.findall(r"\w+", line.lower())).intersection(self._tables)

    def suggestions(self, start: str, line: str) -> list[str]:
        """The words that may be meant by the start of one, in a line that is being typed."""
        self.notice(line)
        columns = [column for table in self._mentioned for column in self._columns_of(table)]
        keywords = [word.upper() if start.isupper() else word for word in _KEYWORDS]
        words = {word for word in (*self._tables, *columns, *keywords) if word.lower().startswith(start.lower())}
        return sorted(word if word.isidentifier() else f"`{word.replace('`', '``')}`" for word in words)

    def _look_up_columns(self, table: str) -> list[str]:
        with suppress(MillpondError):  # A query will tell what is wrong with it.
            return list(self._project.sql(f"describe `{table}`")["col_name"].to_pylist())
        return []


def _complete_with(completer: Completer) -> None:
    import readline

    def complete(start: str, index: int) -> str | None:
        found = completer.suggestions(start, readline.get_line_buffer())
        return found[index] if index < len(found) else None

    readline.set_completer(complete)
    readline.set_completer_delims(" \t\n.,;()=<>+-*/|'\"")
    readline.parse_and_bind("bind ^I rl_complete" if "libedit" in (readline.__doc__ or "") else "tab: complete")
