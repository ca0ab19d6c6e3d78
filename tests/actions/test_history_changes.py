"""Histories from increments, change feeds, partitions and the source's own clock."""

import random
import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from deltalake import write_deltalake
from scratch_project import END, day, ordered

MS = timedelta(milliseconds=1)
KEYED = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }"
CDC = "type = HistorizeAction, mergeModeCDCColumn = op, mergeModeCDCDeletedValue = D"
DATED = "sourceTimestampColumn = at"
TYPES = {"id": pa.int64(), "v": pa.string(), "op": pa.string(), "at": pa.timestamp("us", "UTC")}


def load(lake, names, rows, on_day, **options):
    schema = pa.schema({name: TYPES[name] for name in names.split()})
    lake.deliver([dict(zip(schema.names, row, strict=True)) for row in rows], schema)
    return lake.run(on_day, **options).actions["load"].metrics


def version(key, value, first, last=None):
    return key, value, day(first), END if last is None else day(last) - MS


def test_changes_close_only_their_own_keys(lake):
    lake.one_action(CDC)
    load(lake, "id v op", [(1, "a", "I"), (2, "b", "I"), (3, "c", "I"), (8, "z", "D")], 0)
    changes = [(1, "a", "U"), (2, None, "D"), (2, "b", "D"), (4, "d", "I"), (9, "z", "D"), (None, "n", "I")]
    assert load(lake, "id v op", changes, 1) == {"read": 6, "inserted": 2, "closed": 1}
    kept = [version(None, "n", 1), version(1, "a", 0), version(2, "b", 0, 1), version(3, "c", 0), version(4, "d", 1)]
    assert lake.delta() == kept


def test_changes_need_an_operation_and_an_order(lake):
    lake.one_action(CDC)
    lake.deliver({"id": [1, 2], "v": ["a", "b"], "op": ["I", None]})
    assert "column 'op' is null for: id=2" in lake.failure(0)
    lake.deliver({"id": [1, 1], "v": ["a", "a"], "op": ["I", "D"]})
    assert "give the changes an order" in lake.failure(0)
    lake.deliver({"id": [1, 1, 2, 2], "v": list("abcd"), "op": list("UIID"), "_change_ordinal": [2, 1, 3, 4]})
    lake.run(0)
    assert lake.delta() == [version(1, "a", 0)]


def test_a_change_feed_is_recognised_and_dated(lake):
    lake.one_action("type = HistorizeAction")
    feed = [
        (1, "a", "insert", 1),
        (1, "a", "update_preimage", 2),
        (1, "b", "update_postimage", 2),
        (2, "x", "insert", 1),
        (2, "x", "delete", 2),  # As a rewritten file shows a row that has not changed.
        (2, "x", "insert", 2),
        (2, "x", "delete", 3),
    ]
    names = ("id", "v", "_change_type", "_commit_version")
    lake.deliver([{**dict(zip(names, row, strict=True)), "_commit_timestamp": day(row[3])} for row in feed])
    lake.run(9)
    assert lake.delta() == [version(1, "a", 1, 2), version(1, "b", 2), version(2, "x", 1, 3)]


def test_an_unknown_kind_of_change_is_not_stored_as_a_row(lake):
    lake.one_action("type = HistorizeAction")
    lake.deliver({"id": [1], "_change_type": ["D"]})
    assert "no known kind of change" in lake.failure(0)


def test_an_increment_is_never_taken_for_a_snapshot(lake):
    action = "type = HistorizeAction, executionMode.type = DataObjectStateIncrementalMode"
    lake.one_action(action)
    lake.deliver({"id": [1], "v": ["a"]})
    assert ["closeMissing = false" in error.hint for error in lake.errors()] == [True]
    lake.one_action(f"{action}, closeMissing = false")
    lake.run(0)
    lake.deliver({"id": [2, 3], "v": ["b", "c"]})
    lake.run(1)
    assert lake.delta() == [version(1, "a", 0), version(2, "b", 1), version(3, "c", 1)]


@pytest.mark.parametrize("partitions", ["[d]", "[]"])
def test_partition_values_limit_closing_and_a_key_may_move(lake, partitions):
    source = "type = ParquetFileDataObject, partitions = [d]"
    lake.one_action("type = HistorizeAction", source=source, target=f"{KEYED}, partitions = {partitions}")
    lake.deliver({"id": [1, 2]}, folder="src/d=a")
    lake.deliver({"id": [3, 4]}, folder="src/d=b")
    lake.run(0)
    lake.deliver({"id": [1, 3]}, folder="src/d=b")
    lake.run(1, partition_values=[{"d": "b"}])
    moved = [version(1, "a", 0, 1), version(1, "b", 1)]
    assert lake.delta() == [*moved, version(2, "a", 0), version(3, "b", 0), version(4, "b", 0, 1)]


def test_a_partition_is_a_whole_snapshot_only_if_the_action_says_so(lake):
    source, sql = "type = ParquetFileDataObject, partitions = [d]", "select id, 'a' as v from src"
    lake.deliver({"id": [1, 2]}, folder="src/d=0")
    lake.deliver({"id": [1]}, folder="src/d=1")
    lake.one_action("type = HistorizeAction", source=source, sql=sql)
    assert "narrowed by 'd', which the history lacks" in lake.failure(0, partition_values=[{"d": "0"}])
    lake.one_action("type = HistorizeAction, closeOutsidePartitions = true", source=source, sql=sql)
    for number in (0, 1):
        lake.run(number, partition_values=[{"d": str(number)}])
    assert lake.delta() == [version(1, "a", 0), version(2, "a", 0, 1)]


def test_a_filter_loses_and_doubles_no_row(lake):
    hint = 'mergeModeAdditionalJoinPredicate = "existing.id > 9"'
    lake.one_action(f"""type = HistorizeAction, filterClause = "v = 'in'", {hint}""")
    load(lake, "id v", [(1, "in"), (2, "out"), (3, None), (4, "out")], 0)
    load(lake, "id v", [(4, "new")], 1)
    assert lake.delta() == ordered(
        [
            version(1, "in", 0, 1),
            version(2, "out", 0),
            version(3, None, 0),
            version(4, "out", 0, 1),
            version(4, "new", 1),
        ]
    )


def test_a_deletion_ends_after_the_version_began(lake):
    lake.one_action(f"type = HistorizeAction, timeAxisUnit = 0, {DATED}")
    lake.deliver({"id": [1, 2, 3], "at": ["2024-01-01T12:00:00+02:00", "2024-01-01T11:00:00Z", "2024-01-01"]})
    lake.run(reference_time="2024-01-01T10:05:00Z")
    lake.deliver({"id": [3], "at": ["2024-01-01"]})
    lake.run(reference_time="2024-01-01T10:30:00Z")
    ten, eleven = (day(0) + timedelta(hours=hours) for hours in (10, 11))
    assert lake.delta() == [
        (1, ten, ten + timedelta(minutes=30)),
        (2, eleven, eleven + timedelta(microseconds=1)),
        (3, day(0), END),
    ]


def test_a_late_row_wins_in_a_snapshot(lake):
    lake.one_action(f"type = HistorizeAction, {DATED}")
    load(lake, "id v at", [(1, "new", day(2))], 9)
    lake.deliver({"id": [1], "v": ["old"], "at": [day(1)]})
    for _ in range(2):
        lake.run(9)
        assert lake.delta() == [(1, "new", day(2), day(2)), (1, "old", day(2) + MS, END)]


def test_changes_within_one_tick_each_get_a_version(lake):
    lake.one_action(f"type = HistorizeAction, closeMissing = false, {DATED}")
    close = [(1, "a", day(0)), (1, "b", day(0) + MS / 10)]
    for rows in (close, close, [(1, "c", day(0) + MS / 5)]):
        load(lake, "id v at", rows, 9)
    assert lake.delta() == [
        (1, "a", day(0), day(0)),
        (1, "b", day(0) + MS, day(0) + MS),
        (1, "c", day(0) + 2 * MS, END),
    ]


def test_switches_and_the_time_unit(lake):
    switches = (
        'capturedColumnName = since, delimitedColumnName = until, historizationUpperHorizonTimestamp = "2099-12-31"'
    )
    lake.configure(f"global.environment {{ {switches} }}", "global.conf")
    lake.one_action("type = HistorizeAction, timeAxisUnit = 1d")
    load(lake, "id v", [(1, "a")], 0)
    lake.deliver({"id": [1], "v": ["b"]})
    assert "less than the timeAxisUnit 1d has passed" in lake.failure(0.5)
    lake.run(3)
    expected = [("a", day(0), day(2)), ("b", day(3), datetime(2099, 12, 31, tzinfo=UTC))]
    assert lake.sql("select v, since, until from out") == expected


@pytest.mark.parametrize("type_", ["HistorizeAction", "DeduplicateAction"])
def test_old_columns_are_removed_only_on_request(lake, type_):
    target = f"{KEYED}, allowSchemaEvolution = true"
    lake.one_action(f"type = {type_}", target=f"{target}, allowMissingColumns = [tel, s.b]")
    lake.deliver({"id": [1, 2], "tel": [5, 6], "s": [{"a": 1, "b": 2}] * 2})
    lake.run(0)
    lake.deliver({"id": [1], "s": [{"a": 1}]})
    lake.run(1)
    assert lake.sql("select tel, s.b from out where id = 2") == [(6, 2)]
    rows = lake.sql("select id, s.a from out")
    lake.one_action(
        f"type = {type_}, ignoreOldDeletedColumns = true, ignoreOldDeletedNestedColumns = true", target=target
    )
    lake.run(2)
    assert [row[:2] for row in lake.sql("select * except (s) from out")][-1] == (2, day(0))
    assert lake.project().sql("select id, s from out order by id").to_pylist() == [
        {"id": k, "s": {"a": a}} for k, a in rows
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("mergeModeCDCColumn = v", "go together"),
        ("mergeModeCDCColumn = opp, mergeModeCDCDeletedValue = D", "'opp' is not among the columns"),
        ("timeAxisUnit = 5ns", "is not a time unit"),
        ("sourceTimestampColumn = id", "is bigint, not a time"),
        ('filterClause = "w > 1"', "'w'"),
        ('closeMissing = false, filterClause = "id > 1"', "closes none"),
    ],
)
def test_check_finds_mistakes(lake, settings, message):
    lake.one_action(f"type = HistorizeAction, {settings}")
    lake.deliver({"id": [1], "v": ["a"]})
    assert [(message in error.message, error.line) for error in lake.errors()] == [(True, 4)]


def test_identical_rows_can_be_refused(lake):
    lake.one_action("type = HistorizeAction, checkInputUnique = true")
    lake.deliver({"id": [1, 1]})
    assert "several rows of a key: id=1" in lake.failure(0)


def random_changes(seed, count):
    """(key, value, operation, time), each on a day of its own."""
    choose = random.Random(seed).choice
    return [(choose([None, 1, 2, 3]), choose([None, "", "a"]), choose("UUUD"), day(number)) for number in range(count)]


def model(changes):
    current, closed = {}, []
    for key, value, operation, time in changes:
        if key in current and (operation == "D" or current[key][0] != value):
            closed.append((key, *current.pop(key), time - MS))
        if operation != "D":
            current.setdefault(key, (value, time))
    return ordered([*closed, *((key, *rest, END) for key, rest in current.items())])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.duckdb_only("the same path with other rows", but="spark-0")
@pytest.mark.slow
def test_a_dated_feed_in_any_batches_equals_a_rebuild(lake, seed):
    changes, chance, delivered = random_changes(seed, 40), random.Random(seed), 0
    lake.one_action(f"{CDC}, {DATED}")
    for end in [*sorted(chance.sample(range(1, 40), seed + 1)), 40]:
        start = max(delivered - chance.randrange(5), 0)  # Batches overlap.
        load(lake, "id v op at", chance.sample(changes[start:end], end - start), 99)
        assert lake.delta() == model(changes[:end])
        delivered = end
    stored = lake.version()
    load(lake, "id v op at", changes, 99)
    assert lake.version() == stored
    shutil.rmtree(lake.root / "out")
    lake.run(99)
    assert lake.delta() == model(changes)


LOADS = {  # By key: what each load brings, as values with their days. None is a deletion.
    "before the first": [[("b", 5)], [("a", 1)]],
    "between two": [[("a", 1), ("c", 5)], [("b", 3)]],
    "as the next one": [[("a", 1), ("b", 5)], [("b", 3)]],
    "a deletion": [[("a", 1), ("c", 5)], [(None, 3)]],
    "an earlier deletion": [[("a", 1), (None, 5)], [(None, 3)]],
    "into a gap": [[("a", 1), (None, 2), ("c", 5)], [("b", 3)]],
    "before a row that changed nothing": [[("a", 1), ("a", 5)], [("b", 3)]],
    "after its deletion": [[(None, 5)], [("a", 1)]],
    "with a new one": [[("b", 3)], [("a", 1), ("c", 5)]],
    "in order": [[("a", 1)], [("b", 3)]],
}
SQLITE = "type = JdbcTableDataObject, connectionId = db, table { name = out, primaryKey = [id] }"


@pytest.mark.both_engines
@pytest.mark.slow
def test_a_late_change_takes_its_place(lake):
    lake.one_action(f"{CDC}, {DATED}, executionMode.type = DataObjectStateIncrementalMode")
    loads = [
        [(key, value, "U" if value else "D", day(at)) for key, one in enumerate(LOADS.values()) for value, at in one[n]]
        for n in (0, 1)
    ]
    for rows in (*loads, loads[0]):
        load(lake, "id v op at", rows, 9)
    assert lake.delta() == model(sorted(loads[0] + loads[1], key=lambda change: change[3]))


@pytest.mark.parametrize("store", ["delta", "sqlite"])
@pytest.mark.duckdb_only("the same path with other rows")
@pytest.mark.slow
def test_a_feed_in_any_order_equals_the_ordered_one(lake, store):
    chance = random.Random(store)
    changes = [(chance.choice([None, *range(12)]), *rest) for _, *rest in random_changes(5, 120)]
    lake.one_action(f"{CDC}, {DATED}")
    if store == "sqlite":
        text = (lake.root / "lake.conf").read_text().replace(f"path = out, {KEYED}", SQLITE)
        lake.configure(text + 'connections.db { type = JdbcTableConnection, url = "jdbc:sqlite:db.sqlite" }')
    shuffled = chance.sample(changes, len(changes))
    for end in range(30, 121, 30):
        load(lake, "id v op at", shuffled[max(end - 35, 0) : end], 999)
        assert lake.sql("select * from out") == model(sorted(shuffled[:end], key=lambda change: change[3]))
    assert load(lake, "id v op at", changes, 999) == {"read": 120, "inserted": 0, "closed": 0}


@pytest.mark.duckdb_only("the messages of a path that other tests take")
@pytest.mark.slow
def test_a_late_change_that_contradicts_the_history_needs_a_choice(lake):
    action = f"type = HistorizeAction, closeMissing = false, {DATED}"
    action += ", executionMode.type = DataObjectStateIncrementalMode"
    lake.one_action(action)
    load(lake, "id v at", [(1, "a", day(1)), (1, "c", day(5))], 9)
    lake.deliver({"id": [1], "v": ["b"], "at": [day(1)]})
    refused = lake.cli("run")
    assert refused.status == 1
    assert "an old change of the same key and time, with other values: id=1" in refused.err
    lake.one_action(f"{action}, lateChanges = Place")
    assert lake.cli("run").status == 0
    corrected = [(1, "a", day(1), day(1)), (1, "b", day(1) + MS, day(5) - MS), version(1, "c", 5)]
    assert lake.delta() == corrected
    lake.one_action(action)
    assert load(lake, "id v at", [(1, "b", day(1)), (1, "c", day(5))], 9)["inserted"] == 0
    lake.one_action(f"{action}, lateChanges = LeaveOut")
    lake.deliver({"id": [1, 1], "v": ["x", "a"], "at": [day(2), day(1)]})
    assert "left out 1 row older than the newest version of the key: id=1" in lake.cli("run").err
    assert lake.delta() == corrected


@pytest.mark.duckdb_only("the messages of a path that other tests take")
@pytest.mark.slow
def test_a_change_behind_forgotten_rows_needs_a_choice(lake):
    action = f"type = HistorizeAction, closeMissing = false, {DATED}"
    lake.one_action(action)
    load(lake, "id v at", [(1, "a", day(number)) for number in range(0, 2200, 2)], 9)
    load(lake, "id v at", [(1, "b", day(2001))], 9)
    assert lake.delta() == [version(1, "a", 0, 2001), version(1, "a", 2002), version(1, "b", 2001, 2002)]
    lake.deliver({"id": [1], "v": ["c"], "at": [day(1)]})
    assert "cannot tell how long these late changes held" in lake.failure(9)
    lake.one_action(f"{action}, lateChanges = Place")
    lake.run(9)
    assert lake.delta(predicate="v = 'c'") == [version(1, "c", 1, 200)]


@pytest.mark.parametrize("kind", ["increments", "feed"])
@pytest.mark.duckdb_only("many loads along paths that other tests take")
def test_random_batches_equal_full_snapshots(lake, kind):
    lake.one_action(CDC if kind == "feed" else "type = HistorizeAction, closeMissing = false")
    changes, so_far = random_changes(7, 24), []
    for number in range(8):
        batch = {key: (key, value, op if kind == "feed" else "U") for key, value, op, _ in changes[3 * number :][:3]}
        load(
            lake,
            "id v op" if kind == "feed" else "id v",
            [row[: 3 if kind == "feed" else 2] for row in batch.values()],
            number,
        )
        so_far += [(*row, day(number)) for row in batch.values()]
        assert lake.delta() == model(so_far)


INCREMENTS = f"type = HistorizeAction, closeMissing = false, {DATED}"
UNITS = pytest.mark.parametrize(("unit", "tick"), [("1ms", MS), ("1d", timedelta(days=1))], ids=["1ms", "1d"])


def values_in_order(lake, key=1):
    return "".join(row[1] for row in sorted(lake.delta(predicate=f"id = {key}"), key=lambda row: row[2]))


def load_tenths(lake, tick, changes, key=1, **options):
    """Loads changes such as `a1 c9`: values with their times, in tenths of a tick."""
    rows = [(key, change[0], day(0) + int(change[1:]) * tick / 10) for change in changes.split()]
    return load(lake, "id v at", rows, 99, **options)


@UNITS
@pytest.mark.parametrize(
    ("loads", "expected"),
    [
        (["a1 c9", "b5", "a1", "b5"], "abc"),
        (["a1 b5 d90", "c7"], "abcd"),
        (["a1 b5", "a7", "b5"], "aba"),
        (["a0 b10 c20", "b10", "a0", "x15"], "abxc"),
    ],
    ids=["between", "after a moved one", "a return", "a tick apart"],
)
@pytest.mark.both_engines
@pytest.mark.slow
@pytest.mark.duckdb_only("test_history_ties runs the same queries on Spark")
def test_a_late_change_takes_its_place_among_moved_versions(lake, unit, tick, loads, expected):
    lake.one_action(f"{INCREMENTS}, timeAxisUnit = {unit}")
    for changes in loads:
        load_tenths(lake, tick, changes)
    assert values_in_order(lake) == expected


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.duckdb_only("the same path with other rows")
@pytest.mark.slow
def test_close_changes_in_any_order_equal_the_ordered_ones(lake, seed):
    chance = random.Random(seed)
    changes = [
        (key, chance.choice("abc"), chance.choice("UUUD"), day(0) + timedelta(hours=hour))
        for key in (None, *range(15))
        for hour in chance.sample(range(24 * 8), 10)
    ]
    chance.shuffle(changes)
    lake.one_action(f"{CDC}, {DATED}, timeAxisUnit = 1d")
    for end in range(32, 161, 32):
        load(lake, "id v op at", changes[max(end - 45, 0) : end], 99)
    batched = lake.delta()
    assert load(lake, "id v op at", changes, 99)["inserted"] == 0
    shutil.rmtree(lake.root / "out")
    lake.run(99)
    assert batched == lake.delta()


@UNITS
@pytest.mark.duckdb_only("the messages of a path that other tests take")
@pytest.mark.slow
def test_a_change_among_versions_of_forgotten_times_needs_a_choice(lake, unit, tick):
    action = f"{INCREMENTS}, timeAxisUnit = {unit}"
    lake.one_action(action)
    rows = [(key, value, day(0) + at * tick / 10) for key in range(1100) for value, at in (("a", 1), ("c", 8))]
    load(lake, "id v at", rows, 99)
    for again in (rows[::-1], rows[1::2], rows[::2]):
        assert load(lake, "id v at", again, 99)["inserted"] == 0
    load_tenths(lake, tick, "c8 a9", key=2)
    assert values_in_order(lake, 2) == "aca"
    for value in "ab":
        lake.deliver({"id": [1], "v": [value], "at": [day(0) + tick / 2]})
        message = lake.failure(99)
        assert "cannot tell the order of these changes" in message and "id=1" in message
    assert "lateChanges = Place" in message and "--accept-changes" not in message
    assert values_in_order(lake) == "ac"
    lake.one_action(f"{action}, lateChanges = Place")
    lake.run(99)
    assert values_in_order(lake) == "abc"


@pytest.mark.parametrize("choice", ["Place", "accept"])
@pytest.mark.duckdb_only("the messages of a path that other tests take")
@pytest.mark.slow
def test_a_change_among_close_versions_of_another_tool_needs_a_choice(lake, choice):
    versions = [(key, *rest) for key in (1, 2) for rest in (("a", day(0), day(0)), ("b", day(1), END))]
    names = ("id", "v", "dl_ts_captured", "dl_ts_delimited")
    write_deltalake(lake.root / "out", pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in versions]))
    action = f"{INCREMENTS}, timeAxisUnit = 1d"
    tick = timedelta(days=1)
    lake.one_action(action)
    assert load_tenths(lake, tick, "a0 b3")["inserted"] == 0
    lake.deliver({"id": [1], "v": ["x"], "at": [day(0.5)]})
    assert "run once with --accept-changes" in lake.failure(99)
    if choice == "Place":
        lake.one_action(f"{action}, lateChanges = Place")
    lake.run(99, accept_changes=choice == "accept")
    load_tenths(lake, tick, "x6", key=2)
    assert [values_in_order(lake, key) for key in (1, 2)] == ["axb" if choice == "Place" else "abx"] * 2
