import gzip
import shutil
import zipfile
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from millpond import MillpondError

INCREMENTAL = "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode"


def copy(lake, rows, target, type_="Csv"):
    lake.one_action(target=f"type = {type_}FileDataObject, {target}")
    lake.deliver(rows)
    lake.run()
    return lake.sql("select * from out")


def test_a_single_column_keeps_its_nulls_in_a_sorted_named_file(lake):
    target = 'sparkRepartition { numberOfTasksPerPartition = 1, sortCols = ["v desc"], filename = all.csv }'
    lake.one_action(target=f"type = CsvFileDataObject, {target}")
    lake.configure(
        """
        dataObjects.again { type = ParquetFileDataObject, path = again }
        actions.again { type = CopyAction, inputId = out, outputId = again }
        """,
        "more.conf",
    )
    lake.deliver({"v": ["a;b", None, "", "c;d", None]})
    lake.run()
    assert lake.files("out") == {"all.csv": b'v\nc;d\na;b\n""\n\n\n'}
    assert lake.sql("select * from again") == [(None,), (None,), ("",), ("a;b",), ("c;d",)]


@pytest.mark.parametrize(
    "options",
    [
        r'escape = "\\", delimiter = ";"',
        'nullValue = NA, lineSep = "\\r\\n", header = false',
        "encoding = windows-1252, quoteAll = true, compression = bzip2",
        'comment = "#", compression = gzip, delimiter = "\\t"',
        "encoding = UTF-16, compression = zstd",
    ],
)
@pytest.mark.parametrize("width", [1, 2])
def test_csv_options_read_back(lake, options, width):
    values = [None, "", " ", "#x", "NA", 'a "b" \\', "two\r\nlines", "ü;,\t"]
    found = copy(lake, dict.fromkeys("ab"[:width], values), f"csvOptions {{ {options} }}")
    assert found == [(value,) * width for value in values]


def test_a_character_that_the_encoding_lacks(lake):
    lake.one_action(target="type = CsvFileDataObject, csvOptions.encoding = ISO-8859-1")
    lake.deliver({"v": ["5 €"]})
    assert "ISO-8859-1 has no '€'" in lake.failure()


@pytest.mark.parametrize("type_", ["Csv", "Json", "Xml", "Excel"])
def test_times_read_back_in_another_zone(lake, type_):
    lake.configure('global.sparkOptions."spark.sql.session.timeZone" = Europe/Zurich', "zone.conf")
    times = [datetime(1800, 1, 1, tzinfo=UTC), *(datetime(2024, 10, 27, hour, 30, tzinfo=UTC) for hour in (0, 1, 9))]
    skipped = datetime(2024, 3, 31, 2, 30)
    copy(lake, {"t": times, "local": [skipped] * 4}, "", type_)
    assert lake.sql("select unix_seconds(t), local from out") == [(time.timestamp(), skipped) for time in times]


@pytest.mark.parametrize("type_", ["Csv", "Json", "Xml"])
def test_patterns_are_written_and_read_back(lake, type_):
    lake.configure('global.sparkOptions."spark.sql.session.timeZone" = Europe/Zurich', "zone.conf")
    row = {"d": date(2024, 2, 1), "t": datetime(2024, 2, 1, 10, tzinfo=UTC), "n": datetime(2024, 3, 31, 2, 30)}
    options = f'{type_.lower()}Options {{ dateFormat = "MM/dd/yyyy", timestampFormat = "dd.MM.yyyy HH:mm" }}'
    assert copy(lake, [row], options, type_) == [tuple(row.values())]
    [content] = lake.files("out").values()
    assert all(text in content for text in (b"02/01/2024", b"01.02.2024 11:00", b"2024-03-31 02:30:00"))


def test_a_path_that_names_one_file(lake):
    lake.write("reports/other.csv", "x\n1\n")
    for id_ in (1, 2):
        assert copy(lake, {"id": [id_, None]}, 'path = "reports/ids.csv.gz"') == [(None,), (id_,)]
    files = lake.files("reports")
    assert files.keys() == {"other.csv", "ids.csv.gz"} and gzip.decompress(files["ids.csv.gz"]) == b"id\n2\n\n"
    lake.write("reports/ids.csv.gz", "other\nby hand\n")
    assert lake.sql("select other from out") == [("by hand",)]


def test_several_named_files_in_each_partition(lake):
    plan = "sparkRepartition { numberOfTasksPerPartition = 2, keyCols = [key], filename = out.csv.zip }"
    rows = {"key": [n % 10 for n in range(40)], "day": ["a", "b"] * 20}
    assert len(copy(lake, rows, f"partitions = [day], filenameColumn = file, {plan}")) == 40
    assert lake.files("out").keys() == {f"day={day}/out.{n}.csv.zip" for day in "ab" for n in (1, 2)}
    assert zipfile.ZipFile(lake.root / "out/day=a/out.1.csv.zip").namelist() == ["out.1.csv"]
    assert lake.sql("select distinct count(distinct file) from out group by key") == [(1,)]
    assert lake.sql("select min(file) from out") == [(f"file://{lake.root}/out/day=a/out.1.csv.zip",)]


def test_an_append_never_replaces_a_named_file(lake):
    target = "saveMode = Append, sparkRepartition { numberOfTasksPerPartition = 1, filename = all.csv }"
    copy(lake, {"id": [1]}, target)
    assert "out/all.csv exists, and appending would replace it" in lake.failure()


def test_files_are_not_written_out_of_sight(lake):
    lake.one_action(target='type = CsvFileDataObject, csvOptions.pathGlobFilter = "*.txt"')
    lake.deliver({"id": [1]})
    assert "pathGlobFilter would hide files" in lake.failure()


def test_partition_values_stay_text(lake):
    assert copy(lake, {"id": [1], "code": ["007"]}, "partitions = [code]") == [(1, "007")]
    (lake.root / "out/.millpond.json").unlink()
    assert lake.sql("select code from out") == [("007",)]


def test_no_rows_are_not_the_same_as_no_files(lake):
    assert (
        copy(lake, pa.table({"id": pa.array([], "int64"), "day": pa.array([], "string")}), "partitions = [day]") == []
    )
    copy(lake, {"id": [1], "day": ["a"]}, "partitions = [day]")
    shutil.rmtree(lake.root / "out/day=a")
    assert "holds no files" in lake.cli("sql", "select * from out").err


def test_a_cursor_does_not_outlive_its_data(lake):
    def empty_out():
        for name in lake.files("out"):
            (lake.root / "out" / name).unlink()

    lake.one_action(
        INCREMENTAL, source="type = CsvFileDataObject", target="type = CsvFileDataObject, saveMode = Append"
    )
    lake.write("src/1.csv", "id\n1\n")
    lake.run()
    empty_out()
    lake.write("src/2.csv", "id\n2\n")
    assert "'out' has been emptied" in lake.failure()
    (lake.root / "out/.millpond.json").unlink()
    lake.run()
    assert lake.sql("select * from out") == [("1",), ("2",)]
    empty_out()
    lake.configure((lake.root / "lake.conf").read_text() + "dataObjects.out.filesAreCollected = true")
    lake.write("src/3.csv", "id\n3\n")
    lake.run()
    assert lake.sql("select * from out") == [("3",)]


def test_a_cursor_outlives_files_that_an_action_consumed(lake):
    lake.one_action(
        INCREMENTAL, source="type = CsvFileDataObject", target="type = CsvFileDataObject, saveMode = Append"
    )
    lake.configure(
        """
        dataObjects.all { type = ParquetFileDataObject, path = all, saveMode = Append }
        actions.take { type = CopyAction, inputId = out, outputId = all
          executionMode { type = FileIncrementalMoveMode, archivePath = done } }
        """,
        "more.conf",
    )
    for id_ in "12":
        lake.write(f"src/{id_}.csv", f"id\n{id_}\n")
        lake.run()
    assert lake.sql("select * from all") == [("1",), ("2",)]


def test_a_transfer_keeps_the_old_files_unless_all_new_ones_arrive(lake):
    source = "type = RawFileDataObject, partitions = [day]"
    lake.one_action("type = FileTransferAction", source=source, target="type = CsvFileDataObject")
    lake.write("src/day=1/A.CSV", "id\n1\n")
    lake.run()
    lake.write("src/day=2/A.CSV", "id\n2\n")
    assert "two files would both become out/A.CSV" in lake.failure()
    shutil.rmtree(lake.root / "src")
    (lake.root / "src").mkdir()
    lake.run()
    assert lake.files("out") == {"A.CSV": b"id\n1\n"}


def test_many_small_files(lake):
    for number in range(2000):
        lake.write(f"src/day={number % 50}/{number}.csv", f"id,v\n{number},x\n")
    lake.one_action(source='type = CsvFileDataObject, partitions = [day], schema = "id int, v string, day int"')
    lake.run()
    assert lake.sql("select count(*), sum(id), count_if(id % 50 = day) from out") == [(2000, 1999000, 2000)]


@pytest.mark.parametrize("type_", ["ParquetFile", "DeltaLakeTable"])
def test_the_hour_that_comes_twice_is_two_partitions(lake, type_):
    table = "table.name = out, " * (type_ == "DeltaLakeTable")
    lake.one_action(target=f"type = {type_}DataObject, {table}partitions = [at]")
    lake.configure('global.sparkOptions { "spark.sql.session.timeZone" = Europe/Zurich }', "zone.conf")
    rows = [(hour, datetime(2023, 10, 29, hour, 30, tzinfo=UTC)) for hour in (0, 1)]
    for id_, at in rows:
        lake.deliver([{"id": id_, "at": at}])
        lake.run()
    assert lake.sql("select id, at from out") == rows


def test_a_manifest_that_is_not_utf_8_is_named_and_no_file_is_lost(lake):
    copy(lake, {"v": ["a"]}, "saveMode = Append")
    manifest = lake.root / "out/.millpond.json"
    whole = manifest.read_bytes()
    manifest.write_bytes(whole.replace(b'"v', b'"\xff', 1))
    with pytest.raises(MillpondError, match=r"out/\.millpond\.json is damaged: byte 3 is not UTF-8"):
        lake.sql("select * from out")
    manifest.write_bytes(whole)
    assert lake.sql("select * from out") == [("a",)]
