import json
from datetime import UTC, datetime
from textwrap import dedent

import pyarrow as pa
import pytest
from sqlglot import exp

from millpond.engines import trees
from millpond.engines.arrow import arrow_schema
from millpond.engines.choice import EngineChoice
from millpond.sqrl.script import CALL, CALLS

NOW = datetime(2024, 6, 1, 12, tzinfo=UTC)


class ScriptProject:
    """A scratch project whose main script is `main.sqrl`."""

    def __init__(self, lake):
        self.lake = lake

    def write(self, text, name="main.sqrl"):
        self.lake.write(name, dedent(text).lstrip("\n"))

    def package(self, name="package.json", **settings):
        script = {"main": "main.sqrl", **settings.pop("script", {})}
        self.lake.write(name, json.dumps({"version": "1", "script": script, **settings}, indent=1))

    def records(self, name, *records):
        self.lake.write(name, "".join(json.dumps(record) + "\n" for record in records))

    def run(self, text=None, **options):
        if text:
            self.write(text)
        self.project = self.lake.project(**options)
        self.project.run(reference_time=NOW, **self.lake.engine_options)
        [self.script] = self.project.scripts
        return self

    def compiled(self, text=None, **options):
        if text:
            self.write(text)
        self.project = self.lake.project(**options)
        [self.script] = self.project.scripts
        return self.script

    def call(self, function, *calls):
        """The rows of each call, as tuples."""
        with self.project.workspace.lake(NOW, EngineChoice("duckdb"), for_checking=True) as lake:
            engine, schema = lake.engine, function.calls_schema
            given = [dict(zip(schema.names, (index, *call), strict=True)) for index, call in enumerate(calls)]
            views = {id_.lower(): lake.read(lake.open(id_)) for id_ in function.reads}
            views[CALLS] = engine.from_arrow(pa.Table.from_pylist(given, arrow_schema(schema)))
            frame = engine.sql(function.batched, views)
            query = trees.select(frame, trees.column(CALL), *(trees.column(x.name) for x in function.columns))
            if function.order:
                query.set("order", exp.Order(expressions=[key.node() for key in function.order]))
            results = [[] for _ in calls]
            for row in engine.to_arrow(engine.derive(query, frame)).read_all().to_pylist():
                results[row.pop(CALL)].append(tuple(row.values()))
            return results

    def rows(self, name, *arguments):
        return self.call({**self.script.queries, **self.script.tests}[name], arguments)[0]

    def mistakes(self, text=None):
        if text is not None:
            self.write(text)
        return [f"{found.file}:{found.line}:{found.column}: {found.message}" for found in self.lake.errors()]


@pytest.fixture
def scripts(lake):
    return ScriptProject(lake)
