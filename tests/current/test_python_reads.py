"""A derived table follows what its Python reads besides its inputs."""

import pytest
from current.projects import STATE, copy, declare, incremental, rows, send, source, table, worked

HEADER = "import glob, io, json, os, time\nimport pyarrow.csv\nfrom pathlib import Path\n"
FILE = 'context.project / "tax" / "rates" / "vat.txt"'


def rate_from(lake, expression, more="", *, output=""):
    """`out` has one row, whose `n` is the expression. The rate is 7 at first."""
    settings = 'className = tax.steps.rate, options.file = "tax/rates/vat.txt"'
    python = f"transformers = [{{ type = ScalaClassSparkDfTransformer, {settings} }}]"
    incremental(lake, table("out", output), copy("log", "out", python))
    function = f'def rate(table, context):\n    return {{"id": [1], "n": [int({expression})]}}\n'
    lake.write("tax/steps.py", f"{HEADER}{function}{more}\n")
    lake.write("tax/rates/vat.txt", "7")
    send(lake, "src/a.csv", (1, 10))


def reason(lake):
    return lake.run().actions["to_out"].reason


@pytest.mark.parametrize(
    ("expression", "more"),
    [
        (f"({FILE}).read_text()", ""),
        ('open(f"{context.project}/tax/rates/vat.txt").read()', ""),
        ('json.load(open(os.path.join(os.path.dirname(__file__), "rates", "vat.txt")))', ""),
        ('(context.project / context.options["file"]).open().read()', ""),
        (f'pyarrow.csv.read_csv(io.BytesIO(b"n\\n" + ({FILE}).read_bytes()))["n"][0].as_py()', ""),
        ("RATE", 'FOLDER = Path(__file__).parent\nwith open(FOLDER / "rates/vat.txt") as file: RATE = json.load(file)'),
        ("load(context)", f"def load(context): return ({FILE}).read_text()\ndef other(path): return open(path)"),
        ('next((context.project / "tax/rates").glob("*.txt")).read_text()', 'MILLPOND_READS = ["tax/rates/*.txt"]'),
        ('next((context.project / "tax/rates").iterdir()).read_text()', 'MILLPOND_READS = ["tax/rates"]'),
    ],
)
def test_a_changed_file_rebuilds_the_table(lake, expression, more):
    rate_from(lake, expression, more)
    lake.run()
    assert worked(lake.run()) == []
    lake.write("tax/rates/vat.txt", "8")
    assert reason(lake) == "rebuilt: something that its Python reads changed"
    assert rows(lake, "out") == [(1, 8)]


def test_a_file_outside_the_project_and_one_that_appears_are_watched(lake, tmp_path_factory):
    file = tmp_path_factory.mktemp("outside") / "vat.txt"
    rate_from(lake, f'open("{file}").read() if os.path.exists("{file}") else 0')
    lake.run()
    assert worked(lake.run()) == []
    file.write_text("8")
    lake.run()
    assert rows(lake, "out") == [(1, 8)]


@pytest.mark.parametrize("expression", ['os.environ["VAT"]', 'os.getenv("VAT")', 'os.environ.get("VAT", 0)'])
def test_a_changed_variable_rebuilds_the_table_unless_it_is_a_credential(lake, monkeypatch, expression):
    rate_from(lake, expression, 'TOKEN = os.getenv("API_TOKEN")')
    monkeypatch.setenv("VAT", "7")
    lake.run()
    monkeypatch.setenv("API_TOKEN", "rotated")
    assert worked(lake.run()) == []
    monkeypatch.setenv("VAT", "8")
    lake.run()
    assert rows(lake, "out") == [(1, 8)]


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ('open(context.project / "tax/rates" / ("%s.txt" % "vat")).read()', "may read anything with open"),
        ('next((context.project / "tax/rates").glob("*.txt")).read_text()', "may read anything with glob"),
        ('[*map(open, glob.glob(f"{context.project}/tax/rates/*"))][0].read()', "may read anything with open"),
        (
            'pyarrow.csv.read_csv(str(context.project) + "/tax/rates/vat.TXT".lower(), NAMES)["n"][0].as_py()',
            "read_csv",
        ),
        (f'subprocess.check_output(["cat", {FILE}])', "uses subprocess"),
    ],
)
def test_python_that_may_read_anything_runs_every_time_and_says_where(lake, expression, cause):
    rate_from(lake, expression, 'import subprocess\nNAMES = pyarrow.csv.ReadOptions(column_names=["n"])')
    lake.write("tax/rates/vat.txt", "7\n")
    lake.run()
    assert reason(lake).endswith(f"{cause} (tax/steps.py:5); the result is unchanged")
    lake.write("tax/rates/vat.txt", "8\n")
    lake.run()
    assert rows(lake, "out") == [(1, 8)]


def test_writing_a_log_and_what_other_functions_use_cause_no_work(lake):
    other = "import socket\ndef connect(): return socket.create_connection(None), time.time()"
    rate_from(lake, 'open(context.project / "steps.log", "a").write("called")', other)
    lake.run()
    assert worked(lake.run()) == []


def test_a_sql_function_that_reads_a_file_rebuilds_the_table(lake):
    function = "global.pythonUDFs.taxed.pythonFile = steps.py"
    incremental(lake, function, table("out"), copy("log", "out", sql="select id, taxed(n) n from log"))
    lake.write("steps.py", f'{HEADER}def taxed(n) -> int: return n + int(Path(__file__).with_name("vat").read_text())')
    send(lake, "src/a.csv", (1, 10))
    for vat in (7, 8):
        lake.write("vat", str(vat))
        lake.run()
    assert (rows(lake, "out"), worked(lake.run())) == ([(1, 18)], [])


@pytest.mark.parametrize(
    ("output", "declaration", "expected"),
    [("", "", [2]), ("partitions = [n]", "", [1, 2]), ("", "MILLPOND_READS = []", [1])],
    ids=["current", "a partition for each day", "a stamp"],
)
def test_python_that_reads_the_clock_runs_every_day(lake, output, declaration, expected):
    rate_from(lake, "context.reference_time.day", declaration, output=output)
    for day in (1, 2):
        lake.run(reference_time=f"2024-05-0{day}T06:00:00Z")
    assert [n for _, n in rows(lake, "out")] == expected


def test_a_changed_file_that_python_reads_is_a_lookup_to_a_load_with_a_cursor(lake):
    python = "transformers = [{ type = ScalaClassSparkDfTransformer, className = steps.rate }]"
    declare(lake, source(), table("out", "saveMode = Append"), copy("src", "out", python, STATE))
    code = 'def rate(table, context): return {"id": table["id"], "n": [int((context.project / "vat").read_text())]}'
    lake.write("steps.py", code)
    for day in (1, 2):
        lake.write("vat", f"{day}0")
        send(lake, f"src/{day}.csv", (day, 0))
        lake.run()
    assert rows(lake, "out") == [(1, 10), (2, 20)]
