import pyarrow as pa
import pytest
from scratch_project import END, day

import millpond
from millpond.stores.tables.delta.format.log import Log

KEYED = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
PARQUET = "type = ParquetFileDataObject"
POSITIVE = 'constraints = [{ name = positive, expression = "n > 0", errorMsgCols = [d] }]'
SIFTING = """constraints = [
    { name = positive, expression = "n > 0", quarantineId = bad }
    { name = even, expression = "n % 2 = 0", quarantineId = bad }
]"""
ROWS = {"id": [1, 2, 3, 3], "n": [2, None, -1, 4], "d": ["a", "a", "a", "b"]}


def quarantine(lake, settings="type = DeltaLakeTableDataObject, table.name = bad"):
    lake.configure(f"dataObjects.bad {{ path = bad, {settings} }}", "bad.conf")


@pytest.mark.parametrize("target", [KEYED, PARQUET, "type = CsvFileDataObject"])
def test_a_broken_constraint_shows_its_rows_and_publishes_nothing(lake, target):
    lake.one_action(target=f"{target}, {POSITIVE}")
    lake.deliver({"id": [1], "n": pa.array([None], pa.int64()), "d": ["a"]})
    lake.run()
    lake.deliver(ROWS)
    result = lake.cli("run")
    assert result.status == 1
    assert "1 row of 'out' breaks the constraint 'positive':" in result.err
    assert "d=a, n=-1" in result.err
    assert lake.sql("select id from out") == [(1,)]


def test_a_constraint_sees_the_merged_row_and_no_closed_version(lake):
    lake.one_action("type = HistorizeAction")
    lake.deliver({"id": [1], "n": [-1], "d": ["a"]})
    lake.run(0)
    lake.one_action("type = HistorizeAction", target=f"{KEYED}, {POSITIVE}")
    lake.deliver({"id": [1], "n": [1], "d": ["a"]})
    assert lake.run(1).actions["load"].metrics["closed"] == 1
    action = 'type = CopyAction, saveModeOptions { type = SaveModeMergeOptions, insertValuesOverride.n = "-n" }'
    lake.one_action(action, target=f"{KEYED}, path = other, {POSITIVE}")
    assert "id=1, d=a, n=-1" in lake.failure()


EXPECTATIONS = [  # on ROWS without id 1, appended to one stored row
    ('SQLExpectation, name = x, aggExpression = "max(n)", expectation = "< 4"', "is 4, but should be < 4"),
    ('CountExpectation, expectation = "between 4 and 9"', "'count' of 'out' is 3,"),
    ('CountExpectation, scope = All, expectation = "< 4"', "is 4,"),
    ('CountExpectation, scope = JobPartition, expectation = "> 1"', "is 1 for d=b,"),
    ('SQLFractionExpectation, name = x, countConditionExpression = "n > 0", expectation = "> 0.5"', "is 0.3333,"),
    (
        'SQLFractionExpectation, name = x, countConditionExpression = "n < 0", globalConditionExpression = "d = \'a\'"'
        ', expectation = "= 0"',
        "is 0.5, but should be = 0\n    id=3, n=-1, d=a",
    ),
    ("UniqueKeyExpectation, name = x", "is 0.6666, but should be = 1\n    id=3"),
    (
        'SQLQueryExpectation, name = x, code = "select 0 y, sum(n) x from %{inputViewName}", expectation = "= 0"',
        "is 3,",
    ),
    ("TransferRateExpectation", "'pctTransfer' of 'out' is 0.75,"),
    ('CompletenessExpectation, expectation = "< 1"', "'pctComplete' of 'out' is 1.0,"),
]


def test_every_type_of_expectation_is_checked_before_publishing(lake):
    target, sql = f"{KEYED}, partitions = [d], saveMode = Append", "select * from src where id <> 1"
    lake.one_action(target=target)
    lake.deliver({"id": [9], "n": [1], "d": ["c"]})
    lake.run()
    lake.deliver(ROWS)
    listed = ", ".join(f"{{ type = {text}, name = e{number} }}" for number, (text, _) in enumerate(EXPECTATIONS))
    lake.one_action(
        f"type = CopyAction, expectations = [{listed.replace(' x from', ' e7 from')}]", target=target, sql=sql
    )
    with pytest.raises(millpond.MillpondError) as caught:
        lake.run()
    for found, (_, message) in zip(caught.value.diagnostics, EXPECTATIONS, strict=True):
        assert message.rpartition("' of 'out' ")[2] in found.message
    assert lake.version() == 0


def test_a_warning_publishes_and_a_metric_can_fail_the_action(lake):
    expectations = (
        'expectations = [{ type = CountExpectation, name = rows, expectation = "> 9", failedSeverity = Warn }]'
    )
    lake.one_action(f"type = CopyAction, {expectations}", target=PARQUET)
    lake.deliver(ROWS)
    result = lake.cli("run")
    assert (result.status, "warning: 'rows' of 'out' is 4" in result.err) == (0, True)
    lake.deliver({"id": [1]})
    condition = """metricsFailCondition = "key = 'rows' and value = '1'" """
    lake.one_action(f"type = CopyAction, {expectations}, {condition}", target=PARQUET)
    assert "rows" in lake.failure()
    assert lake.sql("select count(*) from out") == [(4,)]


def test_rows_for_each_partition_value(lake):
    expectations = 'expectations = [{ type = AvgCountPerPartitionExpectation, name = x, expectation = "> 1" }]'
    lake.one_action(source=f"{PARQUET}, partitions = [d]", target=f"{PARQUET}, partitions = [d], {expectations}")
    lake.deliver({"id": [1, 2]}, folder="src/d=a")
    lake.deliver({"id": [3]}, folder="src/d=b")
    assert "'x' of 'out' is 1," in lake.failure(partition_values=[{"d": "a"}, {"d": "b"}])
    assert lake.run().actions["load"].state == "succeeded"


def test_a_source_is_checked_when_it_is_read(lake):
    lake.one_action(
        source=f"{PARQUET}, {POSITIVE}, expectations = [{{ type = UniqueKeyExpectation, name = x, key = [id] }}]"
    )
    lake.deliver(ROWS)
    failure = lake.failure()
    assert "1 row of 'src' breaks" in failure
    assert "'x' of 'src' is 0.75" in failure
    assert not (lake.root / "out").exists()


def test_bad_rows_go_to_a_quarantine_with_the_reason(lake):
    lake.one_action(target=f"{KEYED}, {SIFTING}, expectations = [{{ type = UniqueKeyExpectation, name = unique }}]")
    quarantine(lake)
    lake.deliver(ROWS)
    assert lake.run(0).actions["load"].metrics == {"read": 4, "inserted": 3, "quarantined": 1}
    assert lake.delta() == [(1, 2, "a"), (2, None, "a"), (3, 4, "b")]
    assert lake.delta("bad") == [(3, -1, "a", "positive; even", day(0))]


def test_a_quarantine_is_an_output_that_takes_each_row_once(lake, monkeypatch):
    mode = "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode"
    lake.one_action(mode, source=f"{PARQUET}, {SIFTING}", target=f"{KEYED}, saveMode = Append")
    report = "actions.a-report { type = CopyAction, inputId = bad, outputId = report }"
    lake.configure(f"dataObjects.report {{ {PARQUET}, path = report }}\n{report}", "report.conf")
    quarantine(lake)
    lake.deliver(ROWS)
    assert "'bad'" in lake.errors()[0].message  # An increment would overwrite it.
    quarantine(lake, f"{PARQUET}, saveMode = Append")
    with monkeypatch.context() as patch:
        patch.setattr(Log, "commit", lambda *_: (_ for _ in ()).throw(OSError("disk full")))
        assert "disk full" in lake.failure()
    lake.run()
    lake.run(feed="ids:a-report")
    assert lake.sql("select id, n from bad") == lake.sql("select id, n from report") == [(3, -1)]
    assert lake.delta(columns=["id"]) == [(1,), (2,), (3,)]


def test_a_quarantine_keeps_the_rows_of_other_partitions(lake):
    partitioned = f"{PARQUET}, partitions = [d]"
    lake.one_action(source=partitioned, target=f"{partitioned}, {SIFTING}")
    lake.deliver({"n": [1]}, folder="src/d=a")
    lake.deliver({"n": [3]}, folder="src/d=b")
    quarantine(lake)
    assert "would overwrite the rows that earlier ones" in lake.failure(partition_values=[{"d": "a"}])
    quarantine(lake, partitioned)
    for value in "aba":
        lake.run(partition_values=[{"d": value}])
    assert lake.sql("select n, d from bad") == [(1, "a"), (3, "b")]


def test_a_quarantined_row_does_not_close_its_key(lake):
    lake.one_action("type = HistorizeAction", target=f"{KEYED}, {SIFTING}")
    quarantine(lake)
    lake.deliver({"id": [1, 2, 3], "n": [2, 2, 2]})
    lake.run(0)
    lake.deliver({"id": [1, 2], "n": [3, 2]})
    assert lake.run(1).actions["load"].metrics == {"read": 2, "inserted": 0, "closed": 1, "quarantined": 1}
    assert lake.delta(predicate="id = 1") == [(1, 2, day(0), END)]


@pytest.mark.parametrize(
    ("column", "sql", "closed"),
    [
        ("code", "select code + 10 id, n from src", 1),
        ("id", "select id + 10 id, n from src where n < 9", 1),
        ("code", "select code + 10 id, n from src where n < 3", None),
    ],
)
@pytest.mark.slow
def test_a_source_row_in_quarantine_does_not_close_its_computed_key(lake, column, sql, closed):
    lake.one_action("type = HistorizeAction", source=f"{PARQUET}, {SIFTING}", sql=sql)
    quarantine(lake)
    lake.deliver({column: [1, 2, 3], "n": [2, 2, 2]})
    lake.run(0)
    lake.deliver({column: [1, 2], "n": [3, 2]})
    if closed:
        assert lake.run(1).actions["load"].metrics["closed"] == closed
    else:
        assert "or are those of rows in quarantine: id=11; id=13" in lake.failure(1)
    assert lake.delta(predicate="id = 11") == [(11, 2, day(0), END)]


@pytest.mark.parametrize(
    "action",
    [
        "type = HistorizeAction, mergeModeCDCColumn = op, mergeModeCDCDeletedValue = D",
        """type = CopyAction, saveModeOptions { type = SaveModeMergeOptions, deleteCondition = "new.op = 'D'" }""",
    ],
)
def test_a_deletion_needs_no_valid_values(lake, action):
    lake.one_action(action, target=f"{KEYED}, {SIFTING}")
    quarantine(lake)
    lake.deliver({"id": [1], "n": [2], "op": ["I"]})
    lake.run(0)
    lake.deliver({"id": [1], "n": [-1], "op": ["D"]})
    metrics = lake.run(1).actions["load"].metrics
    assert (metrics.get("closed") or metrics["deleted"], metrics["quarantined"]) == (1, 0)


@pytest.mark.parametrize(
    ("settings", "at", "message"),
    [
        ('constraints = [{ name = c, expression = "1 < nn" }]', "nn", "nn"),
        ('constraints = [{ name = c, expression = "n + 1" }]', "n + 1", "boolean"),
        ('constraints = [{ name = c, expression = "n > 0", errorMsgCols = [zz] }]', "zz", "not among"),
        ('constraints = [{ name = c, expression = "n > 0", quarantineId = zz }]', "zz", "unknown data object"),
        ('constraints = [{ name = c, expression = "n > 0", quarantineId = out }]', "out }", "for other rows too"),
        ('constraints = [{ name = c, expression = "n in (select n from src)" }]', "src)", "cannot read 'src'"),
        ("retentionPeriod = 1, minVacuumInterval = 5", "5", "iso duration"),
        ('expectations = [{ type = SQLExpectation, name = e, aggExpression = "n" }]', 'n" }', "'n'"),
        ('expectations = [{ type = CountExpectation, expectation = "> zz" }]', "zz", "zz"),
        ('expectations = [{ type = CountExpectation, expectation = "5" }]', '5"', "syntax error"),
        ("expectations = [{ type = CountExpectation, scope = JobPartition }]", "JobP", "no partitions"),
        (
            'expectations = [{ type = SQLQueryExpectation, name = e, code = "from %{inputViewName} select zz" }]',
            "zz",
            "zz",
        ),
    ],
)
def test_check_points_at_the_mistake(lake, settings, at, message):
    lake.one_action(target=f"{KEYED}, {settings}")
    lake.deliver(ROWS)
    [error] = lake.errors()
    assert message in error.message.lower()
    assert error.origin.line_text[error.column - 1 :].startswith(at)


def test_a_key_is_unique_across_loads_with_the_scope_all(lake):
    unique = "expectations = [{ type = UniqueKeyExpectation, name = unique, scope = All }]"
    lake.one_action(target=f"{KEYED}, saveMode = Append, {unique}")
    lake.deliver({"id": [1]})
    lake.run(0)
    lake.deliver({"id": [1, 2]})
    assert "'unique' of 'out' is 0.6666, but should be = 1\n    id=1" in lake.failure(1)
    assert lake.delta() == [(1,)]


def test_a_previewed_refresh_applies_a_new_constraint_to_old_rows(lake):
    lake.one_action()
    lake.deliver(ROWS)
    lake.run(0)
    lake.one_action(target=f"{KEYED}, {POSITIVE}")
    result = lake.cli("run", "--full-refresh", "--preview")
    assert (result.status, lake.version()) == (1, 0)
    assert "1 row of 'out' breaks the constraint 'positive'" in result.err
