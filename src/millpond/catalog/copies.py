"""Which columns of a result are plain copies of an input's column."""

from __future__ import annotations

from collections import defaultdict

from sqlglot import exp

from millpond.engines import Frame
from millpond.model.graph import reachable


def copied_columns(last: Frame) -> set[str]:
    """The lower-case names of those that every query on the way has at most renamed."""
    copies: dict[Frame, set[str]] = {}
    for frame in last.ancestry():
        if frame.query:
            passed = _passed_on(frame).items()
            copies[frame] = {name for name, (table, column) in passed if column in copies[frame.inputs[table]]}
        else:
            copies[frame] = {name.lower() for name, _ in frame.known_schema or ()}
    return copies[last]


def _passed_on(frame: Frame) -> dict[str, tuple[str, str]]:
    """The columns that a query at most renames, each with its table and its name there, all in lower case."""
    assert frame.query
    renamed: dict[str, list[str]] = defaultdict(list)
    computed = set()
    for alias in frame.query.tree.find_all(exp.Alias):
        if isinstance(alias.this, exp.Column):
            renamed[alias.alias.lower()].append(alias.this.name.lower())
        else:
            computed.add(alias.alias.lower())
    passed = {}
    for name, pairs in frame.query.lineage.items():
        names = set(reachable([name.lower()], lambda one: renamed.get(one, [])))
        for table, column in pairs if len(pairs) == 1 else ():
            if column.lower() in names and names.isdisjoint(computed):
                passed[name.lower()] = table, column.lower()
    return passed
