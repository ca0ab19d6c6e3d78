import shutil
import time

import pytest
from run_projects import (
    APPEND,
    BY_DAY,
    DIFF,
    arrive,
    breakable,
    copy,
    csv,
    custom,
    declare,
    delta,
    ids,
    parquet,
    states,
)


def days(lake, *numbers, folder="src"):
    for number in numbers:
        arrive(lake, f"{folder}/d={number}/rows.csv", number)


def diff(settings):
    return f"executionMode {{ type = PartitionDiffMode, {settings} }}"


@pytest.mark.both_engines
def test_values_narrow_partitioned_tables_and_no_other(lake):
    stores = csv("src", BY_DAY), delta("mid", BY_DAY), parquet("out", BY_DAY), delta("flat"), delta("last", BY_DAY)
    declare(lake, *stores, copy("src", "mid"), copy("mid", "out"), copy("out", "flat"), copy("flat", "last"))
    days(lake, 1, 2, 3)
    lake.run(partition_values=[{"d": 1}, {"D": 2}])
    arrive(lake, "src/d=2/rows.csv")
    result = lake.run(partition_values=[{"d": 2}, {"d": 3}])
    assert (ids(lake, "mid"), ids(lake, "out"), ids(lake, "flat")) == ([1, 3], [1, 3], [1, 3])
    assert result.actions["to-last"].outputs["last"].partition_values == []


def test_odd_values_survive_the_command_line(lake):
    values = ["New York", "a/b", "50%", "k=v", "ü", "007", "x,y;z", None]
    declare(lake, parquet("src"), delta("mid", BY_DAY), parquet("out", BY_DAY), copy("src", "mid"), copy("mid", "out"))
    lake.deliver({"id": list(range(9)), "d": [*values, "7"]})
    lake.run(feed="ids:to-mid")
    given = r"d=New York,a/b,50%,k\=v,ü,007,x\,y\;z,__HIVE_DEFAULT_PARTITION__"
    assert lake.cli("run", "-f", "ids:to-out", "--partition-values", given).status == 0
    assert lake.sql("select id, d from out") == list(enumerate(values))


def test_several_columns(lake):
    both = "partitions = [d, c]"
    declare(lake, csv("src", both), delta("out", both), copy("src", "out"))
    for id_, folder in enumerate(("d=1/c=x", "d=1/c=y", "d=2/c=x", "d=2/c=y", "d=3/c=x")):
        arrive(lake, f"src/{folder}/a.csv", id_)
    assert lake.cli("run", "--multi-partition-values", "d=1,c=y; c=x,d=2", "--partition-values", "d=3").status == 0
    assert ids(lake, "out") == [1, 2, 4]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--partition-values", "d"], 2, "'d' is not COLUMN=VALUE"),
        (["--partition-values", "d="], 2, "the partition value of 'd' is empty"),
        (["--partition-values", "d=1,c=2"], 2, "use --multi-partition-values"),
        (["--multi-partition-values", "d=1,d=2"], 2, "names a column twice"),
        (["--partition-values", "dd=1"], 2, "did you mean 'd'?"),
        (["--partition-values", "d=1,9"], 1, "'src' has no partition d=9"),
        (["--accept-changes", "--full-refresh"], 2, "exclude each other"),
        (["--force"], 2, "applies only to --full-refresh"),
        (["--parallelism", "0"], 2, "give 1 to 256"),
        (["-k", "user.keytab"], 2, "does not log in to Kerberos"),
    ],
)
def test_wrong_options_change_nothing(lake, arguments, status, message):
    declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out"))
    days(lake, 1)
    result = lake.cli("run", *arguments)
    assert (result.status, message in result.err) == (status, True)
    assert not (lake.root / "out").exists()


def test_a_partition_that_is_not_expected_may_be_missing(lake):
    source = csv("src", f"{BY_DAY}, expectedPartitionsCondition = \"elements['d'] < '5'\"")
    declare(lake, source, delta("out", BY_DAY), copy("src", "out"))
    days(lake, 1)
    lake.run(partition_values=[{"d": 1}, {"d": 9}])
    assert "no partition d=2\n" in lake.failure(partition_values=[{"d": 2}, {"d": 9}])
    assert ids(lake, "out") == [1]


@pytest.mark.parametrize(("ignored", "count"), [("", 1), ("inputIdsToIgnoreFilter = [other]", 2)])
def test_the_main_input_narrows_the_others(lake, ignored, count):
    query = {"out": "select count(*) id, src.d from src cross join other group by src.d"}
    action = custom("count", "src, other", query, f"mainInputId = src, {DIFF}\n{ignored}")
    declare(lake, csv("src", BY_DAY), csv("other", BY_DAY), delta("out", BY_DAY), action)
    days(lake, 1)
    days(lake, 1, 2, folder="other")
    lake.run()
    assert ids(lake, "out") == [count]


def test_each_run_gets_its_own_run_id_partition_even_with_a_new_state(lake):
    by_run = "partitions = [run_id]"
    transfer = copy("src", "raw", kind="FileTransferAction")
    declare(lake, csv("src"), csv("raw", by_run), delta("out", APPEND), transfer, copy("raw", "out"))
    for id_ in (10, 20):
        arrive(lake, "src/a.csv", id_)
        lake.run()
        shutil.rmtree(lake.root / ".millpond")
    assert lake.delta() == [(10, "a", "1"), (20, "a", "2")]


def test_missing_partitions_are_processed_in_order_up_to_a_limit(lake):
    declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", diff("nbOfPartitionValuesPerRun = 1")))
    days(lake, 1, 2, 3, 10)
    lake.run(partition_values=[{"d": 1}, {"d": 3}])
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]
    lake.run()
    assert (states(lake.run()), ids(lake, "out")) == ({"to-out": "skipped"}, [1, 2, 3, 10])


def test_a_partition_with_no_rows_does_not_block_the_others(lake):
    action = copy("src", "out", diff("nbOfPartitionValuesPerRun = 1"), "select * from src where id > 1")
    declare(lake, csv("src", BY_DAY), parquet("out", BY_DAY), action)
    days(lake, 1, 2)
    lake.run()
    lake.run()
    assert ids(lake, "out") == [2]


@pytest.mark.parametrize("saving", ["", APPEND])
def test_a_late_file_in_a_processed_partition(lake, saving):
    declare(lake, csv("src", BY_DAY), delta("out", f"{BY_DAY}\n{saving}"), copy("src", "out", DIFF))
    days(lake, 1, 2)
    lake.run()
    arrive(lake, "src/d=1/late.csv", 7)
    assert lake.run().actions["to-out"].reason == "1 partition: src changed"
    assert (states(lake.run()), ids(lake, "out")) == ({"to-out": "skipped"}, [1, 2, 7])


def test_expressions_choose_and_refuse_partitions(lake):
    def run(settings, **options):
        total = "select (select sum(id) from src) id, d from src where d = '3'"
        declare(lake, csv("src", BY_DAY), delta("out", BY_DAY), copy("src", "out", diff(settings), total))
        return lake.cli("run", *options.get("arguments", ()))

    days(lake, 1, 2, 3)
    failing = 'failConditions = [{ expression = "size(selectedOutputPartitionValues) > 2", description = "too many" }]'
    wider = 'selectAdditionalInputExpression = "slice(inputPartitionValues, 2, 2)"'
    assert "a fail condition holds: too many" in run(f"{failing}, {wider}").err
    last = 'selectExpression = "slice(selectedOutputPartitionValues, -1, 1)", applyCondition = "isStartNode"'
    assert run(f"{last}, {wider}", arguments=["--partition-values", "d=1"]).status == 0
    assert lake.delta() == [(5, "3")]


def test_process_all_drops_values_and_another_mode_demands_them(lake):
    everything = copy("src", "whole", "executionMode.type = ProcessAllMode")
    demanding = copy("src", "out", "executionMode.type = FailIfNoPartitionValuesMode")
    declare(lake, csv("src", BY_DAY), delta("whole"), delta("out"), everything, demanding)
    days(lake, 1, 2)
    assert "'to-out' needs partition values for 'src'" in lake.failure()
    lake.run(partition_values=[{"d": 2}])
    assert (ids(lake, "whole"), ids(lake, "out")) == ([1, 2], [2])


@pytest.mark.parametrize("saving", [BY_DAY, APPEND])
def test_partitions_that_an_action_missed_are_made_up_for(lake, saving):
    def with_query(query):
        stores = csv("src", BY_DAY), delta("mid", BY_DAY), delta("out", saving)
        declare(lake, *stores, copy("src", "mid", DIFF), copy("mid", "out", sql=query))

    with_query(breakable("mid", "id = 2"))
    days(lake, 1)
    lake.run()
    days(lake, 2)
    assert "broken on purpose" in lake.failure()
    with_query(None)
    days(lake, 3)
    lake.run(feed="ids:to-mid")
    days(lake, 4)
    assert lake.run().actions["to-out"].metrics["read"] == (3 if saving == APPEND else 4)  # An edit rebuilds.
    assert set(states(lake.run()).values()) == {"skipped"}
    assert ids(lake, "out") == [1, 2, 3, 4]
    lake.run(full_refresh=True)
    assert ids(lake, "out") == [1, 2, 3, 4]


def test_a_join_is_redone_for_each_partition_in_which_either_side_came(lake):
    stores = (maker(id_, BY_DAY) for maker, id_ in zip((csv, csv, delta, delta, delta), "abxyz", strict=True))
    join = custom("join", "x, y", {"z": "select id, x.d from x join y using (id)"})
    declare(lake, *stores, copy("a", "x", DIFF), copy("b", "y", DIFF), join)
    for left, right in ((1, 2), (2, 1)):
        days(lake, left, folder="a")
        days(lake, right, folder="b")
        lake.run()
    assert ids(lake, "z") == [1, 2]


@pytest.mark.parametrize("saving", [BY_DAY, APPEND])
def test_a_reloaded_lookup_does_not_redo_old_partitions(lake, saving):
    stores = csv("src", BY_DAY), delta("mid", BY_DAY), csv("raw"), delta("names"), delta("out", saving)
    join = custom("join", "mid, names", {"out": "select id, d from mid join names using (id)"})
    declare(lake, *stores, copy("src", "mid", DIFF), copy("raw", "names"), join)
    arrive(lake, "raw/a.csv", 1, 2)
    for day in (1, 2):
        days(lake, day)
        assert [states(lake.run())["join"] for _ in range(2)] == ["succeeded", "skipped"]
    assert ids(lake, "out") == [1, 2]


def test_an_append_that_is_renamed_and_then_fails_takes_each_partition_once(lake):
    pieces = csv("src", BY_DAY), delta("mid", BY_DAY), delta("out", APPEND), copy("src", "mid", DIFF)
    declare(lake, *pieces, copy("mid", "out").replace("to-out", "old"))
    days(lake, 1)
    lake.run()
    declare(lake, *pieces, copy("mid", "out", sql=breakable("mid")))
    days(lake, 2)
    lake.failure()
    declare(lake, *pieces, copy("mid", "out"))
    lake.run()
    assert ids(lake, "out") == [1, 2]


def test_days_hold_each_instant_once_in_any_zone_of_the_machine(lake, monkeypatch):
    by_day = copy("src", "mid", sql="select id, date_format(at, 'yyyy-MM-dd') d from src")
    stores = csv("src", schema="id int, at timestamp"), delta("mid", BY_DAY), delta("out", BY_DAY)
    declare(lake, *stores, by_day, copy("mid", "out"))
    lake.write("src/a.csv", "id,at\n1,2024-01-01 00:00:00\n2,2024-01-01 15:00:00\n3,2024-01-02 00:00:00\n")
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "America/Chicago")
            time.tzset()
            lake.run(feed="ids:to-mid")
            runs = [lake.run(feed="ids:to-out", partition_values=[{"d": f"2024-01-0{day}"}]) for day in (1, 2)]
    finally:
        time.tzset()
    assert ([run.actions["to-out"].metrics["inserted"] for run in runs], ids(lake, "out")) == ([2, 1], [1, 2, 3])


ARCHIVING = f"""{BY_DAY}
    housekeepingMode {{
      type = PartitionArchiveCompactionMode
      archivePartitionExpression = "map('d', if(elements.d < '3', '0', elements.d))"
    }}"""


@pytest.mark.parametrize("kind", [csv, delta])
def test_an_archived_partition_is_not_loaded_twice(lake, kind):
    declare(lake, csv("src", BY_DAY), kind("out", ARCHIVING), copy("src", "out", DIFF))
    for day in (1, 2, 3):
        days(lake, day)
        lake.run()
    assert (states(lake.run()), ids(lake, "out")) == ({"to-out": "skipped"}, [1, 2, 3])
    arrive(lake, "src/d=1/late.csv", 7)
    assert "d=1 of 'src' changed after it was loaded" in lake.cli("run").err
    lake.run(full_refresh=True)
    assert lake.sql("select id, d from out") == [(1, "0"), (2, "0"), (3, "3"), (7, "0")]
    declare(lake, csv("src", BY_DAY), kind("out", ARCHIVING), copy("src", "out"))
    arrive(lake, "src/d=2/late.csv", 8)
    lake.run()
    assert lake.sql("select id, d from out") == [(1, "0"), (2, "0"), (3, "3"), (7, "0"), (8, "0")]


def test_a_rollback_forgets_what_its_run_archived(lake):
    declare(lake, csv("src", BY_DAY), delta("out", ARCHIVING), copy("src", "out", DIFF))
    for day in (1, 2):
        days(lake, day)
        lake.run()
    assert (lake.cli("rollback", 2).status, ids(lake, "out")) == (0, [1])
    lake.run()
    assert ids(lake, "out") == [1, 2]


def test_a_day_does_not_replace_its_month(lake):
    source = "type = ParquetFileDataObject, partitions = [month, day]"
    lake.one_action(source=source, target="type = DeltaLakeTableDataObject, table.name = t, partitions = [month]")
    for number in (1, 2):
        lake.deliver({"id": [number]}, folder=f"src/month=1/day={number}")
    lake.run(partition_values=[{"month": 1}])
    lake.deliver({"id": [2, 3]}, folder="src/month=1/day=2")
    assert "with rows that leave out month=1,day=1" in lake.failure(partition_values=[{"month": 1, "day": 2}])
    assert lake.delta(columns=["id"]) == [(1,), (2,)]
