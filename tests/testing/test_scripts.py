import json
from base64 import b64encode
from textwrap import dedent
from xml.etree import ElementTree

import jwt
import pytest

SCRIPT = """
CREATE TABLE Loans () LIKE `loans.jsonl`;
/*+test */
LoansTest := SELECT id, fine FROM Loans ORDER BY id;
"""


def loans(lake, count=3, **fines):
    lines = (json.dumps({"id": n, "fine": fines.get(f"n{n}", n / 2)}) for n in range(1, count + 1))
    lake.write("loans.jsonl", "\n".join(lines))


def snapshot(lake, name="LoansTest"):
    return (lake.root / f"snapshots/{name}.snapshot").read_text()


@pytest.fixture
def library(lake):
    lake.write("library.sqrl", SCRIPT)
    loans(lake)
    return lake


def test_a_missing_snapshot_fails_until_update_writes_it(library):
    loans(library, 2)
    result = library.cli("test")
    assert (result.status, result.out) == (1, "failed  LoansTest\n1 failed\n")
    assert result.err.startswith("library.sqrl:4:1: error: there is no snapshot snapshots/LoansTest.snapshot")
    assert sorted(path.name for path in library.root.iterdir()) == ["library.sqrl", "loans.jsonl"]

    assert library.cli("test", "--update").out == "updated LoansTest\n1 updated\n"
    assert snapshot(library) == dedent("""\
        {
          "data" : {
            "LoansTest" : [ {
              "id" : 1,
              "fine" : 0.5
            }, {
              "id" : 2,
              "fine" : 1
            } ]
          }
        }""")
    assert library.cli("test").status == 0


def test_a_failure_shows_the_rows_and_goes_into_junit(library):
    library.cli("test", "--update")
    loans(library, 4, n2=7.5)
    result = library.cli("test", "--junit", "out/report.xml")
    assert '    ~ LoansTest row 2 (id 2): fine: 1 -> 7.5\n    + LoansTest row 4: {"id":4,"fine":2.0}\n' in result.err
    case = ElementTree.parse(library.root / "out/report.xml").find("testsuite[@failures='1']/testcase")
    assert (case.get("name"), case.get("file"), case.get("line")) == ("LoansTest", "library.sqrl", "4")
    assert "1 -> 7.5" in case.find("failure").text


def test_a_first_page_from_datasqrl_is_compared_and_named_as_such(library):
    loans(library, 12)
    rows = [{"id": n, "fine": n / 2} for n in range(1, 11)]
    library.write("snapshots/LoansTest.snapshot", json.dumps({"data": {"LoansTest": rows}}))
    result = library.cli("test")
    assert result.status == 0
    assert "holds only the first 10 of 12 rows" in result.err
    loans(library, 12, n10=0)
    assert library.cli("test").status == 1


@pytest.mark.parametrize(("before", "after", "fines"), [(10, 11, {}), (12, 12, {"n12": 0}), (12, 11, {})])
def test_any_row_counts_in_a_snapshot_of_our_own(library, before, after, fines):
    loans(library, before)
    library.cli("test", "--update")
    assert library.cli("test").err == ""
    loans(library, after, **fines)
    assert library.cli("test").status == 1


COMPARED = {
    "a whole double": ("SELECT CAST(29 AS DOUBLE) AS v", '[{"v": 29}]', True),
    "eight places": ("SELECT EXP(1) AS v", '[{"v": 2.71828183}]', True),
    "the eighth place": ("SELECT EXP(1) AS v", '[{"v": 2.71828184}]', False),
    "a small double": ("SELECT 2e-12 AS v", '[{"v": 1e-12}]', False),
    "a widened float": ("SELECT CAST(6.28 AS FLOAT) AS v", '[{"v": 6.28000021}]', True),
    "a long": ("SELECT 9007199254740993 AS v", '[{"v": 9007199254740992}]', False),
    "a long decimal": ("SELECT 1.00000000000000000001 AS v", '[{"v": 1.0}]', False),
    "true is not 1": ("SELECT TRUE AS v", '[{"v": 1}]', False),
    "text is no number": ("SELECT '1' AS v", '[{"v": 1}]', False),
    "a new column": ("SELECT 1 AS v, 2 AS w", '[{"v": 1}]', False),
    "a hidden column": ("SELECT 1 AS v, 2 AS _w", '{"v": 1}', True),
    "no order": ("SELECT v FROM (VALUES (1), (2)) AS t(v)", '[{"v": 2}, {"v": 1}]', True),
    "other counts": ("SELECT v FROM (VALUES (1), (2), (2)) AS t(v)", '[{"v": 1}, {"v": 1}, {"v": 2}]', False),
    "an order": ("SELECT v FROM (VALUES (1), (2)) AS t(v) ORDER BY v", '[{"v": 2}, {"v": 1}]', False),
    "a tie": ("SELECT * FROM (VALUES (1, 0), (2, 0)) AS t(v, k) ORDER BY k", '[{"v":2,"k":0}, {"v":1,"k":0}]', True),
    "an array's order": ("SELECT ARRAY[1, 2] AS v", '[{"v": [2, 1]}]', False),
}


def test_values_are_compared_by_value(lake):
    lake.write("values.sqrl", "".join(f"/*+test */\nT{n} := {case[0]};\n" for n, case in enumerate(COMPARED.values())))
    for n, (_, rows, _) in enumerate(COMPARED.values()):
        lake.write(f"snapshots/T{n}.snapshot", f'{{"data": {{"T{n}": {rows}}}}}')
    passed = [outcome.state == "passed" for outcome in lake.project().test().outcomes]
    assert dict(zip(COMPARED, passed, strict=True)) == {name: case[2] for name, case in COMPARED.items()}
    lake.project().test(update=True)
    assert {outcome.state for outcome in lake.project().test().outcomes} == {"passed"}


def test_orphans_selection_and_other_folders(library):
    library.write("other/Gone.snapshot", "{}")
    assert library.cli("test", "--snapshots", "other", "-k", "loans*", "--update").out.endswith("\n1 updated\n")
    assert "no test has other/Gone.snapshot" in library.cli("test", "--snapshots", "other").err
    library.cli("test", "--snapshots", "other", "--update")
    assert list(library.files("other")) == ["LoansTest.snapshot"]
    assert "did you mean 'LoansTest'?" in library.cli("test", "-k", "LoanTest").err
    assert library.cli("test", "--tests", "absent").status == 2


def test_a_broken_snapshot_or_script_loses_nothing(library):
    library.write("snapshots/LoansTest.snapshot", '{"data":\n<<<<<<< ours')
    assert "snapshots/LoansTest.snapshot:2:1: error: the snapshot is not JSON" in library.cli("test").err
    library.write("library.sqrl", SCRIPT + "Broken := SELECT id / (id - id) AS n FROM Loans;")
    result = library.cli("test", "--update")
    assert result.status == 1
    assert result.err.startswith("library.sqrl:5:")
    assert "ours" in snapshot(library)


def test_no_rows(library):
    library.write("library.sqrl", SCRIPT.replace("test ", "test(no_rows) ").replace("ORDER BY id", "WHERE fine > 2"))
    assert library.cli("test").status == 0
    loans(library, 5)
    assert '+ LoansTest row 1: {"id":5,"fine":2.5}' in library.cli("test").err


def test_operations_have_a_fixed_clock_and_touch_no_output(lake):
    lake.write(
        "notes.sqrl",
        """
        CREATE TABLE Note (id STRING METADATA FROM 'uuid', body STRING,
          sent TIMESTAMP_LTZ(3) METADATA FROM 'timestamp');
        News := SUBSCRIBE SELECT body FROM Note;
        CREATE TABLE Sink (body STRING) WITH ('connector' = 'filesystem', 'format' = 'json', 'path' = 'out');
        INSERT INTO Sink SELECT body FROM Note;
        """,
    )
    lake.write("tests/a-query.graphql", "{ Note { body sent } }")
    lake.write("tests/b.graphql", 'mutation { x: Note(event: {body: "x"}) { id } y: Note(event: {body: "y"}) { id } }')
    lake.write("tests/deep/c.graphql", "subscription { News { body } }")
    assert lake.cli("test", "--update").status == 0
    assert json.loads(snapshot(lake, "a-query"))["data"]["Note"] == [
        {"body": "x", "sent": "2030-01-01T00:00:00.000Z"},
        {"body": "y", "sent": "2030-01-01T00:00:00.001Z"},
    ]
    assert json.loads(snapshot(lake, "c")) == [{"data": {"News": {"body": body}}} for body in "xy"]
    assert lake.cli("test").out == "passed  c\npassed  b\npassed  a-query\n3 passed\n"
    assert lake.cli("test", "-k", "a-query").status == 0
    assert lake.cli("test", "-k", "a-query", "--reference-time", "2031-01-01").status == 1
    assert sorted(path.name for path in lake.root.iterdir()) == ["notes.sqrl", "snapshots", "tests"]

    lake.write("tests/a-query.graphql", "{\n  Note { bdy }\n}")
    assert "tests/a-query.graphql:2:10: error: Cannot query field 'bdy'" in lake.cli("test", "--update").err


def test_headers_carry_tokens(library):
    secret = "s" * 32
    keys = [{"algorithm": "HS256", "buffer": b64encode(secret.encode()).decode()}]
    package = {
        "script": {"main": "library.sqrl"},
        "engines": {"vertx": {"authKind": ["JWT"], "config": {"jwtAuth": {"pubSecKeys": keys}}}},
        "test-runner": {"headers": {"Authorization": f"Bearer {jwt.encode({'id': 2}, secret)}"}},
    }
    library.write("package.json", json.dumps(package))
    library.write(
        "library.sqrl", SCRIPT + "Mine(me INT METADATA FROM 'auth.id') := SELECT id FROM Loans WHERE id = :me;"
    )
    for name in ("usual", "refused"):
        library.write(f"tests/{name}.graphql", "{ Mine { id } }")
    library.write("tests/refused.properties", "Authorization: Bearer nonsense")
    assert library.cli("test", "--update").status == 0
    assert json.loads(snapshot(library, "usual")) == {"data": {"Mine": [{"id": 2}]}}
    assert json.loads(snapshot(library, "refused")) == {"error": "JWT auth failed"}


def test_an_imported_data_object_is_made_in_scratch_storage(lake):
    lake.one_action(
        "type = CopyAction, executionMode.type = FileIncrementalMoveMode", sql="select id * 2 as id from src"
    )
    lake.deliver({"id": [1, 2]})
    lake.write(
        "report.sqrl", "IMPORT dataObjects.out AS Doubled;\n/*+test */\nTotal := SELECT SUM(id) AS n FROM Doubled;"
    )
    result = lake.cli("test", "--update")
    assert result.status == 0, result.err
    assert json.loads(snapshot(lake, "Total")) == {"data": {"Total": [{"n": 6}]}}
    assert list(lake.files("src")) == ["rows.parquet"]
    assert not (lake.root / "out").exists()


def test_tables_between_an_imported_data_object_and_a_test_are_computed(lake):
    lake.one_action()
    lake.deliver({"id": [1, 2]})
    lake.write(
        "report.sqrl",
        "IMPORT dataObjects.out;\nSums := SELECT SUM(id) AS n FROM `out`;\n/*+test */ T := SELECT n FROM Sums;",
    )
    result = lake.cli("test", "--update")
    assert result.status == 0, result.err
    assert json.loads(snapshot(lake, "T")) == {"data": {"T": [{"n": 3}]}}
