"""Marks, versions and changes of a Delta table, beside another tool that writes it too."""

import json
import os
import random
import shutil
from collections import Counter
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import CommitProperties, DeltaTable, Transaction, convert_to_deltalake, write_deltalake
from scratch_project import day

from millpond import sql
from millpond.engines.choice import EngineChoice, start_engine
from millpond.engines.scratch import Scratch
from millpond.stores.change import Change, Keys, Partitions
from millpond.stores.store import Lake
from millpond.stores.tables.delta.tracking.patches import difference, patched
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import WHOLE, key_of

A, B, C = (key_of({"p": name}) for name in "abc")
RESTORED = "was restored to an earlier version"


class Table:
    """The table `out`, as runs see it."""

    def __init__(self, project, engine):
        self.project = project
        self.engine = engine
        self.path = project.root / "out"
        self.configure("partitions = [p]")

    def configure(self, settings):
        self.project.one_action(target=f"type = DeltaLakeTableDataObject, table.name = out, {settings}")
        self.pipeline = self.project.project().pipeline

    def open(self):
        return Lake(self.pipeline, self.engine).open("out")

    def stage(self, partitions, replaces="nothing", upon=None):
        rows = self.engine.from_arrow(pa.table({"id": range(len(partitions)), "p": list(partitions)}))
        return (upon or self.open()).stage(Change(rows, replaces))

    def write(self, partitions, replaces="nothing", mark=None):
        self.stage(partitions, replaces).publish(mark or Mark("load", "run"))

    def changes(self, since):
        """Added, changed and removed keys, and the names of the flags that are set."""
        found = self.open().changes(since)
        return *map(sorted, found[:3]), *(name for name in ("only_grew", "restored") if getattr(found, name))

    def roll_back(self, run, before):
        table = self.open()
        table.restoration([table.versions_written("load", run, before)]).commit()

    @property
    def other_tool(self):
        return DeltaTable(self.path)

    def expire_log(self):
        newest = self.other_tool.version()
        self.other_tool.create_checkpoint()
        for version in range(newest):
            (self.path / f"_delta_log/{version:020}.json").unlink(missing_ok=True)


@pytest.fixture
def table(lake):
    lake.one_action()
    scratch = Scratch(lake.root.parent / "scratch")
    engine = start_engine(EngineChoice(), lake.project().pipeline, sql.Session(now=day(0)), scratch)
    yield Table(lake, engine)
    engine.close()
    scratch.close()


def test_changes_name_partitions_and_tell_growth_from_loss(table):
    assert table.open().version() == {}
    table.write("ab")
    first = table.open().version()
    table.write("ac")
    assert table.changes(first) == ([C], [A], [], "only_grew")
    table.write("a", Partitions(also=[{"p": "b"}]))
    assert table.changes(first) == ([C], [A], [B])
    assert table.changes({**table.open().version(), C: ""}) == ([], [C], [])


def test_upkeep_and_marks_change_no_partition(table):
    table.write("ab")
    older = table.open().version()
    table.write("ab")
    newer = table.open().version()
    table.open().compact([{"p": "a"}])
    table.other_tool.optimize.compact()
    table.other_tool.vacuum(0, dry_run=False, enforce_retention_duration=False)
    table.open().publish_mark(Mark("load", "later", None, {"n": 1}))
    assert table.changes(newer) == ([], [], [])
    assert table.changes({A: newer[A], B: older[B]}) == ([], [B], [], "only_grew")
    table.expire_log()
    assert table.changes(newer) == ([], [B], [])  # Our own compaction is remembered.


def test_a_table_that_was_made_again_has_changed(table):
    table.configure("")
    tokens = []
    for rows in ([1], [2], [], []):
        shutil.rmtree(table.path, ignore_errors=True)
        if rows:
            table.path.mkdir()
            pq.write_table(pa.table({"id": rows}), table.path / "part-0.parquet")
            convert_to_deltalake(table.path)
        else:
            DeltaTable.create(table.path, pa.schema({"id": pa.int64()}))
        assert table.open().is_empty() == (not rows)
        assert [table.changes(earlier) for earlier in tokens] == [([], [WHOLE], [])] * len(tokens)
        tokens.append(table.open().version())


@pytest.mark.parametrize(
    "value",
    [
        pa.array(["a b/%ü"]),
        pa.array([None], pa.string()),
        pa.array([1e20]),
        pa.array([0.1], pa.float32()),
        pa.array([Decimal("1.50")]),
        pa.array([True]),
        pa.array([datetime(2024, 1, 1, 0, 0, 10, 500)]),
        pa.array([datetime(2024, 1, 1, tzinfo=UTC)]),
    ],
    ids=lambda value: str(value.type),
)
def test_a_preview_a_published_table_and_its_log_agree(table, value):
    rows = pa.table({"id": [1], "p": value})
    before = table.open()
    staged = before.stage(Change(table.engine.from_arrow(rows)))
    mark = Mark("load", "run", {"at": 1})
    staged.publish(mark)
    stored = table.open()
    version = stored.version()
    assert staged.after().version() == version
    assert staged.partitions() == stored.partitions()
    assert list(version) == [key_of(values) for values in stored.partitions()]
    remembered = before.reopened()
    assert (remembered.version(), remembered.marks()) == (version, {"load": mark})
    write_deltalake(table.path, rows, mode="append")
    assert table.changes(version) == ([], list(version), [], "only_grew")


def test_changes_of_a_preview_upon_a_preview(table):
    table.write("ab")
    version = table.open().version()
    first = table.stage("a").after()
    second = table.stage("c", Partitions(also=[{"p": "b"}]), upon=first).after()
    assert second.changes(version) == ([C], [A], [B], True, False)
    assert second.changes(first.version()) == ([C], [], [B], False, False)


def test_a_partition_that_a_key_only_left_gets_no_rows(table):
    table.write("aab")
    keys = table.engine.materialize(table.engine.from_arrow(pa.table({"id": [0]})))
    assert table.stage("c", Keys(keys)).partitions() == [{"p": "c"}]


def test_a_deletion_vector_changes_its_partition(table):
    rows = pa.table({"id": [1, 2, 3], "p": list("aab")})
    write_deltalake(table.path, rows, partition_by=["p"], configuration={"delta.enableDeletionVectors": "true"})
    version = table.open().version()
    lines = map(json.loads, (table.path / f"_delta_log/{0:020}.json").read_text().splitlines())
    add = next(line["add"] for line in lines if line.get("add", {}).get("partitionValues") == {"p": "a"})
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": 34, "cardinality": 1}
    actions = [{"remove": {"path": add["path"], "dataChange": True}}, {"add": {**add, "deletionVector": vector}}]
    (table.path / f"_delta_log/{1:020}.json").write_text("\n".join(map(json.dumps, actions)))
    assert table.changes(version) == ([], [A], [])
    version = table.open().version()
    table.expire_log()
    assert table.open().version() == version


def test_only_a_mark_that_differs_is_committed(table):
    table.write("a", mark=Mark("load", "1", {"at": (1, 2)}, {"n": 1}))
    cursor = table.open().increment(None).cursor
    table.open().publish_mark(Mark("load", "2", {"at": (1, 2)}, {"n": 1}))
    assert table.other_tool.version() == 0
    for number in range(2, 12):
        table.open().publish_mark(Mark("load", "3", None, {"n": number}))
    assert table.open().marks() == {"load": Mark("load", "3", None, {"n": 11})}
    assert table.open().increment(cursor) is None
    assert (table.path / f"_delta_log/{10:020}.checkpoint.parquet").exists()


def test_rollback_returns_tokens_and_marks_past_commits_of_marks_alone(table):
    first, second = (Mark("load", run, None, {"made": run}) for run in "12")
    table.write("a", mark=first)
    old = table.open().version()
    table.write("ab", mark=second)
    new = table.open().version()
    table.open().publish_mark(Mark("load", "3", None, {"made": "3"}))
    table.roll_back("3", before=1)
    assert table.open().marks() == {"load": second}
    table.open().publish_mark(Mark("load", "4", None, {"made": "4"}))
    table.roll_back("2", before=0)
    assert (table.open().version(), table.open().marks()) == (old, {"load": first})
    assert table.changes(new) == ([], [A], [B], "restored")
    table.write("a")
    assert table.changes(old) == ([], [A], [], "only_grew")


@pytest.mark.parametrize("by_time", [False, True])
def test_marks_follow_a_restore_by_another_tool(table, by_time):
    one, other = Mark("load", "1", 1), Mark("other", "1", 1)
    table.write("a", mark=one)
    table.write("a", mark=other)
    time = datetime.now(UTC)
    table.write("a", mark=Mark("load", "2", 2))
    table.write("a", mark=Mark("other", "2", 2))
    version = table.open().version()
    table.other_tool.restore(time if by_time else 1)
    write_deltalake(table.path, pa.table({"id": [9], "p": ["b"]}), mode="append")
    assert table.open().marks() == {"load": one, "other": other}
    assert table.open().contradiction(one) is None
    assert table.changes(version) == ([B], [A], [], "restored")
    table.write("a", mark=Mark("load", "3", 2))
    table.other_tool.delete("p = 'b'")
    table.other_tool.update({"id": "id + 1"})
    assert table.open().marks() == {"load": Mark("load", "3", 2), "other": other}


def test_marks_are_contradicted_until_each_is_published_if_the_restored_ones_are_gone(table):
    table.write("a", mark=Mark("load", "1", 1))
    [first] = (table.path / "_millpond").glob("*.json")
    marks = Mark("load", "2", 2), Mark("other", "2", 2)
    for mark in marks:
        table.write("a", mark=mark)
    first.unlink()
    table.other_tool.restore(0)
    assert list(map(table.open().contradiction, marks)) == [RESTORED, RESTORED]
    table.open().publish_mark(marks[0])
    assert list(map(table.open().contradiction, marks)) == [None, RESTORED]


def test_marks_of_format_1_are_found_carried_on_and_rolled_back(table):
    table.configure("")
    for number, (action, run) in enumerate([("renamed", "1"), ("load", "1"), ("load", "2")], 1):
        document = {"version": 1, "action": action, "run": run, "cursor": number}
        table.project.write(f"out/_millpond/{number}.json", json.dumps(document))
        properties = CommitProperties(app_transactions=[Transaction(f"millpond/{action}", number)])
        write_deltalake(table.path, pa.table({"id": [number]}), mode="append", commit_properties=properties)
        if number == 2:
            table.expire_log()
    renamed = Mark("renamed", "1", 1)
    assert table.open().marks() == {"renamed": renamed, "load": Mark("load", "2", 3)}
    table.open().publish_mark(Mark("load", "3", 3, {"is": "adopted"}))
    assert table.open().mark("renamed") == renamed
    table.roll_back("2", before=1)
    assert table.open().marks() == {"renamed": renamed, "load": Mark("load", "1", 2)}
    assert table.project.delta() == [(1,), (2,)]


def growing(count):
    names = [f"orders-{number:06}.csv" for number in range(1000 + count)]
    return Mark("load", str(count), {"files": dict.fromkeys(names, 1)}, {"partitions": names})


def test_a_growing_mark_is_not_stored_again_with_each_commit(table):
    table.write("a", mark=growing(0))
    for count in range(1, 34):
        table.open().publish_mark(growing(count))
        assert table.open().mark("load") == growing(count)
    sizes = sorted(map(len, table.project.files("out/_millpond").values()))
    assert sum(sizes) < 1.5 * sizes[-1]


def test_expiry_keeps_the_files_that_a_patch_needs(table):
    table.configure('options { "delta.checkpointInterval" = 2 }')
    table.write("a", mark=growing(0))
    for count in range(1, 15):
        if count == 14:
            for path in sorted(table.path.glob("_*/*.*"), key=os.path.getmtime):
                os.utime(path, (0, path.stat().st_mtime - 40 * 86400))
        table.open().publish_mark(growing(count))
    assert len(table.project.files("out/_millpond")) == 4  # The whole one, and the patches 8, 12 and 14.
    assert table.open().mark("load") == growing(14)


def test_a_patch_turns_any_value_into_any_other():
    chance = random.Random(1)

    def value(depth):
        kind = chance.randrange(3) if depth else 0
        size = chance.randrange(4)
        if kind == 1:
            return [value(depth - 1) for _ in range(size)]
        if kind == 2:
            return {chance.choice(["a", "value", "add"]): value(depth - 1) for _ in range(size)}
        return chance.choice([None, 2, "x"])

    for _ in range(3000):
        old, new = value(3), value(3)
        patch = json.loads(json.dumps(difference(old, new)))
        assert patched(old, patch) == new


def test_an_increment_sees_through_compaction_whose_inputs_are_gone(table):
    table.write("a")
    cursor = table.open().increment(None).cursor
    table.write("b")
    table.write("bb")
    table.open().compact([{"p": "b"}])
    table.other_tool.vacuum(0, dry_run=False, enforce_retention_duration=False)
    assert sorted(table.engine.rows(table.open().increment(cursor).rows)) == [(0, "b"), (0, "b"), (1, "b")]


def test_retention_spares_awaited_partitions_and_notes_those_that_it_deletes(table):
    mode = """type = PartitionRetentionMode, retentionCondition = "elements['p'] = 'c'" """
    table.configure(f"partitions = [p], housekeepingMode {{ {mode} }}")
    table.write("abc")
    retention = table.open().store.housekeeping_mode
    assert retention.apply(table.open(), {}, is_awaited=lambda values: values["p"] == "b")
    assert (table.open().expired(), sorted(table.open().version())) == ([{"p": "a"}], [B, C])
    assert not retention.apply(table.open(), {})
    assert (table.open().expired(), sorted(table.open().version())) == ([{"p": "a"}, {"p": "b"}], [C])


def test_a_table_with_column_mapping_has_partitions_under_their_logical_names(table):
    rows = pa.table({"id": [1, 2], "p": list("ab")})
    write_deltalake(table.path, rows, partition_by=["p"], configuration={"delta.columnMapping.mode": "name"})
    version = table.open().version()
    assert sorted(version) == [A, B]
    write_deltalake(table.path, rows.slice(1), mode="append")
    assert table.changes(version) == ([], [B], [], "only_grew")


def test_changes_never_hide_a_difference_in_rows(table):
    chance = random.Random(2)
    steps = [
        lambda: table.write(chance.choices("abc", k=2)),
        lambda: table.write(chance.choices("abc", k=3), Partitions()),
        lambda: table.other_tool.delete(f"id = 0 and p = '{chance.choice('abc')}'"),
        lambda: table.other_tool.optimize.compact(),
        lambda: table.open().compact([{"p": chance.choice("abc")}]),
        lambda: table.other_tool.restore(chance.randrange(table.other_tool.version())),
    ]
    table.write("abc")
    table.write("abc")
    past = []
    for _ in range(20):
        chance.choice(steps)()
        rows = {key: Counter() for key in (A, B, C)}
        for id_, name in table.project.delta(columns=["id", "p"]):
            rows[key_of({"p": name})][id_] += 1
        now = table.open()
        for version, earlier in past:
            found = now.changes(version)
            assert all(
                rows[key] == earlier[key] for key in rows.keys() - {*found.added, *found.changed, *found.removed}
            )
            assert not found.only_grew or all(rows[key] >= earlier[key] for key in found.changed)
        past.append((now.version(), rows))
