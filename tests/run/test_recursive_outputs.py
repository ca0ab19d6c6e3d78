"""An action with two outputs, of which one is computed from the other, fails between them."""

import pytest
from run_projects import APPEND, NEW, arrive, csv, custom, declare, delta, ids

from millpond.stores.tables.delta.format.log import Log

QUERIES = {"news": "select * from src anti join known using (id)", "known": "select * from src"}


def half_published(lake, monkeypatch):
    known = delta("known", 'saveMode = Merge, schemaMin = "id int, v string"')
    action = custom("split", "src", QUERIES, f"{NEW}, recursiveInputIds = [known], mainOutputId = news")
    declare(lake, csv("src"), known, delta("news", APPEND), action)
    arrive(lake, "src/1.csv", 1)
    lake.run()
    arrive(lake, "src/2.csv", 1, 2)
    commits = [Log.commit]

    def commit_once(*arguments, **options):
        if not commits:
            raise OSError("disk full")
        return commits.pop()(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Log, "commit", commit_once)
        assert "disk full" in lake.failure()


@pytest.mark.slow
def test_the_output_that_is_read_catches_up_last(lake, monkeypatch):
    half_published(lake, monkeypatch)
    lake.run()
    arrive(lake, "src/3.csv", 2, 3)
    lake.run()
    assert ids(lake, "news") == ids(lake, "known") == [1, 2, 3]


@pytest.mark.slow
def test_new_rows_are_not_computed_from_an_output_that_is_behind(lake, monkeypatch):
    half_published(lake, monkeypatch)
    arrive(lake, "src/3.csv", 3)
    assert "'news' is computed from 'known', and an earlier run published only one" in lake.failure()
    assert ids(lake, "news") == [1, 2]
    lake.run(accept_changes=True)
    assert ids(lake, "news") == ids(lake, "known") == [1, 2, 3]
