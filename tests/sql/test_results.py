"""Parameters, and the values that only the result of a query has: intervals and variants."""

import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

import millpond
from millpond.cli import main

VALUES = [
    *(None, True, -7, 2**40, 0.1, Decimal("-1.50"), b"\x00\xff", date(2024, 2, 29), timedelta(-1, 5, 7), [1, None]),
    *(datetime(2024, 1, 2, 3, 4, 5, 6), datetime(2024, 1, 2, tzinfo=UTC)),
    *("", "it's \\' \\n \\% \n ; -- :a ? ${env:HOME} \\"),
]


@pytest.fixture
def project(tmp_path):
    (tmp_path / "pipeline.conf").write_text("dataObjects {}")
    return millpond.load(tmp_path)


@pytest.mark.both_engines
def test_a_parameter_comes_back_as_it_was_given(project, engine_options):
    query = f"select {', '.join(f'? as c{index}' for index in range(len(VALUES)))}"
    assert list(project.sql(query, VALUES, **engine_options).to_pylist()[0].values()) == VALUES


def test_named_parameters(project):
    query = """select identifier(:column) n, ':low' t, parse_json('{"low": 9}'):low::int v from range(9)
               where id >= :low and array_contains(:ids, id) limit :low"""
    rows = project.sql(query, {"column": "id", "low": 1, "ids": [0, 4]}).to_pylist()
    assert rows == [{"n": 4, "t": ":low", "v": 9}]


@pytest.mark.parametrize(
    ("query", "parameters", "message"),
    [
        ("select :nme", {"name": 1}, "query:1:8.*:nme has no value.*did you mean 'name'"),
        ("select ?, ?", [1], r"query:1:11.*\? has no value"),
        ("select ?", [1, 2], "2 parameter.s. are given for 1"),
        ("select ?", [{1}], "cannot be {1}"),
        ("select ?", "a", "a dict or a list"),
    ],
)
def test_wrong_parameters(project, query, parameters, message):
    with pytest.raises(millpond.ProjectError, match=f"(?s){message}"):
        project.sql(query, parameters)


@pytest.mark.both_engines
def test_long_intervals_and_variants_in_arrow(project, engine_options):
    query = """select d, array(struct(d)) a, map(1, d) m, parse_json('{"a": 1.50}') v, array(parse_json('[1]')) w
               from (select date '9999-12-31' - date '1000-01-01' d)"""
    long = date(9999, 12, 31) - date(1000, 1, 1)
    expected = {"d": long, "a": [{"d": long}], "m": [(1, long)], "v": '{"a":1.5}', "w": ["[1]"]}
    assert project.sql(query, **engine_options).to_pylist() == [expected]


def test_intervals_and_variants_as_json(project, capsys):
    query = """select interval 200000 days a, array(interval 14 months) b, make_interval(0, 1, 0, 2) c,
               parse_json('{"k": [1.5, 0.12345678901234567890123, null]}') v"""
    assert main(["sql", "-C", str(project.root), "--format", "json", query]) == 0
    expected = {
        "a": "INTERVAL '200000' DAY",
        "b": ["INTERVAL '14' MONTH"],
        "c": "1 months 2 days",
        "v": {"k": [1.5, "0.12345678901234567890123", None]},
    }
    assert json.loads(capsys.readouterr().out) == [expected]


def test_a_recursive_query_stops_at_a_million_rows(project):
    query = "with recursive r(n) as (select 1L union all select n + id from r, range(100000)) select count(*) from r"
    with pytest.raises(millpond.MillpondError, match="'r' gives more than 1,000,000 rows"):
        project.sql(query)


@pytest.mark.both_engines
def test_a_sum_beyond_38_digits_can_give_null(project, engine_options):
    huge = Decimal(f"{'9' * 36}.25")
    rows = f"(1, {huge}), (1, {huge}), (2, {huge}), (2, -1.5), (3, 1.5), (3, 1.5), (4, null), (5, -{huge}), (5, 6e30BD)"
    rows += f", (6, {huge}), (6, 1), (7, -{huge}), (7, -8e35BD)"
    query = f"""select try_sum(v) total, try_sum(distinct v) once, try_avg(v) mean
                from (select k, cast(v as decimal(38,2)) v from values {rows} t(k, v)) group by k order by k"""
    result = project.sql(query, **engine_options).to_pydict()
    totals = [Decimal(f"{'9' * 35}7.75"), 3, None, Decimal(f"-999993{'9' * 30}.25"), None, None]
    assert result["total"] == [None, *totals]
    assert result["once"] == [huge, totals[0], Decimal("1.5"), *totals[2:]]
    assert result["mean"][:4] == [None, None, Decimal("1.5"), None]
