"""What is known of each data object's columns and size, and how each action makes its outputs. No row is read."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from millpond.actions.base import Runnable
from millpond.catalog.needed_columns import plan_with
from millpond.diagnostics import Diagnostic, MillpondError, errors_in
from millpond.engines import Frame
from millpond.model import Pipeline
from millpond.project import Project
from millpond.run.check.pipeline import check_pipeline
from millpond.sql.types import Schema
from millpond.stores.store import Contents, Lake, Store


@dataclass
class Survey:
    """What the catalog shows of a pipeline: columns, plans, mistakes and row counts."""

    project: Project
    pipeline: Pipeline
    columns: dict[str, Schema | None]
    plans: dict[str, dict[str, Frame]]
    errors: list[Diagnostic]
    errors_of_action: dict[str, list[Diagnostic]]
    as_stored: set[str] = field(default_factory=set)
    """Data objects whose columns are known only from what is stored there or upstream. A run may change them."""
    rows: dict[str, int] = field(default_factory=dict)


def survey(project: Project, *, counting: bool = False) -> Survey:
    """Checks a project, and fills in from stored data the columns that checking could not tell."""
    pipeline = project.pipeline
    with project.checking_lake(pipeline) as lake:
        findings = check_pipeline(lake)
        of_action = {id_: errors_in(diagnostics) for id_, diagnostics in findings.of_action.items()}
        found = Survey(project, pipeline, findings.columns, findings.plans, errors_in(findings.diagnostics), of_action)
        for action in pipeline.in_order(pipeline.actions):
            if isinstance(action, Runnable) and not found.as_stored.isdisjoint(action.inputs):
                _plan_again(found, lake, action)
            for id_ in action.outputs:
                _fall_back(found, lake, id_)
        for id_ in pipeline.data_objects:
            _fall_back(found, lake, id_)
            contents = _open(lake, id_) if counting else None
            if contents and (rows := contents.row_count()) is not None:
                found.rows[id_] = rows
    return found


def _plan_again(found: Survey, lake: Lake, action: Runnable) -> None:
    """With stored columns for the inputs that checking could not tell, so that a Python step hides only itself."""
    with suppress(MillpondError):  # What is stored may be out of date.
        found.plans[action.id] = plan_with(lake, action, found.columns)
        for id_, frame in found.plans[action.id].items():
            if frame.known_schema and not found.columns.get(id_):
                found.columns[id_] = frame.known_schema
                found.as_stored.add(id_)


def _fall_back(found: Survey, lake: Lake, id_: str) -> None:
    if not found.columns.get(id_) and isinstance(store := lake.pipeline.data_objects[id_], Store):
        with suppress(MillpondError, OSError):
            found.columns[id_] = store.declared_schema(lake)
            if not found.columns[id_] and (contents := _open(lake, id_)) and (stored := contents.columns()):
                found.columns[id_] = stored
                found.as_stored.add(id_)


def _open(lake: Lake, id_: str) -> Contents | None:
    store = lake.pipeline.data_objects[id_]
    with suppress(MillpondError, OSError):
        if isinstance(store, Store) and store.is_local(lake) and store.can("read rows"):
            return lake.open(id_)
    return None


def local_ids(lake: Lake) -> set[str]:
    """The data objects that can be opened without calling a server."""
    ids = set()
    for id_, store in lake.pipeline.data_objects.items():
        with suppress(MillpondError):
            if isinstance(store, Store) and store.is_local(lake):
                ids.add(id_)
    return ids
