import json
from datetime import UTC, datetime
from textwrap import dedent

import pytest

from millpond.engines.choice import EngineChoice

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
        with self.project.site.lake(NOW, EngineChoice("duckdb"), for_checking=True) as lake:
            tables = {id_: lake.read(lake.open(id_)) for id_ in function.reads}
            return [[tuple(row.values()) for row in rows] for rows in function.evaluate(lake.engine, tables, calls)]

    def rows(self, name, *arguments):
        return self.call({**self.script.queries, **self.script.tests}[name], arguments)[0]

    def mistakes(self, text=None):
        if text is not None:
            self.write(text)
        return [f"{found.file}:{found.line}:{found.column}: {found.message}" for found in self.lake.errors()]


@pytest.fixture
def scripts(lake):
    return ScriptProject(lake)
