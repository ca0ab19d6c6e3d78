"""Checks again with the stored or last seen columns, where those of a data object cannot be known offline.

Such columns may be out of date. So a run never goes by them, and what they show is an error only if it is a near miss
of a column, and nothing that leads to that column has been edited since. The rest are warnings.
"""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from millpond.diagnostics import Diagnostic, MillpondError
from millpond.run.check.pipeline import Findings, check_pipeline
from millpond.sql.types import Schema
from millpond.stores.columns.schemas import read_schema
from millpond.stores.columns.seen_columns import seen_columns
from millpond.stores.store import Lake, Store


def with_assumed_columns(lake: Lake, certain: Findings, state: Path, *, stored: bool) -> list[Diagnostic]:
    """The diagnostics of a check, and those that assumed columns add. Without `stored`, no table is opened."""
    unknown = [id_ for id_, schema in certain.columns.items() if schema is None and id_ in lake.pipeline.data_objects]
    assumed = {id_: schema for id_ in unknown if (schema := _assumed_columns(lake, state, id_, stored=stored))}
    if not assumed:
        return certain.diagnostics
    likely = check_pipeline(lake, stored=stored, assumed=assumed)
    found = [one for one in certain.diagnostics if one.severity != "note"]
    known = set(map(str, found))
    action_of = {str(one): id_ for id_, own in likely.of_action.items() for one in own}
    for one in likely.diagnostics:
        if one.severity == "note":
            found.append(one)
        elif str(one) not in known:
            action = lake.pipeline.actions.get(action_of.get(str(one), ""))
            sources = sorted(likely.assumptions.get(str(one), ()))
            found.append(_qualified(lake, state, one, sources, action.inputs if action else ()))
    return found


def _assumed_columns(lake: Lake, state: Path, id_: str, *, stored: bool) -> Schema | None:
    """The last seen or the stored columns, with those that `schemaMin` promises."""
    store = lake.pipeline.data_objects[id_]
    seen = seen_columns(state, lake.pipeline, id_)
    schema = seen.schema if seen else None
    if not isinstance(store, Store):
        return schema
    with suppress(MillpondError, OSError):  # The first check has reported what is wrong with the data object.
        if not schema and stored and id_ in lake.pipeline.writers and store.is_local(lake) and store.can("read rows"):
            schema = lake.open(id_).columns()
        if schema and (promised := read_schema(store, "schema_min", lake.pipeline)):
            schema = Schema((*schema, *(field for field in promised if not schema.find(field.name))))
    return schema


def _qualified(lake: Lake, state: Path, found: Diagnostic, sources: list[str], inputs: Collection[str]) -> Diagnostic:
    """Says what a finding rests on, and makes it a warning unless it is most likely a typo.

    `inputs` are those of the action that it is about.
    """
    message = f"{found.message} (going by the columns last seen in {_named(sources) or 'its inputs'})"
    is_near_miss = "did you mean" in (found.hint or "")
    if sources and is_near_miss and _is_unedited(lake, state, sources):
        # An action that reads a source may be unable to run, and so to see the new column, until this edit is in.
        if read := [id_ for id_ in sources if id_ in inputs and id_ not in lake.pipeline.writers]:
            hint = f"{found.hint} If {_named(read)} has really gained such a column, name it in schemaMin, or run once"
            return replace(found, message=message, hint=hint)
        return replace(found, message=f"{found.message} (going by the columns of the last run)")
    return replace(found, message=message, severity="warning")


def _named(ids: list[str]) -> str:
    return " and ".join(f"'{id_}'" for id_ in ids)


def _is_unedited(lake: Lake, state: Path, ids: list[str]) -> bool:
    """Whether no edit of the project can have given these data objects new columns since they were seen."""
    pipeline = lake.pipeline
    pending = list(ids)
    visited = set(ids)
    while pending:
        id_ = pending.pop()
        writers = [pipeline.actions[one] for one in pipeline.writers.get(id_, ())]
        if seen := seen_columns(state, pipeline, id_):
            if not seen.is_current:
                return False
        elif any(writer.optional_setting("transformers", tuple) != () for writer in writers):
            return False
        inputs = {one for writer in writers for one in writer.inputs} - visited
        visited |= inputs
        pending += inputs
    return True
