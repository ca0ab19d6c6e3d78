"""Imports, packages, and living beside HOCON."""

import subprocess
import sys

import pytest

TABLE = "CREATE TABLE {} ({}) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = '${{DATA_PATH}}/{}');"


def test_tables_of_a_folder(scripts):
    scripts.records("deep/data/o.jsonl", {"id": 1, "lines": [{"qty": 2}], "at": "2024-01-01T00:00:00Z"})
    scripts.write(TABLE.format("Orders", "id INT", "o.jsonl"), "my-shop/orders.table.sql")
    scripts.write(TABLE.format("X", "twice AS id * 2", "o.jsonl"), "my-shop/full.table.sql")
    scripts.write(
        """
        columns:
        - {name: id, type: INTEGER, tests: [not_null]}
        - name: lines
          columns: [{name: qty, type: BIGINT}]
        """,
        "my-shop/full.schema.yml",
    )
    scripts.write(TABLE.format("Typed", "", "o.jsonl"), "my-shop/typed.table.sql")
    scripts.write(
        '{"type": "record", "name": "R", // A comment\n "fields": [{"name": "id", "type": ["null", "double"]}]}',
        "my-shop/typed.avsc",
    )
    scripts.run("""
        IMPORT my-shop.orders;
        IMPORT `my-shop`.`Full`;
        IMPORT My-Shop.Typed AS Renamed;
        IMPORT my-shop.* AS _raw_;
        Both := SELECT o.id + r.id FROM Orders o, _raw_typed r;
    """)
    assert list(scripts.script.queries) == ["Orders", "Full", "Renamed", "Both"]
    assert scripts.rows("Full") == [(1, [{"qty": 2}], 2)]
    assert scripts.rows("Both") == [(2.0,)]


def test_scripts_in_place_as_a_namespace_and_by_the_table(scripts):
    scripts.records("lib/n.jsonl", {"n": 1}, {"n": 2})
    scripts.write("CREATE TABLE Pattern (n INT);", "lib/shapes.sqrl")
    scripts.write(
        "IMPORT shapes.*;"
        + TABLE.format("Numbers", "", "n.jsonl")[:-1]
        + " LIKE Pattern; Big := SELECT MAX(n) m FROM Numbers;",
        "lib/parts.sqrl",
    )
    scripts.write("IMPORT root.lib.parts AS p; Ten := SELECT m * 5 AS m FROM p.Big;", "lib/more.sqrl")
    scripts.run(
        "IMPORT lib.more.*; IMPORT lib.parts.Numbers AS N; IMPORT lib.parts; Big := SELECT Big.m FROM parts.Big;"
    )
    assert (list(scripts.script.queries), scripts.script.mutations) == (["Ten", "N", "Big"], {})
    assert [scripts.rows(name) for name in ("Ten", "N", "Big")] == [[(10,)], [(1,), (2,)], [(2,)]]


def test_clashes_and_cycles(scripts):
    scripts.package()
    scripts.write("A := SELECT 1 AS n;\nIMPORT main.*;", "parts.sqrl")
    assert scripts.mistakes("IMPORT parts.*;\nA := SELECT 2 AS n;") == [
        "main.sqrl:2:1: 'A' is already defined at parts.sqrl:1:1",
        "parts.sqrl:2:8: imports form a cycle: main.sqrl -> parts.sqrl -> main.sqrl",
    ]


def test_a_profile_picks_the_package_and_its_sources(scripts):
    for name, value in (("prod", 1), ("test", 2)):
        scripts.records(f"sources-{name}/rows.jsonl", {"n": value})
        scripts.package(f"main_package_{name}.json", dependencies={"sources": {"folder": f"sources-{name}"}})
    scripts.write("IMPORT sources.rows AS _Rows; N := SELECT n FROM _Rows;")
    assert scripts.run(profile="prod").rows("N") == [(1,)]
    assert scripts.run(profile="test").rows("N") == [(2,)]
    assert scripts.run(config="main_package_prod.json").rows("N") == [(1,)]
    assert "choose a profile: prod, test" in scripts.lake.cli("run").err


def test_packages_merge_and_fill_in_templates(scripts):
    scripts.lake.write("catalog/package.json", '{"script": {"config": {"a": 1, "b": 2}}}')
    scripts.write("T := SELECT {{a}} AS a, {{b}} AS b;", "catalog/values.sqrl")
    scripts.write(
        "IMPORT inc.values; IMPORT root.sh.values AS s; T := SELECT *, {{c}} + {{d}} FROM `values`.T, s.T;",
        "app/main.sqrl",
    )
    script = {
        "config": {"c": 10, "d": 20},
        "include": {"inc": {"package": "../catalog/package.json", "config": {"b": 3}}},
        "shared": {"sh": {"path": "../catalog"}},
    }
    scripts.package("app/shared.json", script=script, engines={"flink": {"config": {"parallelism.default": 4}}})
    scripts.lake.write("app/test.json", '{"script": {"config": {"d": 200}}}')
    assert scripts.run(config=["app/shared.json", "app/test.json"]).rows("T") == [(1, 3, 1, 2, 210)]
    assert scripts.run(config="app/shared.json", overrides=["script.config.c=0"]).rows("T") == [(1, 3, 1, 2, 20)]


def test_mistakes_in_a_package(scripts):
    scripts.write("T := SELECT 1 AS n;")
    scripts.package(dependecies={})
    assert scripts.mistakes() == ["package.json:6:2: unknown key 'dependecies' in a package"]
    scripts.package(script={"main": "mian.sqrl"})
    assert scripts.mistakes() == ["package.json:4:11: there is no script mian.sqrl"]
    scripts.package(dependencies={"a": {"folder": "gone"}})
    assert scripts.mistakes() == ["package.json:7:8: there is no folder gone"]


def test_a_script_and_hocon_read_each_other(scripts):
    scripts.lake.write("in/rows.csv", "n\n1\n2\n")
    scripts.lake.configure("""
        dataObjects {
          raw-rows { type = CsvFileDataObject, path = in, schema = "n int" }
          report { type = ParquetFileDataObject, path = report }
        }
        actions.publish {
          type = CopyAction, inputId = _Total, outputId = report
          transformers = [{ type = SQLDfTransformer, code = "select total * 10 as tenfold from _Total" }]
        }
    """)
    scripts.run("""
        IMPORT dataObjects.raw-rows AS _Rows;
        _Total := SELECT SUM(n) AS total FROM _Rows;
        IMPORT dataObjects.report;
        Last := SELECT tenfold + 1 FROM report;
    """)
    assert scripts.rows("Last") == [(31,)]
    assert scripts.lake.delta("warehouse/_Total") == [(3,)]


def test_a_changed_definition_replaces_its_table(scripts):
    scripts.run("T := SELECT 1 AS a;")
    assert scripts.run("T := SELECT 'x' AS a, 2 AS b;").rows("T") == [("x", 2)]


def test_a_project_without_scripts_does_not_load_their_code(lake):
    lake.one_action()
    code = "import sys, millpond; millpond.load('.').check(); print([m for m in sys.modules if 'sqrl' in m])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=lake.root, text=True) == "[]\n"


@pytest.mark.parametrize("name", ["Rows", "Sorted"])
def test_an_action_gets_only_the_columns_that_the_script_names(scripts, name):
    scripts.records("data/rows.jsonl", {"id": 1, "n": 5}, {"id": 2, "n": 4})
    scripts.lake.configure(f"""
        dataObjects.report {{ type = DeltaLakeTableDataObject, path = report, table.name = report }}
        actions.publish {{ type = CopyAction, inputId = {name}, outputId = report }}
    """)
    scripts.run("""
        CREATE TABLE `Rows` (id BIGINT, n BIGINT)
        WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'data/rows.jsonl');
        Sorted := SELECT id, n + 0 AS n FROM `Rows` ORDER BY -id;
        IMPORT dataObjects.report;
        Total := SELECT SUM(n) AS n FROM report;
    """)
    assert sorted(scripts.lake.delta("report")) == [(1, 5), (2, 4)]
    assert (scripts.rows("Sorted"), scripts.rows("Total")) == ([(2, 4), (1, 5)], [(9,)])
