"""SDLB's own tutorial and examples, unchanged but for their web addresses."""

import json
import shutil

import pytest
from airports_file import airports
from scratch_project import shared

PARTS = ["part-1", "part-2a", "part-2b", "part-2", "part-3", "training-solution"]
SINGLE_FILES = [f"getting-started/older-single-file/part-{number}.conf" for number in (1, 2, 3)]
PROJECTS = [*(f"getting-started/{part}" for part in PARTS), *SINGLE_FILES, "sdl-examples/v1", "sdl-examples/v2.5"]

PYTHON = '''
import json
import urllib.request

import pyarrow as pa


def ComputeDistanceTransformer(table, context):
    return context.sql(
        """
        select *, distance < 500 as could_be_done_by_rail from (
          select *, 12742 * asin(sqrt(
            pow(sin(radians(double(arr_latitude_deg) - dep_latitude_deg) / 2), 2)
            + cos(radians(dep_latitude_deg)) * cos(radians(arr_latitude_deg))
            * pow(sin(radians(double(arr_longitude_deg) - dep_longitude_deg) / 2), 2))) as distance
          from flights)""",
        flights=table,
    )


class CustomWebserviceDataObject:
    def read(self, context):
        with urllib.request.urlopen(context.options["baseUrl"]) as answer:
            return pa.Table.from_pylist(json.load(answer))
'''


def copy(lake, project):
    source = shared(f"cases/sdlb/{project}")
    shutil.copytree(source, lake.root, dirs_exist_ok=True) if source.is_dir() else shutil.copy(source, lake.root)


@pytest.mark.parametrize("project", PROJECTS)
def test_it_loads(lake, project, monkeypatch):
    monkeypatch.setenv("DATALAKEPREFIX", "data")
    copy(lake, project)
    result = lake.cli("run", "--test", "config")
    assert result.status == 0, result.err


@pytest.mark.parametrize("part", ["part-1", "part-2", "part-3"])
def test_the_tutorial_runs_to_its_last_table(lake, web, part):
    copy(lake, f"getting-started/{part}")
    lake.write("sample.py", PYTHON)
    departures = shared("cases/sdlb/getting-started/departures.json").read_text()
    web.answers = {"/airports": airports(), "/departures": departures}
    urls = [f"dataObjects.ext-airports.url={web.url}/airports"]
    urls += [f"dataObjects.ext-departures.{'baseUrl' if part == 'part-3' else 'url'}={web.url}/departures"]
    lake.project(overrides=urls).run()
    flights = sorted(json.loads(departures), key=lambda flight: flight["lastSeen"])
    if part != "part-1":  # Later parts keep each aircraft's last flight of the day.
        flights = {(flight["icao24"], flight["firstSeen"] // 86400): flight for flight in flights}.values()
    found = lake.sql("select estarrivalairport, round(distance) from btl_distances")
    assert [airport for airport, _ in found] == sorted(
        filter(None, (flight["estArrivalAirport"] for flight in flights))
    )
    assert ("LSZB", 0) in found
