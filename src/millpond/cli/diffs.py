"""The differences of a sandbox, as text for a terminal or as Markdown for a pull request."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import indent

from millpond.cli.tables import format_table
from millpond.diagnostics.wording import counted, printable, shortened
from millpond.run.results import Difference
from millpond.run.sandbox.diff import TableDiff

_LONGEST_VALUE = 120
_KINDS = ("inserted", "changed", "deleted")


def diff_as_text(name: str, diffs: Mapping[str, TableDiff], shortfall: str | None) -> str:
    """Each table with its facts and sample rows, and a line that sums them up."""
    blocks = []
    for id_, diff in diffs.items():
        lines = list(_facts(diff, printable))
        for one in diff.rows:
            lines += [f"{_title(one, diff)}:", indent(format_table(one.columns, _cells(one)), "  ")]
        heading = f"{id_}: {_counts(diff)}" + ("" if diff.differs else ", the same")
        blocks.append("\n".join([heading, *(indent(line, "  ") for line in lines)]))
    return "\n\n".join([*blocks, _summary(f"'{name}'", diffs, shortfall)])


def diff_as_markdown(name: str, diffs: Mapping[str, TableDiff], shortfall: str | None) -> str:
    """A table of counts, and below it each table's facts with its sample rows folded away."""
    blocks = [f"### {_summary(_code(name), diffs, shortfall)}"]
    overview = []
    for id_, diff in diffs.items():
        totals = {one.kind: one.total for one in diff.rows}
        overview.append([_code(id_), _counts(diff), *(f"{totals.get(kind, 0):,}" for kind in _KINDS)])
    if overview:
        blocks.append(_markdown_table(["table", "size", *_KINDS], overview))
    for id_, diff in diffs.items():
        facts = "\n".join(f"- {fact}" for fact in _facts(diff, _code))
        if facts or diff.rows:
            blocks += filter(None, [f"#### {_code(id_)}", facts])
        for one in diff.rows:
            rows = [list(map(_code, row)) for row in _cells(one)]
            table = _markdown_table(list(map(_code, one.columns)), rows)
            blocks.append(f"<details><summary>{_title(one, diff)}</summary>\n\n{table}\n\n</details>")
    return "\n\n".join(blocks)


def _summary(name: str, diffs: Mapping[str, TableDiff], shortfall: str | None) -> str:
    differing = sum(diff.differs for diff in diffs.values())
    if shortfall:
        so_far = f". So far, it differs in {counted(differing, 'table')}" if differing else ""
        return f"Sandbox {name} is incomplete, as {shortfall}{so_far}"
    return f"Sandbox {name} differs in {counted(differing, 'table') if differing else 'no table'}"


def _counts(diff: TableDiff) -> str:
    after = counted(diff.count_after, diff.unit)
    if diff.count_before is None:
        return f"new, {after}"
    return after if diff.count_before == diff.count_after else f"{diff.count_before:,} -> {after}"


def _facts(diff: TableDiff, quoted: Callable[[str], str]) -> Iterator[str]:
    for name, before, after in diff.columns:
        if before and after:
            yield f"column {quoted(name)} changes from {quoted(before)} to {quoted(after)}"
        elif after:
            yield f"column {quoted(name)} is added, as {quoted(after)}"
        else:
            yield f"column {quoted(name)} is removed"
    for name, count in diff.changed_values.items():
        yield f"column {quoted(name)} differs in {counted(count)}"
    for note in diff.notes:
        yield f"note: {quoted(note)}"


def _title(difference: Difference, diff: TableDiff) -> str:
    shown = len(difference.sample)
    sample = f", such as these {shown}" if shown < difference.total else ""
    return f"{counted(difference.total, diff.unit)} {difference.kind}{sample}"


def _cells(difference: Difference) -> list[list[str]]:
    return [
        ["null" if value is None else shortened(value, _LONGEST_VALUE) for value in row] for row in difference.sample
    ]


def _code(text: str) -> str:
    """In a code span, data cannot become a link, a mention or HTML."""
    text = printable(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return f"{fence}{padding}{text}{padding}{fence}" if text else ""


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    # A bar ends a cell even within a code span, and some renderers let a backslash before it undo its escape.
    lines = [header, ["---"] * len(header), *rows]
    escaped = ([re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
