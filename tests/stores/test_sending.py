"""Web services and Python sinks get nothing twice, whatever became of an earlier run."""

import re
import subprocess
import sys

import pytest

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
