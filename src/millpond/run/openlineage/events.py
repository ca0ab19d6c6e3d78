"""Writes the events. An action is a job, and a data object is a dataset."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from millpond.actions.base import Runnable
from millpond.diagnostics.row_values import stored_text
from millpond.run.check.column_sources import UNTRACED, column_sources
from millpond.run.check.pipeline import Findings
from millpond.run.results import ActionResult
from millpond.stores.store import Lake, Store

Json = dict[str, Any]

_SPEC = "https://openlineage.io/spec"
_FACET_VERSIONS = {
    "ColumnLineageDatasetFacet": "1-2-0",
    "ErrorMessageRunFacet": "1-0-1",
    "OutputStatisticsOutputDatasetFacet": "1-0-2",
    "SchemaDatasetFacet": "1-2-0",
}
_PRODUCER = "urn:millpond:openlineage"
_ENDINGS = {"succeeded": "COMPLETE", "skipped": "COMPLETE", "failed": "FAIL", "cancelled": "ABORT"}
_SCHEMES = {"postgresql": "postgres", "sqlserver": "mssql", "mariadb": "mysql", "s3a": "s3", "s3n": "s3"}
_DATABASES = ("postgres", "mysql", "mssql")
_WITHOUT_LEADING_SLASH = ("s3", "gs", "abfss", "wasbs", "kafka")


class LineageEvents:
    """The events for the actions that a check has planned."""

    def __init__(self, lake: Lake, findings: Findings, namespace: str) -> None:
        self._pipeline = lake.pipeline
        self._findings = findings
        self._namespace = namespace
        self._datasets = {id_: _dataset_name(lake, lake.store(id_), namespace) for id_ in findings.columns}
        for action in map(self._pipeline.actions.__getitem__, findings.plans):
            if isinstance(action, Runnable):
                self._datasets |= {
                    id_: _dataset_name(lake, lake.store(id_), namespace) for id_ in action.recursive_inputs
                }

    def start(self, action_id: str, run_id: str) -> Json:
        return self._event("START", action_id, run_id)

    def end(self, result: ActionResult, run_id: str) -> Json:
        """Only an action that has succeeded names datasets, as no other has changed one for sure."""
        event = self._event(_ENDINGS[result.state], result.id, run_id)
        action = self._pipeline.actions[result.id]
        if result.state == "failed":
            names = [result.id, *action.inputs, *action.outputs]
            texts = (stored_text(one, names, may_quote_rows=result.may_quote_rows) for one in result.diagnostics)
            facet = _facet("ErrorMessageRunFacet", message="\n".join(texts), programmingLanguage="python")
            event["run"]["facets"] = {"errorMessage": facet}
        elif result.state == "succeeded":
            recursive = action.recursive_inputs if isinstance(action, Runnable) else ()
            event["inputs"] = [self._dataset(id_) for id_ in (*action.inputs, *recursive)]
            event["outputs"] = [self._output(result, id_) for id_ in action.outputs]
        return event

    def _event(self, kind: str, action_id: str, run_id: str) -> Json:
        return {
            "eventType": kind,
            "eventTime": datetime.now(UTC).isoformat(),
            "producer": _PRODUCER,
            "schemaURL": f"{_SPEC}/2-0-2/OpenLineage.json#/$defs/RunEvent",
            "run": {"runId": run_id},
            "job": {"namespace": self._namespace, "name": action_id},
        }

    def _dataset(self, id_: str) -> Json:
        facets = {}
        if schema := self._findings.columns.get(id_):
            fields = [{"name": column.name, "type": str(column.type)} for column in schema]
            facets["schema"] = _facet("SchemaDatasetFacet", fields=fields)
        return {**self._datasets[id_], "facets": facets}

    def _output(self, result: ActionResult, id_: str) -> Json:
        dataset = self._dataset(id_)
        if frame := self._findings.plans.get(result.id, {}).get(id_):
            sources = column_sources(frame, self._columns)
            fields = {
                column.name: {"inputFields": self._input_fields(sources.of(column.name), "DIRECT")}
                for column in frame.known_schema or ()
                if sources.of(column.name) - UNTRACED
            }
            deciding = self._input_fields(sources.deciding, "INDIRECT")
            if fields or deciding:
                dataset["facets"]["columnLineage"] = _facet(
                    "ColumnLineageDatasetFacet", fields=fields, dataset=deciding
                )
        if id_ in result.outputs and (rows := result.outputs[id_].measures.get("records_written")) is not None:
            dataset["outputFacets"] = {"outputStatistics": _facet("OutputStatisticsOutputDatasetFacet", rowCount=rows)}
        return dataset

    def _columns(self, id_: str) -> dict[str, str]:
        return {column.name.lower(): f"{id_}.{column.name}" for column in self._findings.columns.get(id_) or ()}

    def _input_fields(self, sources: Iterable[str], kind: str) -> list[Json]:
        pairs = (source.split(".", 1) for source in sorted(sources) if source)
        return [{**self._datasets[id_], "field": name, "transformations": [{"type": kind}]} for id_, name in pairs]


def _facet(name: str, **content: object) -> Json:
    address = f"{_SPEC}/facets/{_FACET_VERSIONS[name]}/{name}.json#/$defs/{name}"
    return {"_producer": _PRODUCER, "_schemaURL": address, **content}


def _dataset_name(lake: Lake, store: Store, namespace: str) -> Json:
    """By OpenLineage's naming rules, so that it meets the same dataset in other tools' events."""
    if isinstance(location := store.location(lake), Path):
        return {"namespace": "file", "name": location.resolve().as_posix()}
    address = store.address(lake)
    if "://" not in address:
        return {"namespace": namespace, "name": store.id}
    parts = urlsplit(address)
    scheme = _SCHEMES.get(parts.scheme, parts.scheme)
    name = parts.path
    if scheme in _DATABASES:
        name = name.strip("/").replace("/", ".")
    elif scheme in _WITHOUT_LEADING_SLASH:
        name = name.lstrip("/")
    return {"namespace": f"{scheme}://{parts.netloc.rpartition('@')[2]}", "name": name or "/"}
