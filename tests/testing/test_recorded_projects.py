"""DataSQRL's own test projects, unchanged, against the snapshots that it recorded."""

import csv
import shutil
from datetime import UTC
from zoneinfo import ZoneInfo

import pytest
from scratch_project import SHARED, shared

import millpond
from millpond.api.execution import resolving, values

ZONE = ZoneInfo("America/Los_Angeles")
INDEX = SHARED / "cases/sqrl/INDEX.tsv"
PROJECTS = list(csv.DictReader(INDEX.read_text().splitlines(), delimiter="\t")) if INDEX.exists() else []
_COLLATION = "Postgres sorted text by the rules of en_US, which put IoT after example; Millpond sorts by code point"
_STALE = "upstream does not run it: its queries use fields that the script lacks, and its last window was still open"
DIFFERENT = {
    "head-function-translation-duckdb": "it records where upstream's translation to DuckDB departs from Flink",
    "head-function-translation-postgres": "it records where upstream's translation to Postgres departs from Flink",
    **dict.fromkeys(("head-repository", "v07-repository"), _COLLATION),
    **dict.fromkeys(("head-sensors-full", "v07-sensors-full"), _STALE),
}


def cases():
    for project in PROJECTS:
        cause = DIFFERENT.get(project["name"])
        marks = [pytest.mark.xfail(strict=True, raises=AssertionError, reason=cause)] if cause else []
        yield pytest.param(project, id=project["name"], marks=marks)


@pytest.fixture
def shifted_instants(monkeypatch):
    """Served from Postgres, the UTC reading of an instant was taken for Los Angeles time."""

    def shift():
        monkeypatch.setitem(values._SCALARS, "TIMESTAMP_LTZ", shifted)

    def shifted(instant):
        return values.instant_text(instant.astimezone(UTC).replace(tzinfo=ZONE))

    resolving._readers.cache_clear()
    yield shift
    resolving._readers.cache_clear()


@pytest.mark.parametrize("recorded", list(cases()) or [pytest.param(None, id="absent")])
@pytest.mark.slow
def test_recorded_project(recorded, tmp_path, shifted_instants):
    copy = shutil.copytree(shared("cases/sqrl") / recorded["name"], tmp_path / "project")
    command = recorded["test_command"].split()
    folder = copy / (command[1] if command[0] == "cd" else "")
    if "instants are not shifted" not in recorded["notes"]:
        shifted_instants()
    zone = f'engines.flink.config."table.local-time-zone"="{ZONE.key}"'

    report = millpond.load(folder, config=command[-1], overrides=[zone]).test()

    assert not report.has_failed, "\n".join(str(found) for one in report.failures for found in one.diagnostics)
    assert len(report.outcomes) >= int(recorded["snapshots"])
