"""Files that are still arriving wait, other people's files stay, and a power loss costs no row."""

import fcntl
import os
from pathlib import Path

import pytest
from deltalake import DeltaTable

from millpond.actions.modes import file_move
from millpond.stores.files import new_files
from millpond.stores.files.disks import local

pytestmark = pytest.mark.duckdb_only("no engine has a part in this")
linux_only = pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="only Linux tells who writes a file")

START = b"id,amount\n1,10\n2,12"
REST = b"345\n3,30\n"
ROWS = [(1, 10), (2, 12345), (3, 30)]
TABLE = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append"
SOURCE = 'type = CsvFileDataObject, schema = "id int, amount int"'
NEW = "DataObjectStateIncrementalMode"


@pytest.fixture(autouse=True)
def no_watching(monkeypatch):
    monkeypatch.setattr(new_files, "_WATCHED_SECONDS", 0)


def load(lake, mode=NEW, settings="", target=TABLE):
    action = f"type = CopyAction, executionMode.type = {mode}" if mode else "type = CopyAction"
    lake.one_action(action, source=f"{SOURCE}, {settings}", target=target)


@pytest.mark.parametrize("ending", [".filepart", ".PART", ".tmp", ".crdownload", "._COPYING_"])
def test_a_temporary_name_waits(lake, ending):
    load(lake, "FileIncrementalMoveMode")
    draft = lake.write(f"src/a.csv{ending}", START)
    lake.run()
    draft.write_bytes(START + REST)
    draft.rename(draft.with_name("a.csv"))
    lake.run()
    assert lake.delta() == ROWS


def test_a_temporary_name_can_be_asked_for(lake):
    load(lake, settings='csvOptions.pathGlobFilter = "*.tmp"')
    lake.write("src/a.tmp", START + REST)
    assert lake.sql("select * from src") == ROWS


@linux_only
@pytest.mark.parametrize("mode", ["DataObjectStateIncrementalMode", "FileIncrementalMoveMode"])
@pytest.mark.parametrize("has_leases", [True, False])
def test_an_open_file_waits_while_others_load(lake, mode, has_leases, monkeypatch):
    if not has_leases:
        monkeypatch.delattr(fcntl, "F_SETLEASE")
    load(lake, mode)
    lake.write("src/b.csv", "id,amount\n0,0\n")
    with (lake.root / "src/a.csv").open("wb", buffering=0) as upload:
        upload.write(START)
        assert "src/a.csv is still open for writing" in lake.cli("run").err
        upload.write(REST)
        lake.run()
        assert lake.delta() == [(0, 0)]
    lake.run()
    assert lake.delta() == [(0, 0), *ROWS]


@linux_only
def test_a_snapshot_is_not_read_while_a_part_of_it_is_open(lake):
    load(lake, None, target="type = ParquetFileDataObject")
    with lake.write("src/a.csv", START + REST).open("ab"):
        assert 'settleTime = "0 seconds"' in lake.failure()
        load(lake, None, 'settleTime = "0 seconds"', "type = ParquetFileDataObject")
        lake.run()
    assert lake.sql("select * from out") == ROWS


def test_a_row_that_was_cut_off_is_repaired(lake):
    load(lake)
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + REST)
    assert "rebuilt: src/a.csv was loaded while it was still being written" in lake.run().actions["load"].reason
    lake.write("src/b.csv", "id,amount\n4,40\n")
    lake.run()
    assert lake.delta() == [*ROWS, (4, 40)]


@pytest.mark.parametrize("choice", ["--accept-changes", "--full-refresh"])
def test_a_cut_row_stops_an_output_that_a_rebuild_would_change(lake, choice):
    action = f"type = CopyAction, executionMode.type = {NEW}"
    lake.one_action(action, source=SOURCE, target=TABLE, sql="select *, now() loaded from src")
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + REST)
    assert choice in lake.failure()
    if choice == "--accept-changes":
        DeltaTable(lake.root / "out").delete("id = 2")
    assert lake.cli("run", choice).status == 0
    assert lake.delta(columns=["id", "amount"]) == ROWS


@pytest.mark.parametrize("key", ["id", "amount"])
def test_a_merge_corrects_a_cut_row_unless_its_key_was_cut(lake, key):
    load(
        lake, target=f"type = DeltaLakeTableDataObject, table {{ name = out, primaryKey = [{key}] }}, saveMode = Merge"
    )
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + REST)
    if key == "amount":
        assert "with a row cut off" in lake.failure()
    lake.run(full_refresh=key == "amount")
    assert lake.delta() == ROWS


def test_a_fresh_file_with_no_final_line_end_is_watched(lake, monkeypatch):
    load(lake, "FileIncrementalMoveMode")
    file = lake.write("src/a.csv", START)
    with monkeypatch.context() as patch:
        patch.setattr(new_files, "_WATCHED_SECONDS", 60)
        patch.setattr(new_files.time, "sleep", lambda seconds: seconds > 1 and file.write_bytes(START + REST))
        assert "src/a.csv changed while it was read" in lake.failure()
    lake.run()
    assert (lake.delta(), lake.files("src")) == (ROWS, {})


def test_the_rest_of_a_file_that_was_taken_away_stops_the_run(lake):
    load(lake, "FileIncrementalMoveMode")
    lake.write("src/a.csv", START)
    lake.run()
    lake.run()
    file = lake.write("src/a.csv", REST)
    assert "src/a.csv looks like the rest of the file" in lake.failure()
    DeltaTable(lake.root / "out").delete("id = 2")
    file.write_bytes(b"id,amount\n2,12" + file.read_bytes())
    lake.run()
    assert (lake.delta(), lake.files("src")) == (ROWS, {})


@pytest.mark.parametrize("way_out", ["renamed", "later"])
def test_text_that_soon_follows_an_unfinished_line_may_be_its_rest(lake, way_out):
    action = "type = CopyAction, executionMode.type = FileIncrementalMoveMode"
    lake.one_action(action, source="type = RawFileDataObject, customFormat = text", target=TABLE)
    os.utime(lake.write("src/a.txt", "one, two"), (1, 1))
    lake.run()
    file = lake.write("src/a.txt", "three")
    if way_out == "renamed":
        os.utime(file, (60, 60))
        assert "if this is a delivery of its own, rename it" in lake.failure()
        file.rename(file.with_name("b.txt"))
    lake.run()
    assert lake.delta() == [("one, two",), ("three",)]


def test_the_next_delivery_with_no_final_line_end_is_no_rest(lake):
    load(lake, "FileIncrementalMoveMode")
    for _ in range(2):
        os.utime(lake.write("src/a.csv", "id,amount\n1,10"), (1, 1))
        lake.run()
    assert (lake.delta(), lake.files("src")) == ([(1, 10), (1, 10)], {})


def test_a_last_row_without_a_line_break_may_be_whole(lake):
    load(lake)
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + b"\n3,30")
    lake.run()
    assert lake.delta() == [(1, 10), (2, 12), (3, 30)]


def test_a_writer_that_pauses_is_given_its_time(lake):
    load(lake, "FileIncrementalMoveMode", 'settleTime = "2 minutes"')
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + REST)
    os.utime(file, (0, file.stat().st_mtime - 121))
    lake.run()
    assert (lake.delta(), lake.files("src")) == (ROWS, {})


@pytest.mark.parametrize("taking", ["executionMode.type = FileIncrementalMoveMode", "deleteDataAfterRead = true"])
def test_a_file_that_grows_just_before_it_would_go_is_loaded_once(lake, monkeypatch, taking):
    lake.one_action(f"type = CopyAction, {taking}", source=SOURCE, target=TABLE)
    file = lake.write("src/a.csv", START + REST)
    with monkeypatch.context() as patch:
        patch.setattr(file_move, "sync_file_system", lambda _: file.write_bytes(START + REST + b"4,40\n"))
        lake.run()
    lake.run()
    assert (lake.delta(), lake.files("src")) == ([*ROWS, (4, 40)], {})


@pytest.mark.parametrize("action", ["CopyAction", "FileTransferAction"])
@pytest.mark.parametrize("is_first", [True, False])
def test_an_overwrite_keeps_other_files(lake, action, is_first):
    source = "type = CsvFileDataObject"
    lake.one_action(f"type = {action}", source=source, target=source)
    if not is_first:
        lake.write("src/a.csv", "id\n1\n")
        lake.run()
    lake.write("src/a.csv", "id\n22\n")
    other = lake.write("out/other.csv" if is_first else "out/notes.txt", "id\n9\n")
    assert "replaceOtherFiles = true" in lake.failure() and other.exists()
    lake.one_action(f"type = {action}", source=source, target=f"{source}, replaceOtherFiles = true")
    lake.run()
    assert lake.sql("select * from out") == [("22",)]


@linux_only
@pytest.mark.parametrize("can_exchange", [True, False])
def test_rows_reach_the_device_before_their_commit_and_that_before_the_source_goes(lake, monkeypatch, can_exchange):
    load(lake, "FileIncrementalMoveMode", target="type = ParquetFileDataObject, saveMode = Append")
    if not can_exchange:
        monkeypatch.setattr("millpond.stores.files.folders.switch_at_once", lambda *_, **__: False)
    source = lake.write("src/a.csv", START + REST)
    synced_unseen = set()
    at_barrier = []

    def fsync(descriptor):
        if not lake.files("out") or all("journal" in name for name in lake.files("out")):
            synced_unseen.add(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(local.syncing.os, "fsync", fsync)
    monkeypatch.setattr(
        file_move, "sync_file_system", lambda path: at_barrier.append((source.exists(), [*Path(path).glob("part-*")]))
    )
    lake.run()
    [(was_there, [published])] = at_barrier
    assert was_there and published.stat().st_ino in synced_unseen and not source.exists()
