"""The columns that an action needs although no value of theirs reaches its output."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from sqlglot import exp

from millpond.actions.base import Runnable, Step
from millpond.actions.context import RunContext
from millpond.actions.keyed.base import KeyedAction
from millpond.actions.keyed.historize import HistorizeAction
from millpond.actions.rows.base import FrameAction
from millpond.diagnostics import MillpondError, Text
from millpond.engines import Frame
from millpond.quality import terms
from millpond.sql.types import Schema
from millpond.stores.store import Lake, Store

_MERGE_CONDITIONS = (
    "delete_condition",
    "update_condition",
    "update_existing_condition",
    "insert_condition",
    "additional_merge_predicate",
)


def plan_with(lake: Lake, action: Runnable, columns: Mapping[str, Schema | None]) -> dict[str, Frame]:
    """Plans an action as `check` does, on inputs that have these columns."""
    inputs = {id_: lake.engine.empty(columns.get(id_)) for id_ in (*action.inputs, *action.recursive_inputs)}
    for id_, frame in inputs.items():
        frame.data_object = id_
    return action.plan(Step(lake, action, RunContext(lake.now, phase="Init")), inputs)


def needed_among(
    lake: Lake, action: Runnable, columns: Mapping[str, Schema | None], id_: str, names: Sequence[str]
) -> list[str]:
    """Those of these columns of one input without which the action fails its check.

    A query, a transformer, a check or a store can each name a column, so it plans the action without them and sees.
    Mostly none is needed, and one attempt shows that. Otherwise it tries each half.
    """
    schema = columns[id_]
    if not schema or not names:
        return []
    left_out = set(names)
    rest = Schema(tuple(field for field in schema if field.name not in left_out))
    if rest.fields and _passes_check(lake, action, {**columns, id_: rest}, id_):
        return []
    if len(names) == 1:
        return list(names) if rest.fields else []
    halves = (names[: len(names) // 2], names[len(names) // 2 :])
    return [name for half in halves for name in needed_among(lake, action, columns, id_, half)]


def _passes_check(lake: Lake, action: Runnable, columns: Mapping[str, Schema | None], id_: str) -> bool:
    store = lake.pipeline.data_objects[id_]
    schema = columns[id_]
    try:
        plan_with(lake, action, columns)
        return not (schema and isinstance(store, Store) and any(store.read_problems(lake, schema)))
    except MillpondError:
        return False


def compared_on_writing(action: Runnable, store: Store, written: Sequence[str]) -> Iterator[str]:
    """The columns by which a merge or a history decides what becomes of a row. `written` are those of the output."""
    if action.save_mode(store) != "Merge":
        return
    yield from store.primary_key
    if isinstance(action, KeyedAction) and action.source_timestamp_column:
        yield action.source_timestamp_column
    if isinstance(action, HistorizeAction) and store.id == action.output_id:
        ignored = {name.lower() for name in action.historize_blacklist}
        compared = written if action.historize_whitelist is None else action.historize_whitelist
        yield from (name for name in compared if name.lower() not in ignored)
        if action.filter_clause:
            yield from _columns_in(action.text_of("filter_clause"))
    elif isinstance(action, FrameAction) and (options := action.merge_options(store)):
        for field in _MERGE_CONDITIONS:
            if getattr(options, field):
                yield from _columns_in(options.text_of(field))


def _columns_in(condition: Text) -> Iterator[str]:
    for column in terms.expression(condition).find_all(exp.Column):
        first, *rest = (part.name for part in column.parts)
        yield rest[0] if rest and first.lower() in ("new", "existing") else first
