"""`run`, `test` and `serve` give a script's tables the same rows, whatever the checks on its inputs."""

import json

import pytest

import millpond

SCRIPT = """
IMPORT dataObjects.{} AS Payments;
Total := SELECT SUM(amount) AS total FROM Payments;
/*+test */
TotalTest := SELECT total FROM Total;
"""
POSITIVE = 'name = positive, expression = "amount > 0"'
QUARANTINE = f"constraints = [{{ {POSITIVE}, quarantineId = bad }}]"


def payments(api, on_source="", on_copy=None):
    """The script imports the source, or a copy of it if that has checks."""
    config = f"""
        dataObjects.raw {{ type = CsvFileDataObject, path = raw.csv, schema = "id int, amount int"
          {on_source} }}
        dataObjects.bad {{ type = DeltaLakeTableDataObject, path = bad, table.name = bad }}
    """
    if on_copy:
        config += f"""
            dataObjects.clean {{ type = DeltaLakeTableDataObject, path = clean, table.name = clean, {on_copy} }}
            actions.load {{ type = CopyAction, inputId = raw, outputId = clean }}
        """
    api.write("raw.csv", "id,amount\n1,10\n2,-3\n").write("lake.conf", config)
    return api.script(SCRIPT.format("clean" if on_copy else "raw"))


@pytest.mark.parametrize("checks", [{"on_source": QUARANTINE}, {"on_copy": QUARANTINE}], ids=["source", "copy"])
def test_quarantined_rows_count_nowhere(api, checks):
    project = millpond.load(payments(api, **checks).root)
    project.test(update=True)
    snapshot = json.loads((api.root / "snapshots/TotalTest.snapshot").read_text())
    assert snapshot["data"]["TotalTest"] == [{"total": 10}]
    project.run()
    assert project.sql("select total from Total").to_pylist() == [{"total": 10}]
    assert api.start().data("{ Total { total } }") == {"Total": [{"total": 10}]}


@pytest.mark.parametrize(
    "check",
    [
        f"constraints = [{{ {POSITIVE} }}]",
        "expectations = [{ type = SQLExpectation, name = positive, "
        'aggExpression = "min(amount)", expectation = "> 0" }]',
    ],
    ids=["constraint", "expectation"],
)
def test_a_failed_check_stops_all_three(api, check):
    project = millpond.load(payments(api, check).root)
    with pytest.raises(millpond.MillpondError, match="'positive'"):
        project.run()
    assert "'positive'" in api.refusal()
    assert "'positive'" in str(project.test(update=True))
    assert not (api.root / "snapshots/TotalTest.snapshot").exists()


def test_a_servers_exports_leave_the_quarantine_of_a_run_alone(api):
    payments(api, on_copy=QUARANTINE).script(SCRIPT.format("clean") + "EXPORT Total TO print.total;")
    project = millpond.load(api.root)
    project.run()
    api.start().stop()
    assert project.sql("select amount from bad").to_pylist() == [{"amount": -3}]
