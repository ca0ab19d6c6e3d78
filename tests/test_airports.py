"""The main job on the real OurAirports file."""

import csv
import io

import pytest
from airports_file import airports
from scratch_project import END, REPOSITORY, day, shared


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


@pytest.mark.parametrize("example", ["ours", "upstream's"])
@pytest.mark.slow
def test_three_days(lake, web, example):
    if example == "ours":
        lake.configure((REPOSITORY / "examples/airports/airports.conf").read_text())
        lake.configure("source = ext-airports", "web.conf")
    else:
        lake.configure(shared("reference/brief/pipelines.txt").read_text().rpartition("\nExample\n")[2])
    first = list(csv.DictReader(io.StringIO(airports().decode(), newline="")))
    second = [{**row, "name": row["name"] + " (new)"} if n % 100 == 0 else row for n, row in enumerate(first[:-50])]
    third = [{**row, "keywords": "not selected"} for row in second] + first[-20:]
    for number, (rows, counts) in enumerate(((first, (73623, 0)), (second, (736, 786)), (third, (20, 0)))):
        web.answers = {"/a": (302, {"Location": "/b"}, ""), "/b": as_csv(rows) if number else airports()}
        result = lake.cli("run", "-o", f"dataObjects.ext-airports.url={web.url}/a", "--reference-time", day(number))
        assert f"read={len(rows)} inserted={counts[0]} closed={counts[1]}" in result.out, result.err
        [table] = (log.parent for log in lake.root.rglob("int-airports/_delta_log"))
        current = [row[:4] for row in lake.delta(table) if row[-1] == END]
        assert current == sorted((r["ident"], r["name"], r["latitude_deg"], r["longitude_deg"]) for r in rows)
    assert len(lake.delta(table, predicate=f"ident = '{first[0]['ident']}'")) == 2
    assert len(lake.delta(table, predicate="dl_ts_delimited < '2024-01-02T00:00:00Z'")) == 786
