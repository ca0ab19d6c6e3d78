"""`compile --engine flink`, and what `run` refuses before it starts Flink. on_flink.py has the jobs that run."""

import pytest

SOURCE = """CREATE TABLE Clicks (page STRING, t TIMESTAMP(3), WATERMARK FOR t AS t)
WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'clicks', 'source.monitor-interval' = '1 s');
CREATE TABLE Pages (page STRING) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'pages');
"""
SEND = "\nINSERT INTO Pages SELECT page FROM T;"
REFUSALS = {
    "T := SELECT hash_columns(page) AS page FROM Clicks;": "4:13: error: Flink has no function HASH_COLUMNS",
    "IMPORT stdlib.math.cbrt;\nT := SELECT page FROM Clicks WHERE cbrt(8) > 1;": (
        "5:36: error: Flink has no function CBRT"
    ),
    "T := SELECT * FROM Clicks;\nEXPORT Pages TO print.pages;": "5:8: error: 'Pages' is written by this script",
    "T := SELECT SPLIT(page, '[,;]')[1] AS page FROM Clicks;": "4:25: error: on Flink, SPLIT cannot take a regular",
    "CREATE TABLE T (page STRING);": "4:14: error: 'T' gets its rows from the API",
    "F(p STRING) := SELECT * FROM Clicks WHERE page = :p;\nT := SELECT * FROM TABLE(F('a'));": (
        "5:26: error: the table function F"
    ),
    "T := SELECT page, COUNT(*) AS n FROM Clicks GROUP BY page;": "5:1: error: these rows change as more arrive",
    "T := DISTINCT Clicks ON page ORDER BY t DESC;": "5:1: error: these rows change as more arrive",
    "T := SELECT * FROM Clicks;\nINSERT OVERWRITE Pages SELECT page FROM T;": "5:1: error: INSERT OVERWRITE cannot run",
    "CREATE TABLE T (page STRING) WITH ('connector' = 'filesystem', 'path' = 'in',\n"
    "'format' = 'csv', 'csv.skip-header' = 'true');": ("5:12: error: Flink cannot read or write the header"),
}


def compiled(scripts, text):
    scripts.write(text)
    return scripts.lake.cli("compile", "--engine", "flink")


@pytest.mark.parametrize(("text", "message"), REFUSALS.items())
def test_what_cannot_run_on_flink_is_refused_at_its_line(scripts, text, message):
    result = compiled(scripts, SOURCE + text + SEND)
    assert result.status == 2
    assert f"main.sqrl:{message}" in result.err
    assert not (scripts.lake.root / "build").exists()


def test_only_what_an_export_needs_is_written(scripts):
    unused = "Hashed := SELECT hash_columns(page) AS h FROM Clicks;\nT := SELECT * FROM Clicks;"
    assert compiled(scripts, SOURCE + unused + SEND).out == "Wrote build/main.flink.sql\n"
    assert "Hashed" not in (scripts.lake.root / "build/main.flink.sql").read_text()


def test_any_connector_is_taken_and_no_secret_is_written(scripts, monkeypatch):
    monkeypatch.setenv("KEY", "hunter2hunter2")
    scripts.package(engines={"flink": {"config": {"s3.secret-key": "hunter3hunter3", "parallelism.default": 4}}})
    sink = "CREATE TABLE Topic (page STRING) WITH ('connector' = 'pulsar', 'password' = '${KEY}');"
    assert compiled(scripts, f"{SOURCE}{sink}\nINSERT INTO Topic SELECT page FROM Clicks;").status == 0
    text = (scripts.lake.root / "build/main.flink.sql").read_text()
    assert "'password' = '${KEY}'" in text
    assert "SET 'parallelism.default' = '4';" in text
    assert "hunter" not in text


def test_a_script_has_to_export_something(scripts):
    assert "the script main exports nothing" in compiled(scripts, SOURCE).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--preview"], "--preview does not apply to --engine flink"),
        (["--remote", "sc://127.0.0.1"], "--remote needs the address of Flink's REST API"),
        (["--remote", "http://127.0.0.1:8081"], "a cluster needs a place for its checkpoints"),
    ],
)
def test_wrong_options_of_a_run(scripts, arguments, message):
    scripts.write(f"{SOURCE}T := SELECT * FROM Clicks;{SEND}")
    result = scripts.lake.cli("run", "--engine", "flink", *arguments)
    assert (result.status, message in result.err) == (2, True)
