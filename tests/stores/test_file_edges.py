"""Values and files at the edge of what a format holds arrive unchanged, or a hint leads the way."""

import io
from datetime import UTC, date, datetime

import file_servers
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from one_source import read, refusal


def parquet(columns, metadata=None):
    pq.write_table(pa.table(columns, metadata=metadata), buffer := io.BytesIO())
    return buffer.getvalue()


APPENDED = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append"


@pytest.mark.parametrize(("choice", "rows"), [("true", [("1",), ("2",)]), ("false", [("1",)]), ("_", [("1",)])])
def test_files_in_subfolders_fail_the_run_until_it_is_clear_what_they_are(lake, choice, rows):
    action = "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode"
    lake.one_action(action, source="type = CsvFileDataObject", target=APPENDED)
    lake.write("src/a.csv", "id\n1\n")
    lake.run()
    lake.write("src/2024/05/b.csv", "id\n2\n")
    assert "such as src/2024/05/b.csv" in lake.cli("check").err
    assert "recursiveFileLookup = true" in lake.failure()
    if choice == "_":
        (lake.root / "src/2024").rename(lake.root / "src/_2024")
    else:
        source = f"type = CsvFileDataObject, csvOptions.recursiveFileLookup = {choice}"
        lake.one_action(action, source=source, target=APPENDED)
    lake.run()
    assert lake.delta() == rows


@pytest.mark.server
def test_files_in_subfolders_fail_a_remote_read(lake):
    file = lake.write("remote/day=1/late/a.csv", "id\n1\n")
    url = f"webhdfs://{file_servers.webhdfs_address()}{file.parents[2]}"
    lake.configure(f'dataObjects.src {{ type = CsvFileDataObject, path = "{url}", partitions = [day] }}')
    assert "day=1/late/a.csv, which it would not read" in lake.cli("sql", "select * from src").err


def test_what_is_set_aside_is_no_forgotten_subfolder(lake):
    lake.one_action(source="type = CsvFileDataObject")
    lake.configure('dataObjects.other { type = CsvFileDataObject, path = "src/x/other" }', "other.conf")
    for name in ("a.csv", "Archive/b.csv", "x/other/c.csv", "notes/d.pdf"):
        lake.write(f"src/{name}", "id\n1\n")
    lake.run()
    assert lake.delta() == [("1",)]


@pytest.mark.parametrize("options", ["", ", csvOptions.recursiveFileLookup = true"])
def test_archived_files_are_not_loaded_again(lake, options):
    mode = "type = CopyAction, executionMode { type = FileIncrementalMoveMode, archivePath = kept }"
    lake.one_action(mode, source=f"type = CsvFileDataObject{options}", target=APPENDED)
    lake.write("src/a.csv", "id\n1\n")
    lake.run()
    lake.run()
    assert (lake.delta(), list(lake.files("src"))) == ([("1",)], ["kept/a.csv"])


@pytest.mark.parametrize("type_", ["Csv", "Json", "Xml", "Excel", "Avro"])
def test_the_last_second_of_9999_west_of_greenwich(lake, type_):
    lake.configure('global.sparkOptions."spark.sql.session.timeZone" = "America/Chicago"', "zone.conf")
    lake.write("src/a.csv", "b\n9999-12-31 23:59:59\n")
    objects = {"source": 'type = CsvFileDataObject, schema = "b timestamp"', "target": f"type = {type_}FileDataObject"}
    lake.one_action(**objects)
    if type_ in ("Excel", "Avro"):
        assert "cast it to timestamp_ntz" in lake.failure()
        lake.one_action(**objects, sql="select cast(b as timestamp_ntz) b from src")
    lake.run()
    assert lake.sql("select string(b) from out") == [("9999-12-31 23:59:59",)]
    assert "cast it to string" in lake.cli("sql", "select * from src", "--format=json").err


def test_nanoseconds_in_parquet(lake):
    content = parquet({"ns": pa.array([1700000000123456789], pa.timestamp("ns"))})
    assert "truncateToMicroseconds = true" in refusal(lake, content, type_="Parquet")
    found = read(lake, content, "parquetOptions.truncateToMicroseconds = true", "Parquet")
    assert found == [(datetime(2023, 11, 14, 22, 13, 20, 123456),)]


def test_the_old_calendar_of_spark(lake):
    stored = [date(1, 1, 1), date(1000, 1, 6), date(1500, 3, 11), date(1500, 6, 11), date(1582, 10, 15)]
    meant = [date(1, 1, 3), date(1000, 1, 1), date(1500, 3, 1), date(1500, 6, 1), date(1582, 10, 15)]
    legacy = {
        "org.apache.spark.version": "3.5.0",
        "org.apache.spark.legacyDateTime": "",
        "org.apache.spark.timeZone": "UTC",
    }

    def columns(days):
        times = [datetime(day.year, day.month, day.day, 12, tzinfo=UTC) for day in days]
        return {"d": days, "t": times, "nested": [[day] for day in days]}

    lake.write("src/b.parquet", parquet(columns(stored[3:4]), {"org.apache.spark.version": "3.5.0"}))
    expected = sorted(zip(*columns([*meant, stored[3]]).values(), strict=True))
    assert read(lake, parquet(columns(stored), legacy), type_="Parquet") == expected


def test_a_number_that_excel_shows_with_zeros(lake):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        book.add_worksheet("other").write(1, 1, 5)
        sheet = book.add_worksheet("towns")
        sheet.write_row(0, 1, ["zip", "n"])
        sheet.write_column(1, 1, [1067, 80331], book.add_format({"num_format": "00000"}))
        sheet.write_column(1, 2, [1, 2])
    settings = "excelOptions.sheetName = towns"
    assert read(lake, buffer.getvalue(), settings, "Excel") == [("01067", 1), ("80331", 2)]
    assert read(lake, buffer.getvalue(), f'{settings}, schema = "zip int, n int"', "Excel") == [(1067, 1), (80331, 2)]


@pytest.mark.duckdb_only("it changes the server in this process")
def test_the_refusal_of_a_datanode_is_no_content(lake, monkeypatch):
    file = lake.write("remote/a.csv", "id\n1\n")
    url = f"webhdfs://{file_servers.webhdfs_address()}{file.parent}"
    lake.configure(f'dataObjects.src {{ type = CsvFileDataObject, path = "{url}" }}')
    assert lake.sql("select * from src") == [("1",)]
    reply = file_servers._WebHdfs.reply

    def refusing(self, content, status=200, location=None):
        return reply(self, b"denied\n", 403) if "&datanode" in self.path else reply(self, content, status, location)

    monkeypatch.setattr(file_servers._WebHdfs, "reply", refusing)
    assert "a.csv: the datanode answered 403" in lake.cli("sql", "select * from src").err


def test_a_python_source_may_have_only_read_increment(lake):
    code = 'class Rows:\n  def read_increment(self, cursor, context): return None if cursor else ([{"id": 1}], 1)'
    lake.write("increments_alone.py", code)
    mode = "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode"
    target = "type = ParquetFileDataObject, saveMode = Append"
    lake.one_action(mode, source="type = increments_alone.Rows", target=target)
    lake.run()
    lake.run()
    assert lake.sql("select * from out") == lake.sql("select * from src") == [(1,)]
