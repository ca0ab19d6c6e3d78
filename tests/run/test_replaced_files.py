"""A loaded file that is saved again gives nothing, and one that is corrected doubles no row."""

import bz2
import gzip

import pytest
from run_projects import APPEND, NEW, arrive, copy, csv, declare, delta, ids, states

TEXT = "id,v\n1,a\n2,ä\n"
FORMS = {
    "plain": ("a.csv", lambda text: text.encode()),
    "crlf": ("a.csv", lambda text: text.replace("\n", "\r\n").encode()),
    "bom": ("a.csv", lambda text: text.encode("utf-8-sig")),
    "utf-16": ("a.csv", lambda text: text.replace("\n", "\r\n").encode("utf-16")),
    "no last line end": ("a.csv", lambda text: text.encode()[:-1]),
    "gzip": ("a.csv.gz", lambda text: gzip.compress(text.encode())),
    "bzip2": ("a.csv.bz2", lambda text: bz2.compress(text.encode())),
}


def appending(lake, key="", sql=None, mode=APPEND):
    declare(lake, csv("src", 'settleTime = "0 seconds"'), delta("out", mode, key), copy("src", "out", NEW, sql))


def save(lake, form, text=TEXT):
    name, encode = FORMS[form]
    for other in lake.files("src").keys() - {name}:
        (lake.root / "src" / other).unlink()
    lake.write(f"src/{name}", encode(text))


@pytest.mark.parametrize(
    ("before", "after"),
    [*(("plain", form) for form in list(FORMS)[1:]), ("utf-16", "bom"), ("crlf", "plain"), ("gzip", "plain")],
)
def test_the_same_rows_in_another_form_are_not_loaded_again(lake, before, after):
    appending(lake)
    save(lake, before)
    lake.run()
    save(lake, after)
    assert states(lake.run()) == {"to-out": "skipped"}
    save(lake, after, "id,v\n3,a\n4,ä\n")
    lake.run()
    assert ids(lake, "out") == [1, 2, 3, 4]


@pytest.mark.parametrize("form", ["crlf", "utf-16", pytest.param("gzip", marks=pytest.mark.both_engines)])
def test_a_file_that_has_grown_and_changed_its_form_gives_its_new_rows(lake, form):
    appending(lake)
    text = TEXT + '3,"two\nlines"\n'
    save(lake, "plain", text)
    lake.run()
    save(lake, form, text + "1,a\n")
    lake.run()
    assert ids(lake, "out") == [1, 1, 2, 3]


def test_a_log_that_is_rotated_and_packed_gives_each_row_once(lake):
    appending(lake)
    arrive(lake, "src/app.csv", 1)
    lake.run()
    lake.write("src/app.csv.1.gz", gzip.compress(b"id,v\n1,a\n2,a\n"))
    arrive(lake, "src/app.csv", 3)
    lake.run()
    assert ids(lake, "out") == [1, 2, 3]


@pytest.mark.parametrize("way_out", ["merge", "rebuild", "accept", "no key"])
def test_a_correction_that_would_double_a_key_stops_and_the_hint_leads_on(lake, way_out):
    appending(lake, "id")
    save(lake, "plain", "id,v\n1,a\n2,a\n")
    lake.run()
    save(lake, "plain", "id,v\n1,a\n2,b\n3,a\n")
    assert "a.csv of 'src' has changed since it was loaded, and would double keys of 'out'" in lake.failure()
    appending(lake, "" if way_out == "no key" else "id", mode="saveMode = Merge" if way_out == "merge" else APPEND)
    flags = {"rebuild": ["--full-refresh", "--force"], "no key": []}.get(way_out, ["--accept-changes"])
    assert lake.cli("run", *flags).status == 0
    earlier = [] if way_out in ("merge", "rebuild") else [(1, "a"), (2, "a")]
    assert lake.delta() == sorted([*earlier, (1, "a"), (2, "b"), (3, "a")])


@pytest.mark.both_engines
def test_with_a_key_the_same_rows_in_another_order_give_nothing(lake):
    appending(lake, "id")
    arrive(lake, "src/a.csv", 1, 2)
    lake.run()
    arrive(lake, "src/a.csv", 2, 1)
    arrive(lake, "src/b.csv", 3)
    lake.run()
    assert (ids(lake, "out"), states(lake.run())) == ([1, 2, 3], {"to-out": "skipped"})


@pytest.mark.parametrize("stamp", ["now()", "current_date()", "date_format(now(), 'yyyyMMdd')"])
def test_stamped_snapshots_are_appended_whole_whatever_the_key(lake, stamp):
    appending(lake, "id", f"select *, {stamp} loaded from src")
    for day, rows in enumerate([(1, 2), (1, 3)]):
        arrive(lake, "src/store_1001.csv", *rows)
        lake.run(day)
    assert ids(lake, "out") == [1, 1, 2, 3]


def test_a_key_that_repeats_already_stops_no_delivery(lake):
    appending(lake, "id")
    for rows in [(1, 1, 2), (1, 3)]:
        arrive(lake, "src/events.csv", *rows)
        lake.run()
    assert ids(lake, "out") == [1, 1, 1, 2, 3]


@pytest.mark.parametrize("way_out", ["merge", "rebuild", "accept"])
def test_with_no_key_a_file_that_mostly_repeats_its_rows_stops_and_the_hint_leads_on(lake, way_out):
    appending(lake)
    arrive(lake, "src/a.csv", *range(12))
    lake.run()
    arrive(lake, "src/a.csv", 20, *range(1, 12))
    assert "a.csv of 'src' has changed since it was loaded, and would double 11 rows of 'out'" in lake.failure()
    if way_out == "merge":
        appending(lake, "id", mode="saveMode = Merge")
    flags = ["--full-refresh", "--force"] if way_out == "rebuild" else ["--accept-changes"]
    assert lake.cli("run", *flags).status == 0
    earlier = {"merge": [0], "rebuild": [], "accept": range(12)}[way_out]
    assert ids(lake, "out") == sorted([*earlier, 20, *range(1, 12)])


@pytest.mark.parametrize(
    ("sql", "deliveries"),
    [
        (None, [range(3), [9, 1, 2]]),
        (None, [range(30), range(18, 48)]),
        (None, [[0, 1, 2, *range(12)], [20, *range(12)], [21, *range(12)]]),
        ("select *, now() loaded from src", [range(12), [20, *range(1, 12)]]),
        ("select *, date_format(now(), 'yyyyMMdd') loaded from src", [range(12), [20, *range(1, 12)]]),
    ],
    ids=["few rows", "mostly new", "repeats already", "stamp", "label"],
)
def test_with_no_key_other_replaced_files_are_appended_whole(lake, sql, deliveries):
    appending(lake, sql=sql)
    for day, rows in enumerate(deliveries):
        arrive(lake, "src/a.csv", *rows)
        lake.run(day)
    assert ids(lake, "out") == sorted(id_ for rows in deliveries for id_ in rows)


@pytest.mark.parametrize(("key", "sql"), [("id", None), ("", None), ("", "select *, uuid() token from src")])
def test_a_repeated_line_or_a_random_column_does_not_hide_a_correction(lake, key, sql):
    appending(lake, key, sql)
    arrive(lake, "src/a.csv", 5, *range(20))
    lake.run()
    arrive(lake, "src/a.csv", 30, 6, *range(1, 20))
    assert "a.csv of 'src' has changed since it was loaded, and would double" in lake.failure()


@pytest.mark.parametrize("key", ["id", ""])
@pytest.mark.parametrize("stamp", ["1", "now()", "date_format(now(), 'yyyyMMdd')"])
def test_a_file_with_a_date_in_its_name_is_corrected_however_small_or_stamped(lake, key, stamp):
    appending(lake, key, f"select *, {stamp} loaded from src")
    arrive(lake, "src/orders-2024-05-01.csv", 1, 2, 3)
    lake.run(0)
    arrive(lake, "src/orders-2024-05-01.csv", 9, 2, 3)
    assert "orders-2024-05-01.csv of 'src' has changed since it was loaded, and would double" in lake.failure(1)
    assert lake.cli("run", "--full-refresh", "--force").status == 0
    assert ids(lake, "out") == [2, 3, 9]
