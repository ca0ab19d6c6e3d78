"""The table of a folder that is not monitored. Its rows are ordered by their file, so a new file moves no other row."""

from __future__ import annotations

from collections.abc import Mapping

from sqlglot import exp

from millpond.actions.base import Step
from millpond.diagnostics import Diagnostic
from millpond.engines import Frame, trees
from millpond.engines.engine import FILE_COLUMN
from millpond.sql.flink.terms import fill
from millpond.sql.trees import Node, member
from millpond.sqrl.actions import ScriptAction
from millpond.stores.files.reader import FolderReader

PLACE = "_mp_place"
"""A row's file, from the folder on, and its number in that file, as text that sorts in this order."""
_DIGITS = 10
_NUMBER = "_mp_number"


def file_of(place: Node) -> Node:
    return fill("left($0, length($0) - $1)", place, _DIGITS + 1)


class FolderAction(ScriptAction):
    """Gives each row its `PLACE`. That follows from the row's file alone, so the planner takes it for a column."""

    def transform(self, step: Step, inputs: Mapping[str, Frame], mistakes: list[Diagnostic]) -> dict[str, Frame]:
        return super().transform(step, {id_: _placed(step, id_, rows) for id_, rows in inputs.items()}, mistakes)


def _placed(step: Step, id_: str, rows: Frame) -> Frame:
    engine = step.engine
    if rows.known_schema is None:
        return rows
    columns = [trees.column(name) for name in rows.schema.names]
    if step.context.phase != "Exec" or rows.row_count == 0:
        stand_in = fill("to_json(struct($*))", *columns)  # No constant, as it differs from row to row.
        return engine.select(rows, *columns, trees.named(stand_in, PLACE))
    contents = step.source(id_)
    described = engine.with_files(rows)
    assert described
    assert isinstance(contents, FolderReader)
    described = engine.select(described, exp.Star(), trees.named(fill("monotonically_increasing_id()"), _NUMBER))
    path = member(trees.column(FILE_COLUMN), "file_path")
    number = fill("row_number() OVER (PARTITION BY $0 ORDER BY $1)", path, trees.column(_NUMBER))
    name = fill("substr($0, $1)", path, len(contents.folder.uri("")) + 1)
    place = fill("concat($0, ' ', lpad(CAST($1 AS string), $2, '0'))", name, number, _DIGITS)
    return engine.select(described, *columns, trees.named(place, PLACE))
