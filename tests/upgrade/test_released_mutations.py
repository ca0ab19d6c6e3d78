"""A server goes on with the mutations that release 0.1.0 has stored."""

import json

import httpx
import pytest
from upgrade.archive import MUTATIONS, unpack

import millpond

SELL = 'mutation { Sale(event: {amount: %d, sold: "2024-01-01T%s:00Z"}) { id seen amount } }'


@pytest.mark.slow
def test_a_mutation_log_is_continued(tmp_path):
    root = unpack("sales", tmp_path, MUTATIONS)
    sales = [json.loads(line)["data"]["Sale"] for line in (root / "replies.txt").read_text().splitlines()]
    hourly = [{"hour": 9, "amount": 5}, {"hour": 10, "amount": 18}]

    def ask(query):
        return httpx.post(server.url, json={"query": query}, trust_env=False, timeout=60).json()["data"]

    with millpond.load(root).serve(port=0) as server:
        assert ask("{ Hourly { hour amount } }") == {"Hourly": hourly[:1]}
        sales += [ask(SELL % sale)["Sale"] for sale in [(8, "09:30"), (16, "10:30"), (32, "11:00")]]
    with millpond.load(root).serve(port=0) as server:
        assert ask("{ Sale { id seen amount } Hourly { hour amount } }") == {"Sale": sales, "Hourly": hourly}
    project = millpond.load(root)
    project.run()
    assert project.sql("SELECT * FROM Hourly ORDER BY 1").to_pylist() == hourly
