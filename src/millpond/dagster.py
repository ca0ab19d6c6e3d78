"""A project as Dagster assets."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from millpond.catalog.lineage import Lineage
from millpond.catalog.survey import Survey, survey
from millpond.diagnostics import import_extra, refuse_errors
from millpond.model import Pipeline
from millpond.project import Project
from millpond.quality.constraints import Constraint
from millpond.quality.expectation import Expectation
from millpond.run.results import ActionResult, RunFailedError, RunResult
from millpond.run.selector import select
from millpond.stores.store import Store

if TYPE_CHECKING:
    import dagster
else:
    dagster = import_extra("dagster", extra="dagster")


def millpond_assets(project: Project, *, feed: str | None = None, name: str = "millpond", **run_options: Any) -> Any:
    """An `AssetsDefinition` with an asset for each data object that the project, or a feed of it, writes.

    Materializing some of them is one run of their writers. `run_options` go to `Project.run`.
    """
    found = survey(project)
    pipeline = found.pipeline
    actions = pipeline.in_order(select(pipeline, feed))
    if feed is None:
        refuse_errors(found.errors)
    lineage = Lineage(found)
    written = list(dict.fromkeys(id_ for action in actions for id_ in action.outputs))
    checks = [
        dagster.AssetCheckSpec(check_name, asset=_key(id_), description=check.description)
        for id_ in written
        for check_name, check in _checks(pipeline, id_).items()
    ]

    def run(context):  # type: ignore[no-untyped-def]  # Dagster refuses a postponed annotation here.
        chosen = [id_ for id_ in written if _key(id_) in context.selected_asset_keys]
        if not chosen:
            raise dagster.Failure("Millpond checks rows before it publishes them, so materialize the asset instead")
        writers = [action.id for action in actions if not set(chosen).isdisjoint(action.outputs)]
        try:
            result = project.run(f"ids:{'|'.join(writers)}", **run_options)
        except RunFailedError as error:
            yield from _results(context, project, chosen, error.result)
            raise dagster.Failure(str(error)) from None
        yield from _results(context, project, chosen, result)

    specs = [_asset(found, lineage, id_) for id_ in written]
    return dagster.multi_asset(name=name, specs=specs, check_specs=checks, can_subset=True)(run)


def _name(text: str) -> str:
    return re.sub(r"\W", "_", text, flags=re.ASCII)


def _key(id_: str) -> Any:
    return dagster.AssetKey(_name(id_))


def _asset(found: Survey, lineage: Lineage, id_: str) -> Any:
    columns = []
    sources = {}
    for column in found.columns.get(id_) or ():
        columns.append(dagster.TableColumn(column.name, str(column.type)))
        edges = lineage.next_to(f"{id_}.{column.name}", "upstream")
        pairs = dict.fromkeys(tuple(edge.source.split(".", 1)) for edge in edges if edge.kind == "value")
        sources[column.name] = [dagster.TableColumnDep(_key(table), name) for table, name in pairs]
    metadata = found.pipeline.data_objects[id_].metadata
    return dagster.AssetSpec(
        _key(id_),
        deps={_key(edge.source) for edge in lineage.next_to(id_, "upstream") if edge.source != id_},
        description=metadata.description,
        group_name=_name(metadata.layer) if metadata.layer else None,
        skippable=True,
        metadata={
            "dagster/column_schema": dagster.TableSchema(columns),
            "dagster/column_lineage": dagster.TableColumnLineage(sources),
        },
    )


def _checks(pipeline: Pipeline, id_: str) -> dict[str, Constraint | Expectation]:
    """Those that pass or fail. A constraint with a quarantine does neither."""
    store = pipeline.data_objects[id_]
    writers = [pipeline.actions[one] for one in pipeline.writers[id_]]
    if not isinstance(store, Store) or not all(writer.checks_rows for writer in writers):
        return {}
    expectations = list(store.expectations)
    if len(writers) == 1 and writers[0].declared_outputs == [id_]:
        expectations += writers[0].optional_setting("expectations", tuple) or ()
    checks: dict[str, Constraint | Expectation] = {}
    checks |= {_name(one.name): one for one in expectations if one.name}
    checks |= {_name(one.name): one for one in store.constraints if not one.quarantine_id}
    return checks


def _results(context: Any, project: Project, chosen: list[str], result: RunResult) -> Iterator[Any]:
    """A data object whose writers had nothing to do gets no materialization."""
    pipeline = project.pipeline
    rows = survey(project, counting=True).rows
    last_written = {id_: index for index, one in enumerate(pipeline.in_order(result.actions)) for id_ in one.outputs}
    for id_ in sorted(chosen, key=last_written.__getitem__):  # Dagster wants each asset after those that it reads.
        ran = [result.actions[one] for one in pipeline.writers[id_] if one in result.actions]
        succeeded = [one for one in ran if one.state == "succeeded"]
        if succeeded:
            counts = (one.outputs[id_].measures.get("records_written", 0) for one in succeeded if id_ in one.outputs)
            metadata = {"rows_written": sum(counts), "run_id": result.run_id, "reason": succeeded[-1].reason}
            if id_ in rows:
                metadata["dagster/row_count"] = rows[id_]
            yield dagster.MaterializeResult(asset_key=_key(id_), metadata=metadata)
        for name, check in _checks(pipeline, id_).items():
            if dagster.AssetCheckKey(_key(id_), name) in context.selected_asset_check_keys:
                yield from _check_result(id_, name, check, ran)


def _check_result(id_: str, name: str, check: Constraint | Expectation, ran: list[ActionResult]) -> Iterator[Any]:
    place = check.origin_of("expression" if isinstance(check, Constraint) else "expectation")
    findings = (one for action in ran for one in (*action.diagnostics, *action.warnings))
    # Data objects that inherit a check share its place.
    if failure := next((one for one in findings if one.origin == place and f"'{id_}'" in one.message), None):
        severity = dagster.AssetCheckSeverity.ERROR if failure.severity == "error" else dagster.AssetCheckSeverity.WARN
        summary = failure.message.partition("\n")[0].removesuffix(":")
        yield dagster.AssetCheckResult(
            passed=False, asset_key=_key(id_), check_name=name, severity=severity, description=summary
        )
    elif any(action.state == "succeeded" and id_ in action.outputs for action in ran):
        yield dagster.AssetCheckResult(passed=True, asset_key=_key(id_), check_name=name)
