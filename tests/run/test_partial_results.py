"""Queries that need all rows are refused where an action reads only what is new, and each hint works."""

import pytest
from run_projects import APPEND, BY_DAY, DIFF, NEW, arrive, copy, csv, custom, declare, delta, ids, messages

MERGE = "saveMode = Merge"
MOVE = "executionMode.type = FileIncrementalMoveMode"
DELETE = "deleteDataAfterRead = true"
WHOLE = "executionMode.type = ProcessAllMode"
SUM = "select id, count(*) n from src group by id"
DAILY_SUM = "select d, id, count(*) n from src group by all"
LATEST = "select * from src qualify row_number() over (partition by {} order by v desc) = 1"
SOURCE = csv("src", f"{BY_DAY}, filenameColumn = file")
FIRST_ROW = "transformers = [{ type = DeduplicateTransformer }]"
AFTER_PYTHON = f"""transformers = [
  {{ type = PythonCodeDfTransformer, name = src, code = "import os; setOutputDf(inputDf)" }}
  {{ type = SQLDfTransformer, code = "{SUM}" }}
]"""
SCRIPT = "setOutputDf(inputDf.select('id').distinct())"
PYSPARK = f'transformers = [{{ type = PythonCodeDfTransformer, code = "{SCRIPT}" }}]'


def one(sql, mode=NEW, out=MERGE, kind="CopyAction"):
    return [delta("out", out), copy("src", "out", mode, sql, kind)]


def with_lookup(sql, out=MERGE):
    return [
        csv("names"),
        delta("out", out),
        custom("x", "src, names", {"out": sql}, f"{NEW}, inputIdsToIgnoreFilter = [names]"),
    ]


def after_load(sql, mode=""):
    return [delta("daily", BY_DAY), copy("src", "daily"), delta("out", APPEND), copy("daily", "out", mode, sql)]


def staged(first, second):
    mode = "executionMode { type = DataFrameIncrementalMode, compareCol = id, alternativeOutputId = out }"
    return [delta("stage"), delta("out", MERGE), copy("src", "stage", mode, first), copy("stage", "out", "", second)]


REFUSED = {
    "a sum that is merged": (one(SUM), "count"),
    "a sum that is appended": (one(SUM, out=APPEND), "count"),
    "a sum with a stamp that is merged": (one("select id, count(*) n, now() t from src group by id"), "count"),
    "a greatest value": (one("select id, max(v) v from src group by id"), "max"),
    "a sum in a history": (one(SUM, f"{NEW}, closeMissing = false", "", "HistorizeAction"), "count"),
    "a sum by day of new files": (one(DAILY_SUM, out=f"{BY_DAY}, {APPEND}"), "count"),
    "a sum of files that are moved": (one(SUM, MOVE), "count"),
    "a sum of files that are deleted": (one(SUM, DELETE), "count"),
    "a sum in a subquery": (one("select * from src where id > (select avg(id) from src)"), "avg"),
    "DISTINCT": (one("select distinct id from src", out=APPEND), "DISTINCT"),
    "a transformer's first row": (one(None, f"{NEW}, {FIRST_ROW}", APPEND), "row_number"),
    "the first row of another key": (one(LATEST.format("v")), "row_number"),
    "a rank that is stored": (one("select id, rank() over (partition by id order by v) r from src"), "rank"),
    "a window": (one("select id, lag(v) over (partition by id order by v) v from src"), "lag"),
    "LIMIT": (one("select * from src limit 5"), "LIMIT"),
    "UNION": (one("select id from src union select id + 1 from src", out=APPEND), "UNION"),
    "EXCEPT": (with_lookup("select id from names except select id from src"), "EXCEPT"),
    "across partitions that are read whole": (one(LATEST.format("id"), out=BY_DAY), "row_number"),
    "across missing partitions": (one(LATEST.format("id"), DIFF, BY_DAY), "row_number"),
    "after Python": (one(None, f"{NEW}, {AFTER_PYTHON}"), "count"),
    "in PySpark": (one(None, f"{NEW}, {PYSPARK}", APPEND), "DISTINCT"),
    "across pending partitions": (after_load("select id, count(*) n from daily group by id"), "count"),
    "before a stage": (staged(SUM, None), "count"),
    "after a stage": (staged(None, "select id, count(*) n from stage group by id"), "count"),
}
ALLOWED = {
    "by whole partitions": one(DAILY_SUM, out=BY_DAY),
    "by missing partitions": one(DAILY_SUM, DIFF, f"{BY_DAY}, {APPEND}"),
    "by a cast of the partition": one("select int(d) d, count(*) id from src group by 1", DIFF, BY_DAY),
    "by pending partitions": after_load("select d, count(*) id from daily group by d"),
    "a full copy each time": after_load("select count(*) id from daily", WHOLE),
    "by file": one("select file, count(*) id from src group by file", out=APPEND),
    "the first row of a key": one(LATEST.format("id")),
    "a transformer's first row": one(None, f"{NEW}, {FIRST_ROW}", "", "DeduplicateAction"),
    "the first row before a history": one(LATEST.format("id"), f"{NEW}, closeMissing = false", "", "HistorizeAction"),
    "the first row by max_by": one("select id, max_by(v, d) v, max(d) d from src group by id"),
    "the first row by a subquery": one("select * from src where v = (select max(v) from src o where o.id = src.id)"),
    "the first row by a join": one("select * from src join (select id, max(v) v from src group by id) using (id, v)"),
    "the first row before a stage": staged(LATEST.format("id"), None),
    "DISTINCT before a merge": one("select distinct id, v from src"),
    "a sum of a lookup": with_lookup(
        "select * from src join (select id, count(*) n from names group by id) using (id)"
    ),
    "new keys of a lookup": with_lookup(
        "select id, count(*) n from names where id in (select id from src) group by id"
    ),
    "new keys by a join": with_lookup(
        "select id, count(v) n from (select distinct id from src) join names using (id) group by id"
    ),
    "a batch with a stamp": one("select count(*) id, now() loaded_at from src", out=APPEND),
    "a batch with the run's id": one("select count(*) id, 1 run_id from src", out="partitions = [run_id]"),
    "the complete result": one(SUM, "executionMode { type = SparkStreamingMode, outputMode = complete }"),
    "additional input": one(
        LATEST.format("id"), f'{DIFF}, executionMode.selectAdditionalInputExpression = "inputPartitionValues"', BY_DAY
    ),
    "whole deliveries": one(SUM, f"{DELETE}, {WHOLE}", ""),
}


@pytest.mark.parametrize(("pieces", "what"), REFUSED.values(), ids=list(REFUSED))
def test_refused(lake, pieces, what):
    declare(lake, SOURCE, *pieces)
    [error] = lake.errors()
    assert error.message.startswith(f"this {what} sees only")
    assert "as if it covered all rows" in error.message


@pytest.mark.parametrize("pieces", ALLOWED.values(), ids=list(ALLOWED))
def test_allowed(lake, pieces):
    declare(lake, SOURCE, *pieces)
    assert messages(lake) == ""


def deliver_twice(lake, first="src/d=1/a.csv", second="src/d=1/b.csv"):
    for number, name in enumerate((first, second)):
        arrive(lake, name, 1, *range(2, 2 + number))
        lake.run(number)


def test_a_sum_from_all_rows(lake):
    declare(lake, SOURCE, *one(SUM))
    [error] = lake.errors()
    assert error.origin.source.text[error.origin.offset :].startswith("count(*)")
    assert error.hint == "to compute it from all rows, remove the executionMode and set saveMode = Overwrite on 'out'"
    declare(lake, SOURCE, *one(SUM, "", "saveMode = Overwrite"))
    deliver_twice(lake)
    assert lake.delta() == [(1, 2), (2, 1)]


def test_a_sum_of_each_batch(lake):
    declare(lake, SOURCE, *one(SUM, out=APPEND))
    assert "add a column such as now() AS loaded_at" in messages(lake)
    declare(lake, SOURCE, *one(SUM.replace(" from", ", now() AS loaded_at from"), out=APPEND))
    deliver_twice(lake)
    assert lake.sql("select id, n, day(loaded_at) from out") == [(1, 1, 1), (1, 1, 2), (2, 1, 2)]


def test_one_row_of_each_key(lake):
    declare(lake, SOURCE, *one("select distinct id from src", out=APPEND))
    assert "set saveMode = Merge with a primaryKey" in messages(lake)
    declare(lake, SOURCE, *one("select distinct id from src"))
    deliver_twice(lake)
    assert ids(lake, "out") == [1, 2]


def test_a_window_within_each_partition(lake):
    declare(lake, SOURCE, *one(LATEST.format("id"), out=BY_DAY))
    assert "add d to its keys" in messages(lake)
    declare(lake, SOURCE, *one(LATEST.format("id, d"), out=BY_DAY))
    deliver_twice(lake)
    assert ids(lake, "out") == [1, 2]


def test_a_sum_of_files_that_are_taken_away(lake):
    declare(lake, SOURCE, *one(SUM, MOVE))
    assert "append the rows as they are to a table of their own" in messages(lake)
    declare(
        lake,
        SOURCE,
        delta("kept", APPEND),
        copy("src", "kept", MOVE),
        delta("out", MERGE),
        copy("kept", "out", "", SUM.replace("src", "kept")),
    )
    deliver_twice(lake)
    assert lake.delta() == [(1, 2), (2, 1)]


def test_the_run_refuses_it_where_check_knows_no_columns(lake):
    source = "dataObjects.src { type = CsvFileDataObject, path = src }\n"
    transfer = "actions.fetch { type = FileTransferAction, inputId = inbox, outputId = src }\n"
    declare(lake, csv("inbox"), source, transfer, *one(SUM))
    arrive(lake, "inbox/a.csv", 1)
    assert lake.errors() == []
    assert "this count sees only what is new in 'src'" in lake.failure()
    assert not (lake.root / "out" / "_delta_log").exists()


def test_deleting_what_is_read_may_not_overwrite(lake):
    declare(lake, SOURCE, *one(None, DELETE, BY_DAY))
    assert "would overwrite whole partitions of 'out'" in messages(lake)
    assert "set saveMode = Append on 'out'" in messages(lake)
    assert "executionMode.type = ProcessAllMode" in messages(lake)


@pytest.mark.parametrize(("mode", "out", "expected"), [("", APPEND, [1, 1, 2]), (WHOLE, "", [1, 2])])
def test_the_ways_to_delete_what_is_read(lake, mode, out, expected):
    declare(lake, SOURCE, *one(None, f"{DELETE}\n{mode}", f"{BY_DAY}\n{out}"))
    deliver_twice(lake)
    assert (ids(lake, "out"), lake.files("src")) == (expected, {})


def folding(sql, mode, out=""):
    snapshot = delta("out", f'schemaMin = "id int, n bigint"\n{out}')
    return snapshot, custom("fold", "src", {"out": sql}, f"{mode}, recursiveInputIds = [out]")


@pytest.mark.parametrize("mode", [NEW, MOVE])
@pytest.mark.parametrize("out", ["", MERGE])
def test_an_action_may_add_to_its_own_output(lake, mode, out):
    sql = "select id, sum(n) n from (select id, 1 n from src union all select id, n from out) group by id"
    declare(lake, SOURCE, *folding(sql, mode, out))
    deliver_twice(lake)
    lake.run(2)
    assert lake.delta() == [(1, 2), (2, 1)]


def test_a_recursive_input_that_is_not_read_keeps_nothing(lake):
    declare(lake, SOURCE, *folding("select id, 1L n from src", NEW))
    assert "would overwrite 'out' without reading it" in messages(lake)
