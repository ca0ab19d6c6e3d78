"""Takes the values of rows out of a message that is to be stored, and keeps its place, column and cause.

A value is known by where it stands: in quotes, after the colon that follows the cause, on a later line, or in text
that an engine, a driver or a user's code has written.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from millpond.diagnostics.diagnostic import Diagnostic
from millpond.diagnostics.errors import DataError, MillpondError
from millpond.diagnostics.masking import MASK, mask_urls, mask_variables

_PLACE = re.compile(r"(?:(?!: | ')[^'\"])(?:(?!: | ').)*?(?::\d+|\.\w{1,8}|\b(?:offset|page|record|row) \d+): ")
_COLUMN = re.compile(r"column '[^']*': ")
_OPENING_QUOTE = re.compile(r"(?<!\w)['\"]")
_BEFORE_A_NAME = re.compile(r"\b(?:column|constraint|field|relation|table|option|sheet) $")
_MEASURE = re.compile(r"('[^']*' of '[^']*') is .*?(?:, but (should be .*))?$")
_ENGINE_CAUSES = {
    r"cannot be null$": "a column that cannot be null has no value",
    r"overflow|out of range": "a number is too large for its type",
    r"divi\w+ by zero": "a number is divided by zero",
    r"convert|\bcast\b|conversion": "a value cannot be cast to its new type",
    r"not well-formed|malformed|mismatched tag|no element found": "the text is malformed",
    r"pars(e|ed|ing)\b": "a text does not fit its format",
    r"\bindex\b.*\bbounds\b": "an index lies outside its array",
    r"more than one row": "a subquery gives more than one row",
}


def with_foreign_text_hidden(diagnostic: Diagnostic, error: BaseException) -> Diagnostic:
    """Notes how to store a diagnostic of this error, if its message ends in the words of a library."""
    if diagnostic.stored_message is not None:
        return diagnostic
    message = " ".join(diagnostic.message.partition("\n")[0].split())
    texts = [" ".join(str(cause).split()) for cause in _foreign_causes(error)]
    for start in (0, *(colon.end() for colon in re.finditer(": ", message))):
        foreign = message[start:]
        if any(foreign in text for text in texts):
            # `raise_error` can make a whole message of a value, so nothing of a query's failure is kept as it is.
            kept = _cause_in_our_words(foreign) if isinstance(error, DataError) else _without_quoted(foreign, ())
            return replace(diagnostic, stored_message=message[:start] + kept)
    return diagnostic


def stored_text(diagnostic: Diagnostic, names: Collection[str], *, may_quote_rows: bool) -> str:
    """A diagnostic as a record keeps it. `names` are the project's own, which may stay in quotes."""
    message, _, more = (diagnostic.stored_message or diagnostic.message).partition("\n")
    message = message.removesuffix(":")
    hint = diagnostic.hint
    if may_quote_rows:
        message = _without_values(message, names, is_cut=bool(more))
        hint = hint and _without_quoted(hint, {*names, "schema", ",", "."})
    text = mask_variables(mask_urls(f"{message}\n  hint: {hint}" if hint else message))
    return f"{diagnostic.origin}: {text}" if diagnostic.origin else text


def _foreign_causes(error: BaseException) -> Iterator[BaseException]:
    cause = error.__cause__ or error.__context__
    while cause:
        # The system's own errors, which have a number, name only files and hosts.
        if not isinstance(cause, MillpondError) and not (isinstance(cause, OSError) and cause.errno):
            yield cause
        cause = cause.__cause__


def _cause_in_our_words(text: str) -> str:
    causes = (cause for pattern, cause in _ENGINE_CAUSES.items() if re.search(pattern, text, re.IGNORECASE))
    return f"{next(causes, 'a value was refused')} ({MASK})"


def _without_values(message: str, names: Collection[str], *, is_cut: bool) -> str:
    if measure := _MEASURE.match(message):
        return f"{measure[1]} {measure[2] or 'is not as expected'}"
    start = 0
    for pattern in (_PLACE, _COLUMN):
        if found := pattern.match(message, start):
            start = found.end()
    cause, colon, _ = _without_quoted(message[start:], names, is_cut=is_cut).partition(": ")
    return message[:start] + cause + (colon and colon + MASK)


def _without_quoted(text: str, names: Collection[str], *, is_cut: bool = False) -> str:
    """A value may hold quotes itself, so all is hidden from the first one that is no name up to the last quote."""
    position = 0
    while opening := _OPENING_QUOTE.search(text, position):
        quote = opening[0]
        before = text[: opening.start()]
        end = text.find(quote, opening.end())
        if end < 0 or not (text[opening.end() : end] in names or _BEFORE_A_NAME.search(before)):
            last = max(text.rfind("'"), text.rfind('"'))
            after = "" if is_cut or end < 0 else text[last + 1 :]
            return f"{before}{quote}{MASK}{quote}{after}"
        position = end + 1
    return text
