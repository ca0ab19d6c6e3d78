"""Files that are still arriving wait, other people's files stay, and a power loss costs no row."""

import fcntl
import os
from pathlib import Path

import pytest

from millpond.actions.modes import file_move
from millpond.stores.files import new_files
from millpond.stores.files.disks import local

pytestmark = pytest.mark.duckdb_only("no engine has a part in this")
linux_only = pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="only Linux tells who writes a file")

START = b"id,amount\n1,10\n2,12"
REST = b"345\n3,30\n"
ROWS = [(1, 10), (2, 12345), (3, 30)]
TABLE = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append"


def load(lake, mode="DataObjectStateIncrementalMode", settings="", target=TABLE):
    action = f"type = CopyAction, executionMode.type = {mode}" if mode else "type = CopyAction"
    source = f'type = CsvFileDataObject, schema = "id int, amount int", {settings}'
    lake.one_action(action, source=source, target=target)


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
        monkeypatch.setattr(new_files, "_WATCHED_SECONDS", 0)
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


def test_a_row_that_was_cut_off_is_not_kept(lake):
    load(lake)
    file = lake.write("src/a.csv", START)
    lake.run()
    file.write_bytes(START + REST)
    message = lake.failure()
    assert "src/a.csv was loaded while it was still being written" in message and "--full-refresh" in message
    assert lake.cli("run", "--full-refresh").status == 0
    assert lake.delta() == ROWS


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


def test_a_file_that_grows_just_before_it_would_go_is_loaded_once(lake, monkeypatch):
    load(lake, "FileIncrementalMoveMode")
    file = lake.write("src/a.csv", START + REST)
    with monkeypatch.context() as patch:
        patch.setattr(file_move, "sync_file_system", lambda _: file.write_bytes(START + REST + b"4,40\n"))
        assert "run again" in lake.failure()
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
