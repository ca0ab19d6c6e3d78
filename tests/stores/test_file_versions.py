"""The version of a folder, its changes, and the marks that it keeps."""

import json
import os
import shutil
from contextlib import ExitStack

import pyarrow as pa
import pytest
from opened_lakes import opened_lake

from millpond.diagnostics import WriteConflictError
from millpond.stores.change import Change, LooseFile, Partitions
from millpond.stores.tracking.marks import Mark
from millpond.stores.tracking.versions import WHOLE, key_of

DAY_1, DAY_2, DAY_3 = (key_of({"day": str(number)}) for number in (1, 2, 3))
MARK = Mark("load", "run", provenance={"inputs": 1})


@pytest.fixture
def folder(lake):
    """Opens the data object `data`, which has these settings."""
    with ExitStack() as stack:

        def open_(settings="", path="data"):
            lake.configure(f'dataObjects.data {{ type = CsvFileDataObject, path = "{path}"\n{settings} }}')
            return stack.enter_context(opened_lake(lake)).open("data")

        yield open_


def deliver(lake, name, content, second):
    os.utime(lake.write(f"data/{name}", content), (second, second))


def remembered(contents, exact=False):
    return contents.tokens(contents.version(), exact=exact)


def differing(contents, since):
    changes = contents.changes(since)
    return [*changes.added, *changes.changed, *changes.removed]


def stage(contents, replaces="nothing", **columns):
    rows = pa.table({name: pa.array(values, pa.int32()) for name, values in columns.items()})
    return contents.stage(Change(contents.lake.engine.from_arrow(rows), replaces))


def test_changes_name_the_partitions(lake, folder):
    assert folder("partitions = [day]").version() == {}
    deliver(lake, "day=1/a.csv", "id\n1\n", 1)
    deliver(lake, "day=2/a.csv", "id\n2\n", 1)
    since = remembered(folder("partitions = [day]"))
    deliver(lake, "day=1/a.csv", "id\n9\n", 2)
    shutil.rmtree(lake.root / "data/day=2")
    deliver(lake, "day=3/a.csv", "id\n3\n", 2)
    assert folder("partitions = [day]").changes(since)[:4] == ([DAY_3], [DAY_1], [DAY_2], False)


def test_a_touched_file_is_unchanged_and_a_renamed_one_is_not(lake, folder):
    deliver(lake, "a.csv", "id\n1\n", 1)
    since = remembered(folder())
    deliver(lake, "a.csv", "id\n1\n", 2)
    assert differing(folder(), since) == []
    (lake.root / "data/a.csv").rename(lake.root / "data/b.csv")
    assert differing(folder(), since) == [WHOLE]
    assert differing(folder(), {WHOLE: "stale"}) == [WHOLE]


def test_large_files_are_read_only_for_an_exact_token(lake, folder, monkeypatch):
    monkeypatch.setattr("millpond.stores.files.tokens._CHEAP_TO_READ", 99)
    deliver(lake, "a.csv", bytes(100), 1)
    quick = remembered(folder())
    exact = remembered(folder(), exact=True)
    os.utime(lake.root / "data/a.csv", (2, 2))
    assert differing(folder(), quick) == [WHOLE]
    assert differing(folder(), exact) == []


def test_a_correction_during_a_run_does_not_pass_for_what_was_read(lake, folder):
    deliver(lake, "a.csv", "id\n1\n", 1)
    contents = folder()
    version = contents.version()
    deliver(lake, "a.csv", "id\n9\n", 2)
    assert differing(folder(), contents.tokens(version, exact=True)) == [WHOLE]


@pytest.mark.parametrize(("name", "second"), [("a.csv", 9), ("z.csv", 1)], ids=["newer", "later name"])
def test_added_files_are_growth_unless_an_earlier_one_changed(lake, folder, name, second):
    deliver(lake, "m.csv", "id\n1\n", 5)
    since = remembered(folder())
    deliver(lake, name, "id\n2\n", second)
    assert folder().changes(since)[:4] == ([], [WHOLE], [], True)
    deliver(lake, "m.csv", "id\n9\n", 6)
    assert folder().changes(since)[:4] == ([], [WHOLE], [], False)


def test_a_copy_of_written_files_is_unchanged_since_the_preview(lake, folder):
    staged = stage(folder("partitions = [day]"), id=[1, 2], day=[1, 2])
    assert sorted(map(key_of, staged.partitions())) == [DAY_1, DAY_2]
    previewed = remembered(staged.after())
    staged.publish(MARK)
    shutil.copytree(lake.root / "data", lake.root / "copy", copy_function=shutil.copyfile)
    assert differing(folder("partitions = [day]", "copy"), previewed) == []
    stage(folder("partitions = [day]"), Partitions(also=[{"day": "1"}]), id=[3], day=[3]).publish(MARK)
    assert folder("partitions = [day]").changes(previewed)[:3] == ([DAY_3], [], [DAY_1])


def test_a_write_of_no_rows_is_a_version_and_an_append_of_none_is_not(lake, folder):
    stage(folder(), "everything", id=[]).publish(MARK)
    assert list(folder().version()) == [WHOLE]
    stage(folder(), id=[1]).publish(MARK)
    version = folder().version()
    stage(folder(), id=[]).publish(MARK._replace(run="later"))
    assert folder().version() == version
    assert folder().marks() == {"load": MARK}


@pytest.mark.parametrize("path", ["data", "data.csv"])
def test_a_mark_is_published_alone_and_goes_with_its_data(lake, folder, path):
    stage(folder(path=path), "everything", id=[1]).publish(MARK)
    first, second = folder(path=path), folder(path=path)
    since = remembered(first)
    assert first.marks() == second.marks() == {"load": MARK}
    first.publish_mark(later := MARK._replace(provenance={"inputs": 2}))
    with pytest.raises(WriteConflictError):
        second.publish_mark(MARK._replace(cursor=1))
    assert folder(path=path).marks() == {"load": later}
    assert differing(folder(path=path), since) == []
    (lake.root / path).rename(lake.root / "away")
    assert folder(path=path).marks() == {}


def test_files_that_an_action_consumed_are_not_missing(lake, folder):
    stage(folder(), id=[1]).publish(MARK)
    folder().remove(lake.files("data"))
    assert not folder().is_empty()
    stage(folder(), id=[2]).publish(MARK)
    for name in lake.files("data"):
        (lake.root / "data" / name).unlink()
    assert folder().is_empty()
    assert (folder().marks(), folder().version()) == ({"load": MARK}, {})


def test_a_manifest_of_format_1_opens(lake, folder):
    stored = {"version": 1, "schema": None, "marks": {"load": ["run", 7]}, "named": {}, "expects_files": False}
    lake.write("data/.millpond.json", json.dumps(stored))
    assert folder().marks() == {"load": Mark("load", "run", 7)}
    assert not folder().is_empty()


@pytest.mark.parametrize(
    ("name", "content", "replaces", "expected"),
    [
        ("a.csv", "id\n1\n", "nothing", True),
        ("a.csv", "id\n9\n", "nothing", False),
        ("a.csv", "id\n1\n", "everything", False),
        ("c.csv", "id\n1\n", "nothing", False),
    ],
)
def test_a_transfer_is_unchanged_if_it_leaves_the_same_files(lake, folder, name, content, replaces, expected):
    deliver(lake, "a.csv", "id\n1\n", 1)
    deliver(lake, "b.csv", "id\n2\n", 1)
    files = [LooseFile(lake.write("download", content), name)]
    assert folder("replaceOtherFiles = true").stage_files(files, replaces, overwrite=True).is_unchanged() == expected


@pytest.mark.parametrize(
    ("path", "settings", "address"),
    [
        ("./data/", "", "data"),
        ("../beside", "", "../beside"),
        ("link/x", "", "link/x"),
        ("data", 'csvOptions.pathGlobFilter = "a*.csv"', "data/a*.csv"),
        ("sftp://me:secret@127.0.0.1/x/", "", "sftp://127.0.0.1/x"),
    ],
)
def test_an_address_does_not_depend_on_where_the_project_lies(lake, folder, path, settings, address):
    (lake.root / "link").symlink_to(lake.root.parent / "elsewhere")
    contents = folder(settings, path)
    assert contents.store.address(contents.lake) == address
