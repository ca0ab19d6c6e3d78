"""Decides how each file of a source spells dates and numbers, with the other files in view.

What a file proves holds for it. What it leaves open is taken from the others, if they agree, and is refused otherwise.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from millpond.diagnostics import DataError
from millpond.engines import Engine
from millpond.sql import types as t
from millpond.stores.files.formats.format_inference import ColumnSpellings, FileSpellings, Style, ValueFormats
from millpond.stores.files.source_files import SourceFile
from millpond.stores.files.surroundings import Surroundings

Detect = Callable[[SourceFile], FileSpellings | None]


class _Proofs:
    """By column, the answers that files have given to one question, each with the dialects of those files."""

    def __init__(self) -> None:
        self._answers: dict[str, dict[str, set[str]]] = defaultdict(dict)

    def add(self, name: str, answer: str | None, dialect: str) -> None:
        if answer:
            self._answers[name].setdefault(answer, set()).add(dialect)

    def given(self, name: str) -> set[str]:
        return set(self._answers[name])

    def agreed(self, name: str, dialect: str) -> str | None:
        """The only answer, if a file of this dialect has given it."""
        if len(self._answers[name]) != 1:
            return None
        [(answer, dialects)] = self._answers[name].items()
        return answer if dialect in dialects else None


class SourceSpellings:
    """What some files of one source prove together."""

    def __init__(self, files: Iterable[FileSpellings]) -> None:
        self._orders = _Proofs()
        self.separators = _Proofs()
        self._currencies = _Proofs()
        for file in files:
            for name, column in file.columns.items():
                if column.may_be_date:
                    self._orders.add(name, file.order(column), file.dialect)
                if column.may_be_number:
                    self.separators.add(name, file.separator(column), file.dialect)
                for currency in column.currencies:
                    self._currencies.add(name, currency, file.dialect)

    def formats(self, file: FileSpellings) -> ValueFormats:
        """How to read one of the files."""
        styles = {name: self._style(file, name, column) for name, column in file.columns.items()}
        return ValueFormats(file.declared, tuple((name, style) for name, style in styles.items() if style != Style()))

    def _style(self, file: FileSpellings, name: str, column: ColumnSpellings) -> Style:
        style = self._number_style(file, name, column) if column.may_be_number else Style()
        patterns = sorted(column.patterns) if column.may_be_date else []
        if column.may_start_with_year:
            patterns = [pattern for pattern in patterns if "yyyy" in pattern]
        order = file.order(column)
        if not order and column.needs_order:
            order = self._orders.agreed(name, file.dialect)
        if order:
            patterns = [pattern.replace("<", order[0]).replace(">", order[1]) for pattern in patterns]
        return style._replace(patterns=tuple(pattern for pattern in patterns if "<" not in pattern))

    def _number_style(self, file: FileSpellings, name: str, column: ColumnSpellings) -> Style:
        currency = self._currencies.agreed(name, file.dialect) if column.currencies else None
        style = Style(has_ledger_signs=column.has_ledger_signs, currency=currency)
        if file.declared.decimal_separator:
            return style._replace(has_ledger_signs=False)  # The option implies them.
        may_follow = not file.is_whole and column.type not in t.INTEGERS
        is_in_doubt = column.needs_point or (may_follow and {".", ","} <= column.separators)
        separator = file.separator(column)
        if not separator and (is_in_doubt or column.needs_separator):
            separator = self.separators.agreed(name, file.dialect)
        if not separator and is_in_doubt:
            style = style._replace(doubts_point=not file.assumes_point or "," in self.separators.given(name))
        if column.is_plain and separator == ".":
            return style
        if not (separator or column.is_plain) and "'" in column.separators:
            separator = "'"
        return style._replace(separator=separator)


def source_spellings(
    engine: Engine, files: Sequence[FileSpellings], around: Surroundings, detect: Detect
) -> SourceSpellings:
    """Joins the files of a read, and looks at the source's other files where that could change an answer."""
    if not any(map(_needs_others, files)):
        return SourceSpellings(files)
    unread = [file for file in around.other_files() if not file.is_written]
    others = list(filter(None, engine.each(partial(_tried, detect), unread)))
    if around.is_increment:
        _require_same_point(files, others)
    return SourceSpellings([*files, *others])


def _needs_others(file: FileSpellings) -> bool:
    has_currency = any(column.currencies for column in file.columns.values())
    return has_currency or file.is_open(doubts_point=True) or bool(_unexpected_commas(file))


def _tried(detect: Detect, file: SourceFile) -> FileSpellings | None:
    try:
        return detect(file)
    except DataError:  # A file's faults are for the read that takes it.
        return None


def _unexpected_commas(file: FileSpellings) -> list[str]:
    """The columns that prove a decimal comma in a kind of file where a point is taken for granted."""
    if not file.assumes_point or file.declared.decimal_separator:
        return []
    return [name for name, column in file.columns.items() if column.may_be_number and file.separator(column) == ","]


def _require_same_point(files: Sequence[FileSpellings], loaded: Sequence[FileSpellings]) -> None:
    """Raises if a new file shows that an earlier one was read with the wrong separator."""
    earlier = SourceSpellings(loaded)
    commas = {name: file for file in files for name in _unexpected_commas(file) if not earlier.separators.given(name)}
    for other in loaded:
        for name, file in commas.items():
            if other.assumes_point and (column := other.columns.get(name)) and column.needs_point:
                message = f"{file.shown}: column '{name}' has a decimal comma, but {other.shown} was read with a point"
                hint = 'set the option decimalSeparator to "," if all files mean it so, and run with --full-refresh'
                raise DataError(message, hint=hint)
