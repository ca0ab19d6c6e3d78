import json
from datetime import datetime
from urllib.parse import urlsplit
from uuid import UUID

import pytest

PATH = "/api/v1/lineage"


@pytest.fixture
def shop(lake, web, monkeypatch):
    monkeypatch.setenv("LINEAGE_KEY", "open-sesame")
    web.answers[PATH] = (201, {}, "")
    lake.deliver({"id": [1, 2, 3], "net": [5, 6, 7], "tax": [1, 1, 1]})
    lake.one_action(sql="select id, net + tax as Gross, 1 as one from src where net > 5")
    lake.configure(f'global.openLineage {{ url = "{web.url}", apiKey = "###ENV#LINEAGE_KEY###" }}', "lineage.conf")
    return lake


def events(web):
    return [json.loads(request.body) for request in web.requests]


def break_a_constraint(lake):
    lake.configure('dataObjects.out.constraints = [{ name = low, expression = "id < 3" }]', "more.conf")
    lake.configure("global.environment.enableCheckConfigDuplicates = false", "merge.conf")
    lake.deliver({"id": [987654], "net": [6], "tax": [1]})
    assert "987654" in lake.failure()


def test_a_run_sends_its_datasets_and_column_lineage(shop, web):
    shop.run(preview=True)
    shop.run()
    start, end = events(web)
    assert (start["eventType"], end["eventType"], end["run"]) == ("START", "COMPLETE", start["run"])
    assert end["job"] == {"namespace": "millpond", "name": "load"}
    assert web.requests[0].headers["Authorization"] == "Bearer open-sesame"
    [source], [output] = end["inputs"], end["outputs"]
    assert (source["namespace"], source["name"]) == ("file", str(shop.root / "src"))
    assert output["outputFacets"]["outputStatistics"]["rowCount"] == 2
    lineage = output["facets"]["columnLineage"]
    assert {name: [one["field"] for one in found["inputFields"]] for name, found in lineage["fields"].items()} == {
        "id": ["id"],
        "Gross": ["net", "tax"],
    }
    assert [(one["name"], one["field"]) for one in lineage["dataset"]] == [(source["name"], "net")]


def test_a_failure_is_sent_without_values(shop, web):
    break_a_constraint(shop)
    end = events(web)[-1]
    message = end["run"]["facets"]["errorMessage"]["message"]
    assert (end["eventType"], "breaks the constraint" in message, "987654" in message) == ("FAIL", True, False)


def test_events_have_what_the_specification_requires(shop, web):
    shop.run()
    shop.run()
    break_a_constraint(shop)
    assert [one["eventType"] for one in events(web)[1::2]] == ["COMPLETE", "COMPLETE", "FAIL"]
    for event in events(web):
        assert datetime.fromisoformat(event["eventTime"]).tzinfo and UUID(event["run"]["runId"])
        named = [event["job"], *event.get("inputs", ()), *event.get("outputs", ())]
        assert all(one["namespace"] and one["name"] for one in named)
        groups = [one[key] for one in (event["run"], *named) for key in one if key.lower().endswith("facets")]
        facets = [facet for group in groups for facet in group.values()]
        addresses = [event["producer"], event["schemaURL"]]
        addresses += [facet[key] for facet in facets for key in ("_producer", "_schemaURL")]
        assert all(urlsplit(address).scheme for address in addresses)


def test_a_refusing_server_causes_one_warning_and_the_run_succeeds(shop, web):
    web.answers[PATH] = (503, {}, "")
    result = shop.cli("run")
    assert (result.status, result.err.count("could not send all OpenLineage events"), len(web.requests)) == (0, 1, 1)
    assert shop.sql("select id from out") == [(2,), (3,)]
