import json
import random

import pytest
from catalog import shop as shop_project
from scratch_project import REPOSITORY

from millpond.catalog.graph import lay_out
from millpond.cli import main

SOURCE = 'type = CsvFileDataObject, schema = "id int, a string, b string, n int"'
TARGET = "type = ParquetFileDataObject"


def edges(lake, *arguments):
    result = lake.cli("lineage", *arguments, "--format", "json")
    assert (result.status, result.err) == (0, "")
    found = json.loads(result.out)
    return {
        (e["source"], e["kind"], e["target"]) for key in ("edges", "upstream", "downstream") for e in found.get(key, ())
    }


def summary(lake):
    """Each as `source>target` for a value, or the source alone where it decides rows."""
    found = [(source.removeprefix("src."), kind, target.removeprefix("out.")) for source, kind, target in edges(lake)]
    return " ".join(sorted(f"{s}>{t}" if kind == "value" else s for s, kind, t in found if kind != "data"))


QUERIES = {
    "select concat(a, b) as ab, 1 as one from src": "a>ab b>ab",
    "select a from src where n > 0": "a>a n",
    "with t as (select a as x, n from src) select x, sum(n) as total from t group by x": "a a>x n>total",
    "select a from src union all select b from src": "a>a b>a",
    "select l.a from src l join src r on l.id = r.n": "a>a id n",
    "select rank() over (partition by a order by n) as place from src": "a>place n>place",
    "select A as `x.y` from SRC": "a>x.y",
}
TRANSFORMERS = {
    "type = WhitelistTransformer, columnWhitelist = [a]": "a>a",
    'type = FilterTransformer, filterClause = "n > 0"': "a>a b>b id>id n n>n",
    'type = ColumnsTransformer, additionalDerivedColumns.c = "n + id"': "a>a b>b id>c id>id n>c n>n",
}


@pytest.mark.parametrize(("sql", "expected"), QUERIES.items())
def test_through_sql(lake, sql, expected):
    lake.one_action(source=SOURCE, target=TARGET, sql=sql)
    assert summary(lake) == expected


@pytest.mark.parametrize(("transformer", "expected"), TRANSFORMERS.items())
def test_through_transformers(lake, transformer, expected):
    lake.one_action(f"type = CopyAction, transformers = [{{ {transformer} }}]", source=SOURCE, target=TARGET)
    assert summary(lake) == expected


def test_a_key_and_a_cursor_decide_rows(lake):
    mode = "executionMode { type = DataFrameIncrementalMode, compareCol = n }"
    lake.one_action(f"type = DeduplicateAction, {mode}", source=SOURCE, sql="select a as id, n from src")
    assert summary(lake) == "a a>id n n>n"


WRITERS = {
    "type = HistorizeAction": "a b id n",
    "type = HistorizeAction, historizeBlacklist = [A]": "b id n",
    "type = HistorizeAction, historizeWhitelist = [n]": "id n",
    """type = CopyAction, saveModeOptions {
      type = SaveModeMergeOptions, deleteCondition = "new.b = 'D'", insertColumnsToIgnore = [b]
      updateCondition = "new.n > existing.n"
    }""": "b id n",
}


@pytest.mark.parametrize(("action", "expected"), WRITERS.items())
def test_what_a_history_or_a_merge_compares_decides_rows(lake, action, expected):
    lake.one_action(action, source=SOURCE)
    assert " ".join(sorted(source[4:] for source, kind, _ in edges(lake) if kind == "rows")) == expected


def test_a_column_that_is_only_named(lake):
    lake.one_action(source=SOURCE, target=TARGET, sql="select a from (select a, b from src)")
    assert lake.cli("lineage", "src.b", "--downstream").out.splitlines()[2:] == ["  out  (load, fails without it)"]


def test_an_undeclared_source_is_not_guessed(lake):
    lake.one_action(target=TARGET, sql="select cast(a as int) as a from src")
    assert edges(lake, "out.a") == {("src", "unknown", "out.a")}
    assert "the columns of 'src' are not known yet" in lake.cli("lineage", "src.a").err


def test_a_python_step_hides_only_itself(shop, capsys):
    assert main(["-C", str(shop), "lineage", "LOYAL.Customer_Id", "--upstream"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "loyal.customer_id",
        "comes from:",
        "  scores.id  (pick-loyal)",
        "    customers  (score, columns not traced)",
        "      raw-customers  (keep-customers)",
    ]


def test_what_a_change_would_touch(lake):
    shop_project.write(lake.root, shop_project.FILES)
    assert lake.cli("lineage", "raw_orders.amount", "--downstream").out.splitlines()[2:] == [
        "  orders.amount [check positive]  (load-orders)",
        "    revenue.total  (sum-revenue)",
        "      published.total  (publish)",
    ]
    assert edges(lake, "customers.id", "--downstream", "--depth", "1") == {
        ("customers.id", "rows", "revenue"),
        ("customers.id", "unknown", "scores"),
    }


def test_through_a_script(capsys):
    assert main(["-C", str(REPOSITORY / "examples/bikes"), "--profile", "test", "lineage", "Rides.cents"]) == 0
    out = capsys.readouterr().out
    assert all(name in out for name in ("_Rides.minutes", "_TariffChanges.cents", "Takings.cents", "Riders.cents"))


def test_names_stay_text_in_mermaid(lake):
    lake.one_action(source=SOURCE, target=TARGET, sql='select a as `x"]<b>` from src')
    assert lake.cli("lineage", "src.a", "--format", "mermaid").out.splitlines() == [
        "flowchart LR",
        '  n0["src.a"]',
        '  n1["out.x#34;#93;#60;b#62;"]',
        '  n0 -->|"load"| n1',
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["outt"], "did you mean 'out'?"),
        (["load"], "that is an action, which writes out"),
        (["src.idd"], "did you mean 'id'?"),
        (["src", "--depth", "0"], "--depth must be at least 1"),
        (["--upstream"], "need a data object or a column"),
    ],
)
def test_mistakes(lake, arguments, message):
    lake.one_action(source=SOURCE)
    result = lake.cli("lineage", *arguments)
    assert result.status == 2 and message in result.err


def test_a_wrong_query_is_reported_and_not_traced(lake):
    lake.one_action(source=SOURCE, target=TARGET, sql="select nope from src")
    result = lake.cli("lineage", "src.a")
    assert result.status == 2 and "unknown column 'nope'" in result.err
    assert "out  (load, columns not traced)" in result.out


@pytest.mark.parametrize(("count", "extra"), [(60, 60), (2000, 3000)])
def test_every_link_leads_right_and_no_nodes_meet(count, extra):
    draw = random.Random(1)
    links = {(n, n + 1) for n in range(count // 2)} | {
        tuple(sorted(draw.sample(range(count), 2))) for _ in range(extra)
    }
    points = lay_out(count + 2, sorted(links)).points
    assert len(set(points.values())) == count + 2
    assert all(points[source][0] < points[target][0] for source, target in links)
