"""The TPC queries give the types and rows that Spark gave. The usual run takes a few, and `--all` every one."""

import json

import pytest
from scratch_project import require, shared
from sql import tpc

# They have window keys that can fail, grouping sets, and correlated subqueries.
USUAL = {"tpcds": ("q36", "q70", "q86", "q10")}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    shared("cases/tpc")
    require(tpc.GENERATOR.exists(), "tpcgen-cli is not installed")
    made = {}

    def files(benchmark):
        if benchmark not in made:
            made[benchmark] = tpc.generate(benchmark, tmp_path_factory.mktemp(benchmark))
        return made[benchmark]

    return files


@pytest.mark.parametrize(
    ("benchmark", "names"),
    [*USUAL.items(), *(pytest.param(benchmark, None, marks=pytest.mark.slow) for benchmark in tpc.BENCHMARKS)],
    ids=["some", *tpc.BENCHMARKS],
)
def test_same_answers_as_spark(generated, benchmark, names):
    recorded = json.loads(tpc.ANSWERS.read_text())[benchmark]
    expected = {name: recorded[name] for name in names or recorded}
    files = generated(benchmark)
    texts = tpc.queries(benchmark)
    assert tpc.answers_on_duckdb(files, {name: texts[name] for name in expected}) == expected
