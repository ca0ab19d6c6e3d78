"""Removing a column breaks just the steps that its lineage lists: they fail their check, or lose a column."""

import json
import random

import pytest

import millpond

COLUMNS = ["c0", "c1", "c2", "c3", "c4", "c5"]
QUERIES = [
    "select {a} from {t}",
    "select {a} + {b} as x from {t} where {c} > 0",
    "select {a} from (select {a}, {b} from {t})",
    "select {a} from (select * from {t})",
    "with unused as (select {b} from {t}) select {a} from {t}",
    "with u as (select {a}, {b} * 2 as x, max({c}) over () as y from {t}) select {a} from u",
    "select * except ({a}) from {t}",
    "select {a} from (select * except ({b}) from {t})",
    "select count(*) as n from {t}",
    "select {a} from {t} where exists (select {b} from {t})",
    "select l.{a} from {t} l join {t} r using ({b})",
    "select {a} from (select {a}, {b} from {t} union all select {a}, {c} from {t})",
    "select typeof({a}) as x, {b} from {t} order by {c} limit 1",
]
TRANSFORMERS = [
    "{{ type = BlacklistTransformer, columnBlacklist = [{a}, {b}] }}",
    "{{ type = WhitelistTransformer, columnWhitelist = [{a}, {b}] }}",
    "{{ type = ColumnsTransformer, droppedColumns = [{a}], renamedColumns.{b} = x }}",
    "{{ type = ColumnsTransformer, renamedColumns.{a} = x }}, "
    "{{ type = WhitelistTransformer, columnWhitelist = [{b}] }}",
    "{{ type = ConvertNullValuesTransformer, excludeColumns = [{a}] }}, "
    "{{ type = WhitelistTransformer, columnWhitelist = [{b}] }}",
    *(f'{{{{ type = SQLDfTransformer, code = "{query}" }}}}' for query in QUERIES),
]


def steps_of(seed):
    """Each reads the source, or a plain copy of it."""
    draw = random.Random(seed)
    steps = {}
    for number, template in enumerate(TRANSFORMERS):
        a, b, c = draw.sample(COLUMNS, 3)
        table = draw.choice(["src", "copied"])
        steps[f"s{number}"] = f"inputId = {table}, transformers = [{template.format(a=a, b=b, c=c, t=table)}]"
    return {"copied": "inputId = src", **steps}


def check(lake, steps, columns):
    """By step, the columns that it gives, or None if it fails."""
    schema = ", ".join(f"{name} int" for name in columns)
    lines = [f'dataObjects.src {{ type = CsvFileDataObject, path = src, schema = "{schema}" }}']
    for id_, settings in steps.items():
        lines.append(f"dataObjects.{id_} {{ type = ParquetFileDataObject, path = {id_} }}")
        lines.append(f"actions.to-{id_} {{ type = CopyAction, outputId = {id_}, {settings} }}")
    lake.configure("\n".join(lines))
    found = lake.project().findings().columns
    return {f"to-{id_}": found[id_] for id_ in steps}


@pytest.mark.parametrize("seed", [1, 2])
def test_removing_a_column_breaks_exactly_the_listed_steps(lake, seed):
    steps = steps_of(seed)
    before = check(lake, steps, COLUMNS)
    assert all(before.values())
    edges = json.loads(lake.cli("lineage", "--format", "json").out)["edges"]
    for name in COLUMNS:
        after = check(lake, steps, [other for other in COLUMNS if other != name])
        listed = {edge["action"] for edge in edges if edge["source"] in (f"src.{name}", f"copied.{name}")}
        assert listed == {id_ for id_ in before if after[id_] != before[id_]}, name


STATEMENTS = [
    "SELECT c0 FROM (SELECT c0, c1 FROM Src)",
    "SELECT c2 FROM (SELECT * FROM Src) WHERE c3 > 0",
    "SELECT c1, SUM(c4) AS total FROM Src GROUP BY c1",
    "WITH u AS (SELECT c5, c0 + 1 AS x FROM Src) SELECT c5 FROM u",
]


def compiles(lake, statements, columns):
    row = ", ".join(f"1 AS {name}" for name in columns)
    lake.write("lake.sqrl", f"Src := SELECT {row};\n" + "".join(f"{name} := {text};\n" for name, text in statements))
    try:
        return bool(lake.project().scripts)
    except millpond.ProjectError:
        return False


def test_removing_a_column_breaks_exactly_the_listed_statements_of_a_script(lake):
    statements = [(f"T{number}", text) for number, text in enumerate(STATEMENTS)]
    assert compiles(lake, statements, COLUMNS)
    edges = json.loads(lake.cli("lineage", "--format", "json").out)["edges"]
    for name in COLUMNS:
        rest = [other for other in COLUMNS if other != name]
        broken = {one[0] for one in statements if not compiles(lake, [one], rest)}
        assert {edge["action"] for edge in edges if edge["source"] == f"Src.{name}"} == broken, name
