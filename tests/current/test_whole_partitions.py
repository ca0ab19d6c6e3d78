"""Under `PartitionDiffMode`, the rows do not depend on which partitions came together, or in which order."""

import os
from contextlib import nullcontext, suppress
from random import Random

import pytest
from current.projects import (
    BY_DAY,
    DIFF,
    KEY,
    MERGE,
    STATE,
    copy,
    declare,
    join,
    planned,
    rows,
    send,
    send_day,
    source,
    stop,
    table,
)
from current.steps import Killed, dying_at

HISTORY = "HistorizeAction, closeMissing = false"
WRITERS = ["CopyAction", "DeduplicateAction", HISTORY]


def by_key(lake, type_="CopyAction", mode=DIFF):
    output = table("out", BY_DAY, MERGE if type_ == "CopyAction" else KEY)
    declare(lake, source("src", BY_DAY), output, copy("src", "out", mode, type_=type_))


def current(lake, type_="CopyAction"):
    return rows(lake, "out where year(dl_ts_delimited) = 9999" if "Historize" in type_ else "out")


@pytest.mark.parametrize("values", [[], [{"day": "9"}]])
@pytest.mark.parametrize("type_", WRITERS)
def test_the_newest_value_outlives_a_correction_of_an_earlier_day(lake, type_, values):
    by_key(lake, type_)
    send_day(lake, 9, (1, 1), (2, 1))
    lake.run(1)
    send_day(lake, 10, (1, 2))
    lake.run(2)
    send_day(lake, 9, (1, 7), (2, 7))
    assert lake.project().plan().actions["to_out"].reason == "2 partitions: src changed"
    assert lake.run(3, partition_values=values).actions["to_out"].reason == "2 partitions: src changed"
    assert (current(lake, type_), planned(lake)) == ([(1, 2), (2, 7)], {"to_out": "none"})


@pytest.mark.both_engines
@pytest.mark.duckdb_only("the planner orders the days", but="CopyAction")
@pytest.mark.parametrize("type_", WRITERS)
def test_days_that_share_a_key_are_taken_in_order_also_if_one_is_late(lake, type_):
    by_key(lake, type_)
    for day in (9, 10):
        send_day(lake, day, (1, day))
    lake.run(1)
    assert (current(lake, type_), planned(lake)) == ([(1, 10)], {"to_out": "none"})
    send_day(lake, 8, (1, 8), (2, 8))
    lake.run(2)
    assert current(lake, type_) == [(1, 10), (2, 8)]


@pytest.mark.parametrize("moment", range(1, 4))
def test_the_later_days_follow_a_correction_whose_run_was_killed(lake, moment):
    by_key(lake)
    send_day(lake, 1, (1, 1), (2, 1))
    send_day(lake, 2, (1, 2))
    lake.run()
    send_day(lake, 1, (1, 7), (2, 7))
    with dying_at(moment), suppress(Killed):
        lake.run()
    lake.run()
    assert (current(lake), planned(lake)) == ([(1, 2), (2, 7)], {"to_out": "none"})


def test_days_that_share_no_key_are_one_commit(lake):
    by_key(lake)
    for day in (1, 2, 3):
        send_day(lake, day, (day, 1))
    lake.run()
    assert len(lake.sql("describe history out")) == 1


def test_a_day_that_repeats_a_key_fails_after_the_days_before_it(lake):
    by_key(lake)
    send_day(lake, 1, (1, 1))
    send_day(lake, 2, (1, 2), (1, 3))
    assert "rows that differ but share a key" in stop(lake, "to_out")
    assert current(lake) == [(1, 1)]


def test_the_limit_of_a_run_holds_for_days_that_are_taken_one_at_a_time(lake):
    by_key(lake, mode=f"{DIFF}, executionMode.nbOfPartitionValuesPerRun = 2")
    for day in (1, 2, 3):
        send_day(lake, day, (1, day))
    for expected in (2, 3):
        lake.run()
        assert current(lake) == [(1, expected)]


def test_each_snapshot_is_a_load_of_its_own(lake):
    history = "HistorizeAction, closeOutsidePartitions = true"
    by_key(lake, history)
    send_day(lake, 1, (1, 1))
    send_day(lake, 2, (2, 2))
    lake.run(1)
    assert current(lake, history) == [(2, 2)]
    send_day(lake, 1, (1, 7))
    lake.run(2)
    assert current(lake, history) == [(2, 2)]


@pytest.mark.parametrize("mode", [DIFF, STATE])
def test_a_refresh_of_one_day_doubles_no_key(lake, mode):
    by_key(lake, mode=mode)
    for day in (1, 2):
        send_day(lake, day, (1, day))
        lake.run()
    message = stop(lake, "to_out", full_refresh=True, partition_values=[{"day": "1"}])
    assert "would give it a second row of these keys" in message
    assert current(lake) == [(1, 2)]


def test_a_refresh_takes_days_that_share_a_key_in_order(lake):
    by_key(lake)
    for day in (1, 2):
        send_day(lake, day, (1, day))
        lake.run()
    lake.run(full_refresh=True)
    assert (current(lake), planned(lake)) == ([(1, 2)], {"to_out": "none"})


@pytest.mark.parametrize("together", [True, False])
def test_a_join_of_two_daily_inputs_pairs_the_same_day_however_they_arrive(lake, together):
    query = "select id, rates.n, src.day from src left join rates using (id)"
    inputs = source("src", BY_DAY), source("rates", BY_DAY)
    declare(lake, *inputs, table("out", BY_DAY), join("src, rates", "out", query, DIFF, "mainInputId = src"))
    for day in (1, 2):
        send_day(lake, day, (1, 0))
        send(lake, f"rates/day={day}/a.csv", (1, day))
        if day == 2 or not together:
            lake.run()
    assert lake.sql("select day, n from out") == [("1", 1), ("2", 2)]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("MILLPOND_SEEDS", "3"))))
def test_each_key_ends_with_the_row_of_its_last_day(lake, seed):
    random = Random(seed)
    type_ = WRITERS[seed % len(WRITERS)]
    by_key(lake, type_)
    days = {}
    for number in range(1, 9):
        for day in random.sample(range(8, 13), random.randint(1, 2)):
            days.setdefault(day, {}).update(dict.fromkeys(random.sample(range(5), 2), number))
            send_day(lake, day, *days[day].items())
        values = [{"day": str(day)}] if random.random() < 0.3 else []
        with dying_at(random.randrange(5)) if random.random() < 0.3 else nullcontext(), suppress(Killed):
            lake.run(2 * number, partition_values=values)
        if number == 8 or random.random() < 0.5:
            lake.run(2 * number + 1)
            newest = {key: n for day in sorted(days) for key, n in days[day].items()}
            assert (current(lake, type_), planned(lake)) == (sorted(newest.items()), {"to_out": "none"})
