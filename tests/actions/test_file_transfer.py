import pytest
from file_servers import place


def transfer(lake, action="", target=""):
    source, target = "type = RawFileDataObject", f"type = CsvFileDataObject, {target}"
    lake.one_action(f"type = FileTransferAction, {action}", source=source, target=target)


def test_names_fit_the_output_and_old_files_go(lake):
    transfer(lake)
    old = lake.write("src/old.csv", "old")
    lake.run()
    old.unlink()
    for name in ("src/a.txt", "src/b.csv.gz", "src/C.CSV", "src/.hidden"):
        lake.write(name, name)
    assert lake.run().actions["load"].metrics == {"files": 3}
    assert lake.files("out") == {"a.txt.csv": b"src/a.txt", "b.csv.gz": b"src/b.csv.gz", "C.CSV": b"src/C.CSV"}


def test_an_empty_source_leaves_the_output(lake):
    transfer(lake)
    (lake.root / "src").mkdir()
    lake.write("out/old.csv", "kept")
    lake.run()
    assert lake.files("out") == {"old.csv": b"kept"}


def test_append_keeps_other_files_and_may_refuse_a_taken_name(lake):
    transfer(lake, "overwrite = false", "saveMode = Append")
    for name in ("src/a.csv", "src/b.csv", "out/old.csv"):
        lake.write(name, "x")
    lake.run()
    assert sorted(lake.files("out")) == ["a.csv", "b.csv", "old.csv"]
    assert "out/a.csv exists" in lake.failure()


def test_two_files_never_become_one(lake):
    transfer(lake, 'filenameExtractorRegex = "-(.*)"')
    lake.write("src/1-a.csv", "x")
    lake.write("src/2-a.csv", "y")
    assert "two files would both become out/a.csv" in lake.failure()


MOVE = "executionMode.type = FileIncrementalMoveMode"
APPEND = "saveMode = Append"


def deliver(lake, content, name="src/o.csv"):
    lake.write(name, content)
    lake.run()


@pytest.mark.parametrize("choice", ["rename the new", "rename the old", "run_id", "overwrite"])
@pytest.mark.duckdb_only("no engine reads these files")
def test_an_only_copy_is_replaced_only_on_request(lake, choice):
    transfer(lake, MOVE, APPEND)
    deliver(lake, "one\n")
    lake.write("src/a.csv", "other\n")
    new = lake.write("src/o.csv", "two\n")
    message = lake.failure()
    assert "out/o.csv would be replaced by another file of that name, and may be the only copy" in message
    assert (lake.files("src"), lake.files("out")) == ({"a.csv": b"other\n", "o.csv": b"two\n"}, {"o.csv": b"one\n"})
    if choice == "rename the new":
        new.rename(new.with_name("o2.csv"))
    elif choice == "rename the old":
        (lake.root / "out/o.csv").rename(lake.root / "out/o1.csv")
    elif choice == "overwrite":
        transfer(lake, f"{MOVE}, overwrite = true", APPEND)
    else:
        transfer(lake, MOVE, f"{APPEND}, partitions = [run_id], path = out/runs")
    lake.run()
    kept = [] if choice == "overwrite" else [b"one\n"]
    assert (lake.files("src"), sorted(lake.files("out").values())) == ({}, [*kept, b"other\n", b"two\n"])


@pytest.mark.parametrize("again", ["one\n", "one\ntwo\n"], ids=["the same", "grown"])
@pytest.mark.duckdb_only("no engine reads these files")
def test_a_file_that_has_all_the_stored_bytes_loses_nothing(lake, again):
    transfer(lake, MOVE, APPEND)
    deliver(lake, "one\n")
    deliver(lake, again)
    assert (lake.files("src"), lake.files("out")) == ({}, {"o.csv": again.encode()})


@pytest.mark.parametrize("mode", ["", "executionMode.type = DataObjectStateIncrementalMode"])
@pytest.mark.duckdb_only("no engine reads these files")
def test_a_mirror_follows_its_source(lake, mode):
    transfer(lake, mode, APPEND)
    deliver(lake, "one\n")
    deliver(lake, "second\n")
    assert lake.files("out") == lake.files("src") == {"o.csv": b"second\n"}


@pytest.mark.parametrize(
    "archive",
    ["archivePath = old", 'archivePath = "../old"', "archivePath = old, archiveInsidePartition = true"],
    ids=["inside", "beside", "in partitions"],
)
@pytest.mark.duckdb_only("no engine reads these files")
def test_an_archive_keeps_each_file_of_a_name(lake, archive):
    action = f"type = FileTransferAction, executionMode {{ type = FileIncrementalMoveMode, {archive} }}"
    source = "type = RawFileDataObject, partitions = [d]"
    lake.one_action(action, source=source, target=f"type = CsvFileDataObject, {APPEND}")
    for partition, content in ((1, "1\n"), (1, "2\n"), (2, "3\n")):
        deliver(lake, content, f"src/d={partition}/o.csv")
    assert lake.files("out") == {"o.csv": b"3\n"}
    assert sorted((lake.files("src") | lake.files("old")).values()) == [b"1\n", b"2\n", b"3\n"]


@pytest.mark.duckdb_only("no engine reads these files")
def test_an_archive_that_lacks_the_stored_file_is_no_copy(lake):
    transfer(lake, MOVE, APPEND)
    deliver(lake, "one\n")
    transfer(lake, f"{MOVE}, executionMode.archivePath = old", APPEND)
    lake.write("src/o.csv", "two\n")
    assert "may be the only copy" in lake.failure()
    lake.write("src/old/o.csv", "six\n")
    assert "may be the only copy" in lake.failure()
    assert lake.files("out") == {"o.csv": b"one\n"}


@pytest.mark.duckdb_only("no engine reads these files")
def test_files_that_another_program_collects_are_only_copies_too(lake):
    source = "type = RawFileDataObject, filesAreCollected = true"
    lake.one_action("type = FileTransferAction", source=source, target=f"type = RawFileDataObject, {APPEND}")
    deliver(lake, "one\n")
    lake.write("src/o.csv", "second\n")
    assert "may be the only copy" in lake.failure()
    assert lake.files("out") == {"o.csv": b"one\n"}


@pytest.mark.duckdb_only("no engine reads these files")
def test_files_that_a_later_action_takes_away_are_only_copies_too(lake):
    lake.configure(f"""
        dataObjects.src {{ type = CsvFileDataObject, path = src, schema = "id int" }}
        dataObjects.out {{ type = CsvFileDataObject, path = out, schema = "id int", {APPEND} }}
        dataObjects.rows {{ type = ParquetFileDataObject, path = rows, {APPEND} }}
        actions.keep {{ type = FileTransferAction, inputId = src, outputId = out }}
        actions.load {{
          type = CustomDataFrameAction, inputIds = [src, out], mainInputId = src, outputIds = [rows], {MOVE}
          transformers = [{{ type = SQLDfsTransformer, code.rows = "select id from src" }}]
        }}
    """)
    deliver(lake, "id\n1\n")
    lake.write("src/o.csv", "id\n2\n")
    assert "may be the only copy" in lake.failure()
    assert (lake.files("src"), lake.files("out")) == ({"o.csv": b"id\n2\n"}, {"o.csv": b"id\n1\n"})


@pytest.mark.parametrize("disk", ["s3", "sftp"])
@pytest.mark.slow
@pytest.mark.duckdb_only("no engine reads these files")
def test_a_remote_archive_is_looked_into(lake, request, disk):
    connection, path = place(disk, request)
    lake.configure(connection, "server.conf")

    def relay(content, archive=""):
        lake.configure(f"""
            dataObjects.src {{ type = RawFileDataObject, path = src }}
            dataObjects.remote {{ type = RawFileDataObject, connectionId = server, path = "{path}", {APPEND} }}
            dataObjects.out {{ type = RawFileDataObject, path = out, {APPEND} }}
            actions.up {{ type = FileTransferAction, inputId = src, outputId = remote, {MOVE} }}
            actions.down {{ type = FileTransferAction, inputId = remote, outputId = out, {MOVE}, {archive} }}
        """)
        lake.write("src/o.csv", content)

    for content in ("1\n", "2\n", "3\n"):
        relay(content, 'executionMode.archivePath = "../old"')
        lake.run()
    relay("4\n", "executionMode.archivePath = elsewhere")
    assert "may be the only copy" in lake.failure()
    assert lake.files("out") == {"o.csv": b"3\n"}
