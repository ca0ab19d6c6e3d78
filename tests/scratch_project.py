"""A project that a test writes and then uses as a user would."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from textwrap import dedent
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

import millpond
from millpond.cli import main

REPOSITORY = Path(__file__).parents[1]
SHARED = REPOSITORY.parent / "shared"
END = datetime(9999, 12, 31, tzinfo=UTC)


def day(number):
    return datetime(2024, 1, 1, tzinfo=UTC) + timedelta(days=number)


def require(condition, reason):
    """Skips on a machine that lacks a server or a tool, but never in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(path):
    require((SHARED / path).exists(), f"the outside material {path} is not beside the repository")
    return SHARED / path


def ordered(rows):
    return sorted(rows, key=lambda row: [(value is not None, value if value is not None else 0) for value in row])


def tuples(table):
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


class ScratchProject:
    def __init__(self, root, engine_options, capsys):
        self.root = root
        self.engine_options = engine_options
        self._capsys = capsys

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def configure(self, text, name="lake.conf"):
        self.write(name, dedent(text).lstrip("\n"))

    def one_action(self, action="type = CopyAction", *, source="type = ParquetFileDataObject", target=None, sql=None):
        """The action `load`, from `src` to `out`, which is a Delta table with the key `id` unless given."""
        target = target or "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
        transformers = f'transformers = [{{ type = SQLDfTransformer, code = """{sql}""" }}]' if sql else ""
        self.configure(f"""
            dataObjects.src {{ path = src, {source} }}
            dataObjects.out {{ path = out, {target} }}
            actions.load {{
              inputId = src, outputId = out, {action}
              {transformers}
            }}
        """)

    def deliver(self, rows, schema=None, folder="src"):
        """Makes these rows, as a table, columns or dicts, the only Parquet file of a folder."""
        shutil.rmtree(self.root / folder, ignore_errors=True)
        (self.root / folder).mkdir(parents=True)
        table = pa.Table.from_pylist(rows, schema) if isinstance(rows, list) else pa.table(rows, schema=schema)
        pq.write_table(table, self.root / folder / "rows.parquet")

    def project(self, **options):
        return millpond.load(self.root, **options)

    def run(self, on_day=None, **options):
        time = {} if on_day is None else {"reference_time": day(on_day)}
        return self.project().run(**time, **self.engine_options, **options)

    def failure(self, on_day=None, **options):
        with pytest.raises(millpond.MillpondError) as caught:
            self.run(on_day, **options)
        return str(caught.value)

    def errors(self):
        return [found for found in self.project().check() if found.severity == "error"]

    def query(self, query):
        """On the test's engine."""
        return self.project().sql(query, **self.engine_options)

    def sql(self, query):
        """On DuckDB, whichever engine wrote the rows."""
        return ordered(tuples(self.project().sql(query)))

    def delta(self, folder="out", columns=None, predicate=None):
        """Rows as another tool sees them."""
        return ordered(tuples(pa.table(DeltaTable(self.root / folder).scan(columns, predicate))))

    def version(self, folder="out"):
        return DeltaTable(self.root / folder).version()

    def files(self, folder):
        paths = (path for path in (self.root / folder).rglob("*") if path.is_file() and path.name[0] != ".")
        return {path.relative_to(self.root / folder).as_posix(): path.read_bytes() for path in paths}

    def cli(self, *arguments):
        self._capsys.readouterr()
        engine = [f"--{key}={value}" for key, value in self.engine_options.items() if arguments[0] in ("run", "sql")]
        status = main(["-C", str(self.root), *map(str, arguments), *engine])
        out, err = self._capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)
