"""Web services and Python sinks get nothing twice, whatever became of an earlier run."""

import re
import shutil
import subprocess
import sys

import pytest
from file_servers import s3_bucket

INCREMENTAL = "executionMode.type = DataObjectStateIncrementalMode"
AGAIN = ("-o", "dataObjects.sink.idempotent=true")
SINK = """
import os

class Sink:
    def write(self, table, context):
        fault = context.project / "fault"
        word = fault.read_text() if fault.exists() else ""
        fault.unlink(missing_ok=True)
        with (context.project / "keys").open("a") as keys:
            print(context.idempotency_key, file=keys)
        if word == "raise":
            raise OSError("refused")
        with (context.project / context.options["to"]).open("a") as file:
            print(*sorted(table["id"].to_pylist()), file=file)
        if word == "die":
            os._exit(9)
"""

pytestmark = pytest.mark.duckdb_only("sends and their marks are noted without the engine")


def post(lake, web, settings="", mode="executionMode.type = FileIncrementalMoveMode"):
    lake.configure(f"""
        dataObjects.src {{ type = CsvFileDataObject, path = src }}
        dataObjects.sink {{ type = WebserviceFileDataObject, url = "{web.url}/in", {settings} }}
        actions.send {{ type = FileTransferAction, inputId = src, outputId = sink, {mode} }}
    """)
    for name in "abc":
        lake.write(f"src/{name}.csv", name)


def bodies(web):
    return b"".join(request.body for request in web.requests).decode()


def hang_up(handler):
    handler.close_connection = True


def test_after_a_refusal_only_the_rest_is_posted(lake, web):
    post(lake, web, mode="")
    web.answers["/in"] = ["", (503, {}, ""), ""]
    assert [lake.cli("run").status for _ in range(3)] == [1, 0, 0]
    assert bodies(web) == "abbc"
    assert lake.cli("run", "--full-refresh", "--force").status == 0
    keys = [request.headers["Idempotency-Key"] for request in web.requests]
    assert (bodies(web), keys[1], len(set(keys))) == ("abbcabc", keys[2], 6)


@pytest.mark.parametrize(
    ("answers", "choice", "sent"),
    [
        (["", hang_up], ["--accept-changes"], "abcd"),
        (["", "", (504, {}, "")], ["--accept-changes"], "abcd"),
        (["", hang_up], AGAIN, "abbcd"),
    ],
)
@pytest.mark.slow
def test_a_post_with_no_answer_needs_a_choice(lake, web, answers, choice, sent):
    post(lake, web)
    web.answers["/in"] = [*answers, ""]
    assert lake.cli("run").status == 1
    lake.write("src/d.csv", "d")
    stopped = lake.cli("run")
    assert (stopped.status, len(web.requests)) == (1, len(answers))
    assert re.search(r"an earlier run sent [bc].csv to 'sink', and got no answer", stopped.err)
    assert " ".join(choice) in stopped.err
    assert lake.project().plan().actions["send"].stops
    assert [lake.cli("run", *choice).status, lake.cli("run").status] == [0, 0]
    assert bodies(web) == sent


def test_a_put_is_repeated_without_asking(lake, web):
    post(lake, web, "writeMethod = PUT")
    web.answers["/in"] = ["", hang_up, ""]
    assert [lake.cli("run").status for _ in range(2)] == [1, 0]
    assert bodies(web) == "ababc"


def python_sinks(lake, **sinks):
    lake.write("sinks.py", SINK)
    text = 'dataObjects.src { type = CsvFileDataObject, path = src, schema = "id int" }\n'
    for id_, file in sinks.items():
        text += f"dataObjects.{id_} {{ type = sinks.Sink, to = {file}, saveMode = Append }}\n"
        text += f"actions.to-{file} {{ type = CopyAction, inputId = src, outputId = {id_}, {INCREMENTAL} }}\n"
    lake.configure(text)


def lines(lake, name):
    return (lake.root / name).read_text().splitlines()


@pytest.mark.parametrize(("choice", "stored"), [(["--accept-changes"], ["1", "2"]), (AGAIN, ["1", "1 2"])])
@pytest.mark.slow
def test_a_write_that_was_killed_needs_a_choice(lake, choice, stored):
    python_sinks(lake, sink="x")
    lake.write("src/1.csv", "id\n1\n")
    lake.write("fault", "die")
    assert subprocess.run([sys.executable, "-m", "millpond", "-C", lake.root, "run"], check=False).returncode == 9
    lake.write("src/2.csv", "id\n2\n")
    assert "an earlier run sent its rows to 'sink', and got no answer" in lake.cli("run").err
    assert [lake.cli("run", *choice).status, lake.cli("run").status] == [0, 0]
    assert lines(lake, "x") == stored


def test_a_write_that_raised_is_repeated_under_its_key(lake):
    python_sinks(lake, sink="x")
    lake.write("src/1.csv", "id\n1\n")
    lake.write("fault", "raise")
    assert [lake.cli("run").status for _ in range(2)] == [1, 0]
    lake.write("src/2.csv", "id\n1\n")
    lake.run()
    first, repeated, following = lines(lake, "keys")
    assert (lines(lake, "x"), first) == (["1", "1"], repeated)
    assert first != following


def test_two_sinks_of_one_class_each_get_every_row_once(lake):
    python_sinks(lake, one="x", two="y")
    lake.write("src/1.csv", "id\n1\n")
    lake.run()
    python_sinks(lake, one="x", renamed="y")
    lake.write("src/2.csv", "id\n2\n")
    lake.run()
    assert lines(lake, "x") == lines(lake, "y") == ["1", "2"]


def after_a_table(lake, table):
    lake.write("sinks.py", SINK)
    lake.configure(f"""
        dataObjects.src {{ type = CsvFileDataObject, path = src, partitions = [day], schema = "id int" }}
        dataObjects.log {{ partitions = [day], saveMode = Append, {table} }}
        dataObjects.sink {{ type = sinks.Sink, to = x, saveMode = Append }}
        actions.load {{ type = CopyAction, inputId = src, outputId = log, {INCREMENTAL} }}
        actions.send {{ type = CopyAction, inputId = log, outputId = sink, {INCREMENTAL} }}
    """)


def test_a_sink_after_a_source_gets_each_row_once_whatever_the_state_folder(lake):
    python_sinks(lake, sink="x")
    for day, state in enumerate(["one", "two", "one", "three"]):
        lake.write(f"src/{day}.csv", f"id\n{day}\n")
        assert lake.cli("run", "--state-path", state).status == 0
    assert lines(lake, "x") == ["0", "1", "2", "3"]


def test_files_are_posted_once_although_the_state_folder_is_lost(lake, web):
    post(lake, web, mode="")
    web.answers["/in"] = ""
    lake.run()
    shutil.rmtree(lake.root / ".millpond")
    lake.run()
    assert bodies(web) == "abc"


@pytest.mark.parametrize("type_", ["DeltaLakeTableDataObject, table.name = log", "ParquetFileDataObject"])
@pytest.mark.parametrize("disk", ["local", pytest.param("s3", marks=pytest.mark.server)])
def test_the_table_before_a_sink_is_all_that_has_to_outlast_a_machine(lake, type_, disk, monkeypatch):
    path = f"s3a://{s3_bucket(monkeypatch).name}/log" if disk == "s3" else "log"
    after_a_table(lake, f'path = "{path}", type = {type_}')
    for day in (1, 2, 3):
        lake.write(f"src/day={day}/a.csv", f"id\n{day}\n")
        lake.run()
        for folder in lake.root.glob(".millpond*"):
            shutil.rmtree(folder)
    assert (lines(lake, "x"), lake.sql("select id from log")) == (["1", "2", "3"], [(1,), (2,), (3,)])


@pytest.mark.server
def test_a_sink_after_a_source_outlasts_the_machine_if_the_lake_does(lake, monkeypatch):
    python_sinks(lake, sink="x")
    bucket = s3_bucket(monkeypatch).name
    delta = "type = DeltaLakeTableDataObject"
    for day, tables in enumerate(["mn", "mn", "amn", "mn"]):
        declared = (
            f'dataObjects.{id_} {{ {delta}, path = "s3a://{bucket}/{id_}", table.name = {id_} }}\n'
            f"actions.copy-{id_} {{ type = CopyAction, inputId = src, outputId = {id_} }}\n"
            for id_ in tables
        )
        lake.configure("".join(declared), "tables.conf")
        lake.write(f"src/{day}.csv", f"id\n{day}\n")
        assert lake.cli("run", *["-f", "ids:to-x"] * (day == 0)).status == 0
        for folder in lake.root.glob(".millpond*"):
            shutil.rmtree(folder)
    assert (lines(lake, "x"), lake.sql("select count(*) from m")) == (["0", "1", "2", "3"], [(4,)])


def test_archived_rows_are_not_sent_again(lake):
    archive = "archivePartitionExpression = \"map('day', 'old')\""
    housekeeping = f"housekeepingMode {{ type = PartitionArchiveCompactionMode, {archive} }}"
    after_a_table(lake, f"path = log, type = ParquetFileDataObject, {housekeeping}")
    for day in (1, 2, 3):
        lake.write(f"src/day={day}/a.csv", f"id\n{day}\n")
        lake.run()
    assert lake.sql("select distinct day from log") == [("old",)]
    assert lines(lake, "x") == ["1", "2", "3"]


def test_a_sink_works_where_no_copy_of_its_mark_can_be_kept(lake):
    python_sinks(lake, sink="x")
    lake.write(".millpond-data", "a file in the way")
    for day in (1, 2):
        lake.write(f"src/{day}.csv", f"id\n{day}\n")
        assert "only this machine knows what 'sink' was sent" in lake.cli("run").err
    assert lines(lake, "x") == ["1", "2"]
