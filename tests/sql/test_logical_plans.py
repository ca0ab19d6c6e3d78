"""Every query that can be analysed has a logical plan with the same columns."""

import json
from pathlib import Path

import pytest

from millpond import ProjectError, sql
from millpond.sql.logical.proof import column_keys, prove
from millpond.sql.logical.queries import plan_input, plan_query

from .sample import SAMPLE

TABLE = sql.analyze(SAMPLE, {}, sql.Session()).schema


def planned(text, engine):
    query = sql.analyze(text, {"t": TABLE}, sql.Session(engine=engine))
    return query, *plan_query(query, {"t": plan_input("t", TABLE)}, None)


@pytest.mark.parametrize("engine", ["duckdb", "spark"], ids=["embedded", "cluster"])
@pytest.mark.parametrize("cases", ["aggregates", "names", "pipelines", "queries", "rare", "restrictions"])
def test_all_names_are_resolved(cases, engine):
    unresolved = []
    for line in (Path(__file__).parent / "cases" / f"{cases}.jsonl").read_text().splitlines():
        text = json.loads(line)[0]
        try:
            query, plan, is_resolved = planned(text, engine)
        except ProjectError:
            continue
        prove(plan, column_keys(plan, {"t": ["g"]}))
        if engine == "duckdb" and query.schema and not is_resolved:
            unresolved.append(text)
    assert unresolved == []


@pytest.mark.parametrize(
    ("text", "obstacles"),
    [
        ("select * from t tablesample (5 rows)", ["TABLESAMPLE"]),
        ("select rand(7) from t", ["rand"]),
        ("select approx_count_distinct(i) from t", ["approx_count_distinct"]),
        ("select approx_count_distinct(i) from t group by g", []),
        ("select to_xml(struct(i)) from t", []),
        ("select current_user from t", ["current_user"]),
        ("from t |> where i > 0 |> aggregate sum(i) group by g", []),
        ("from t |> set g = u |> aggregate sum(i) group by g", ["sum"]),
    ],
)
def test_what_only_a_cluster_runs(text, obstacles):
    _, plan, _ = planned(text, "spark")
    assert [one.operator.clause.label for one in prove(plan, column_keys(plan, {"t": ["g"]})).obstacles] == obstacles
