"""One project of chained SQL steps, written for Millpond, dbt and SQLMesh."""

import itertools
import re
import shutil
from dataclasses import replace
from functools import partial

import duckdb
import pyarrow as pa
from customers import dbt_project
from deltalake import DeltaTable
from harness import MILLPOND, Contender, peer, run

QUERIES = (
    "select id, city, amount + {n} as amount, score from {source} where score >= 0",
    "select id, upper(city) as city, case when amount > 50 then 50 else amount end as amount, score from {source}",
    "select id, max(city) as city, max(amount) as amount, min(score) as score from {source} group by id",
)
CHAIN = 10
LEFTOVERS = (".millpond", "lake", "lake.duckdb", "target", "logs", ".cache")


class Steps:
    def __init__(self, bench, count):
        self.folder = bench.folder
        self.last = f"step_{count - 1}"
        self.edited = f"step_{max(count - 4, 0) // len(QUERIES) * len(QUERIES)}"
        self.dbt, self.sqlmesh = dbt_project(bench), peer("sqlmesh") / "sqlmesh"
        seed = bench.folder / "seed.parquet"
        rows = "SELECT i AS id, 'city ' || i % 50 AS city, i % 97 AS amount, i % 10 AS score FROM range(1000) t(i)"
        duckdb.execute(f"COPY ({rows}) TO '{seed}'")
        bench.write("millpond/seed.conf", f'dataObjects.seed {{ type = ParquetFileDataObject, path = "{seed}" }}')
        connection = "gateways: {local: {connection: {type: duckdb, database: lake.duckdb}}}"
        bench.write("sqlmesh/config.yaml", f"{connection}\nmodel_defaults: {{dialect: duckdb, start: 2024-01-01}}")
        for n in range(count):
            name, query = f"step_{n}", QUERIES[n % len(QUERIES)]
            before, file = f"step_{n - 1}" if n % CHAIN else None, f"read_parquet('{seed}')"
            bench.write(
                f"millpond/{name}.conf",
                f"""
                dataObjects.{name} {{ type = DeltaLakeTableDataObject, path = "lake/~{{id}}", table.name = {name} }}
                actions.{name} {{
                  type = CopyAction, inputId = {before or "seed"}, outputId = {name}
                  transformers = [{{ type = SQLDfTransformer, code = "{query.format(n=n, source=before or "seed")}" }}]
                }}
                """,
            )
            bench.write(
                f"dbt/models/{name}.sql", query.format(n=n, source=f"{{{{ ref('{before}') }}}}" if before else file)
            )
            model = query.format(n=n, source=f"main.{before}" if before else file)
            bench.write(f"sqlmesh/models/{name}.sql", f"MODEL (name main.{name}, kind FULL);\n{model}")

    def checking(self):
        return [
            self._cold("millpond", [MILLPOND, "check"]),
            self._cold("sqlmesh", [self.sqlmesh, "info"]),
            self._cold("dbt", [self.dbt, "compile"]),
        ]

    def building(self):
        return [
            self._cold("millpond", [MILLPOND, "run"], self._delta_rows),
            replace(
                self._cold("millpond", [MILLPOND, "run", "--parallelism", "2"], self._delta_rows),
                name="  --parallelism 2",
            ),
            self._cold("sqlmesh", [self.sqlmesh, "plan", "--auto-apply", "--no-prompts"], self._duckdb_rows),
            self._cold("dbt", [self.dbt, "run"], self._duckdb_rows),
        ]

    def after_an_edit(self):
        """Each tool has built everything. Before each round, a step of the last chain gets a new constant."""
        tools = {
            "millpond": ([MILLPOND, "run"], self._delta_rows),
            "sqlmesh": ([self.sqlmesh, "plan", "--auto-apply", "--no-prompts"], self._duckdb_rows),
        }
        contenders = []
        for tool, (command, rows) in tools.items():
            contender = self._cold(tool, command, rows)
            contender.prepare()
            run(command, contender.folder)
            contenders.append(replace(contender, prepare=partial(self._edit, tool, itertools.count(1))))
        return contenders

    def _edit(self, tool, numbers):
        [path] = (self.folder / tool).rglob(f"{self.edited}.{'conf' if tool == 'millpond' else 'sql'}")
        path.write_text(re.sub(r"amount \+ \d+", f"amount + {next(numbers)}", path.read_text()))

    def _cold(self, tool, command, rows=None):
        folder = self.folder / tool

        def clear():
            for path in (folder / name for name in LEFTOVERS):
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)

        return Contender(f"{tool} {command[1]}", command, folder, clear, rows and (lambda: sorted(rows(folder))))

    def _delta_rows(self, folder):
        return [tuple(row.values()) for row in pa.table(DeltaTable(folder / "lake" / self.last).scan()).to_pylist()]

    def _duckdb_rows(self, folder):
        with duckdb.connect(folder / "lake.duckdb", read_only=True) as connection:
            return connection.execute(f"FROM main.{self.last}").fetchall()
