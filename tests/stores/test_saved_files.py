"""Files as people save them give the rows of a clean file, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from one_source import read, refusal

from millpond.stores.files.formats import csv_layout, packing

CLEAN = "id,town\n1,Zürich\n2,Bern\n"
ROWS = [("1", "Zürich"), ("2", "Bern")]


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


SAME_CSV = {
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "tabs, a BOM and CRLF": ("\ufeff" + CLEAN.replace(",", "\t").replace("\n", "\r\n"), ""),
    "CR": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": ("id,town\n1,Zürich\r\n2,Bern\r", ""),
    "empty rows": ('\n,\nid,town\n\n1,Zürich\n  \n,,,\n"",""\n2,Bern\n,\n\x1a', ""),
    "a sep line": ("sep=|\n" + CLEAN.replace(",", "|"), ""),
    "a title": ("Towns\nExported 2024-01-02, by hand, in Bern\n\n" + CLEAN, "csvOptions.skipRows = 2"),
    "a title above numbers": ("Towns\n" + CLEAN, ""),
    "a title and a gap": ("Towns\n\n" + CLEAN.replace(",", ";"), ""),
    "a title and a schema": ("a,b\nc,d,e\n" + CLEAN, 'schema = "id string, town string"'),
    "empty columns at both sides": (",id,town,\n,1,Zürich,\n,2,Bern,\n", ""),
    "a delimiter after each row": ("id,town\n1,Zürich,\n2,Bern,\n", ""),
    "blanks after delimiters": ('id, town\n1, "Zürich"\n2, Bern\n', ""),
    "another case and order": (" TOWN ,I_D\nZürich,1\nBern,2\n", 'schema = "id string, town string"'),
    "by position": (CLEAN, 'schema = "a string, b string", csvOptions.enforceSchema = true'),
    "no header": (CLEAN[8:], "csvOptions.header = false"),
    "comments": ("# a, b\n" + CLEAN + '# "\n', 'csvOptions.comment = "#"'),
    "a long delimiter": (CLEAN.replace(",", "||"), 'csvOptions.sep = "||"'),
    "windows-1252": (CLEAN.encode("cp1252"), "csvOptions.encoding = windows-1252"),
    "UTF-16 that is not declared": (CLEAN.encode("utf-16"), ""),
    "UTF-16": (CLEAN.encode("utf-16"), "csvOptions.charset = UTF-16"),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "bzip2": (bz2.compress(CLEAN.encode()), ""),
    "xz": (lzma.compress(CLEAN.encode()), ""),
    "zstd": (pa.compress(CLEAN.encode(), "zstd", asbytes=True), ""),
    "zip": (zipped(**{"a.csv": CLEAN, "__MACOSX/._a.csv": "x"}), ""),
}


@pytest.mark.parametrize(("content", "settings"), SAME_CSV.values(), ids=list(SAME_CSV))
def test_the_same_csv(lake, content, settings):
    assert read(lake, content, settings) == ROWS


def test_names_in_capitals_and_what_programs_leave(lake):
    lake.write("src/~$a.csv", b"\x05lock")
    lake.write("src/blank.csv", "\r\n")
    assert read(lake, gzip.compress(CLEAN.encode()), name="A.CSV.GZ") == ROWS


@pytest.mark.parametrize("odd", ["3,x\r\n", "3,x\n \n", '3,"\\x"\n'], ids=["line end", "empty row", "escape"])
@pytest.mark.duckdb_only("it lowers a limit in this process alone")
def test_the_end_of_a_large_file_is_searched_too(lake, monkeypatch, odd):
    monkeypatch.setattr(csv_layout, "SMALL_FILE_BYTES", 100)
    found = read(lake, CLEAN + "1,a\n" * 100_000 + odd, r'csvOptions.escape = "\\"')
    assert (len(found), found[-1][1].lstrip("\\")) == (100_003, "x")


def test_a_clean_file_is_not_copied(lake, monkeypatch):
    monkeypatch.delattr(csv_layout.Inspector, "normalize")
    assert read(lake, 'id;town\r\n1;"Zürich"\r\n\r\n2;Bern\r\n', r'csvOptions.escape = "\\"') == ROWS


def test_both_kinds_of_escape(lake):
    content = 'a\n"say \\"no\\""\n"say ""no"" \\\\"\nC:\\temp\n"C:\\x"\n'
    expected = [("C:\\temp",), ("C:\\x",), ('say "no"',), ('say "no" \\',)]
    assert read(lake, content, r'csvOptions.escape = "\\"') == expected
    assert "set the option escape" in refusal(lake, content)


def test_a_row_of_null_values_is_no_empty_row(lake):
    assert read(lake, "a,b\nNA,NA\n,\n", "csvOptions.nullValue = NA") == [(None, None)]


def test_labels_above_groups_of_columns(lake):
    assert read(lake, "Key,,Place,\nid,n,town,land\n1,2,Bern,CH\n") == [("1", "2", "Bern", "CH")]


def test_a_single_column_may_hold_delimiters(lake):
    assert read(lake, "note\na;b\nplain\nc;d\n") == [("a;b",), ("c;d",), ("plain",)]
    assert read(lake, "name\nMiller;John\nSmith;Jane\n", "csvOptions.skipRows = 0") == [
        ("Miller;John",),
        ("Smith;Jane",),
    ]
    assert read(lake, "n\n1,5\n2\n", 'schema = "n double"') == [(1.5,), (2,)]


def test_a_partition_column_may_be_in_the_file_too(lake):
    assert read(lake, "D,a\n1,x\n", 'partitions = [d], schema = "a string, d int"', name="d=1/a.csv") == [("x", 1)]


def test_an_unnamed_first_column_is_no_title(lake):
    assert read(lake, ",a\n0,x\n1,y\n") == [("0", "x"), ("1", "y")]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("name\nMiller;John\nSmith;Jane\n", ["src/a.csv:1: this may be a title", "skipRows = 1"]),
        ("a,b;c\n1,2;3\n", ["src/a.csv: both ',' and ';' could be the delimiter"]),
        (b"a,b\n" + b"1,2\n" * 30_000 + b"3,\xfc\n", ["src/a.csv is not UTF-8"]),
        ("a,,c\n" + "1,,2\n" * 200 + "1,x,2\n", ["src/a.csv:202: the row has a value in a column"]),
        (gzip.compress(CLEAN.encode())[:-9], ["src/a.csv is no whole gzip file"]),
        (zipped(a=CLEAN, b=CLEAN), ["src/a.csv holds 2 files"]),
    ],
    ids=range(6),
)
def test_unclear_csv(lake, content, words):
    message = refusal(lake, content)
    assert all(word in message for word in words), message


@pytest.mark.duckdb_only("it lowers the limit in this process alone")
def test_unpacking_has_a_limit(lake, monkeypatch):
    monkeypatch.setattr(packing, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to more than" in refusal(lake, bz2.compress(b"a\n" * 10**6))


@pytest.mark.parametrize(
    ("type_", "values", "first"),
    [
        *(("date", [text], date(2024, 2, 1)) for text in ("2024/02/01", "1.2.2024", "20240201", "01-FEB-2024")),
        ("date", ["February 1, 2024", "Mar 3, 2024", "2024-04-04"], date(2024, 2, 1)),
        ("date", ["01/02/2024", "13/02/2024"], date(2024, 2, 1)),
        ("date", ["2/1/2024 0:00", "2/13/2024 0:00"], date(2024, 2, 1)),
        ("timestamp", ["2/1/2024 1:05 PM", "2/13/2024 1:05:06 AM"], datetime(2024, 2, 1, 13, 5, tzinfo=UTC)),
        ("timestamp_ntz", ["01.02.2024 13:05:06.5"], datetime(2024, 2, 1, 13, 5, 6, 500000)),
        ("double", ["1,5"], 1.5),
        ("double", ["−7.75"], -7.75),
        ("double", ["1.234", "2000,5"], 1234),
        ("decimal(9,3)", ["1,234", "1.234,50"], Decimal("1.234")),
        ("decimal(9,2)", ["1,234", "1,234.50"], Decimal(1234)),
        ("int", ["1'234", "12\N{NO-BREAK SPACE}345"], 1234),
    ],
    ids=str,
)
def test_spellings_that_the_file_proves(lake, type_, values, first):
    content = "k;v\n" + "".join(f"{index};{value}\n" for index, value in enumerate(values))
    assert read(lake, content, f'schema = "k int, v {type_}"')[0] == (0, first)


@pytest.mark.parametrize(
    ("type_", "values", "option"),
    [
        ("date", ["01/02/2024", "03/04/2024"], "dateFormat"),
        ("date", ["13/02/2024", "02/13/2024"], "dateFormat"),
        ("date", ["01.02.99"], "dateFormat"),
        ("date", ["01.02.2024 10:00"], "dateFormat"),
        ("date", ["30.02.2024"], "no such day"),
        ("double", ["1,234"], "decimalSeparator"),
        ("double", ["1,5", "2.5"], "decimalSeparator"),
        ("int", ["1.000"], "decimalSeparator"),
        ("float", ["16777217"], "correct the value"),
    ],
    ids=str,
)
def test_spellings_that_it_does_not(lake, type_, values, option):
    message = refusal(lake, "k;v\n" + "".join(f"0;{value}\n" for value in values), f'schema = "k int, v {type_}"')
    assert f"src/a.csv:2: column 'v': '{values[0]}'" in message and option in message


def test_inference_and_the_decimal_separator(lake):
    content = "n;day;code;unclear\n1,5;13.02.2024;007;01/02/2024\n1.000;14.02.2024;008;01/02/2024\n"
    assert read(lake, content, "csvOptions.inferSchema = true")[1] == (1000, date(2024, 2, 14), "008", "01/02/2024")
    assert read(lake, "n;x\n1,234;\n", 'schema = "n double, x int", csvOptions.decimalSeparator = ","') == [
        (1.234, None)
    ]


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("nanValue = x", "unknown key 'nanValue'"),
        ("mode = DROPMALFORMED", "not a valid choice"),
        ("encoding = klingon", "unknown encoding"),
        ("compression = snappy", "cannot pack files with 'snappy'"),
        ('dateFormat = "YYYY-MM-dd"', "this pattern does not work"),
        ('delimiter = "\\""', "cannot hold the quote"),
    ],
)
def test_an_option_is_refused_at_its_line(lake, option, message):
    lake.configure(f"dataObjects.src {{ type = CsvFileDataObject, path = src\ncsvOptions.{option} }}")
    result = lake.cli("check")
    assert result.status == 2 and "lake.conf:2:" in result.err and message in result.err


SAME_JSON = {
    "lines with a BOM, CRLF and gaps": ('\ufeff{"id":"1","town":"Zürich"}\r\n\r\n{"id":"2","town":"Bern"}', ""),
    "objects over several lines": ('{\n"id":"1","town":"Zürich"}\n{\n"id":"2",\n"town":"Bern"}', ""),
    "keys in another case": ('[{"id":"1","town":"Zürich"},{"ID":"2","Town":"Bern"}]', ""),
    "UTF-16 that is not declared": ('[{"id":"1","town":"Zürich"},{"id":"2","town":"Bern"}]'.encode("utf-16"), ""),
    "UTF-16": (
        '[{"id":"1","town":"Zürich"},{"id":"2","town":"Bern"}]'.encode("utf-16"),
        "jsonOptions.encoding = UTF-16",
    ),
    "xz": (lzma.compress('{"id":1,"town":"Zürich"}{"id":2,"town":"Bern"}'.encode()), "stringify = true"),
}


@pytest.mark.parametrize(("content", "settings"), SAME_JSON.values(), ids=list(SAME_JSON))
def test_the_same_json(lake, content, settings):
    assert read(lake, content, settings, "Json") == ROWS


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ('[\n{"a":1},\n{"a" 2}\n]', "", "src/a.json:3: malformed JSON"),
        ('[\n{"a":1},\n{"a":2}\n', 'schema = "a int"', "src/a.json:4: malformed JSON"),
        ('{"a":1}\n' * 200_000 + "{'a':1}", "", "src/a.json:200001: malformed JSON"),
        ('{"a":1}\n\n{"a":1,"A":2}', "", "src/a.json:3: an object of this record has the key 'a' twice"),
        ('{"a":1}\n5', "", "src/a.json:2: a record must be an object"),
        ('[{"a":{"b":1}},\n{"a":5}]', 'schema = "a struct<b:int>"', "src/a.json:2: column 'a': 5 is not an object"),
        ('{"a":"Zürich"}'.encode("cp1252"), "", "src/a.json is not UTF-8"),
        ('{"a":' * 50 + "1" + "}" * 50, "", "nested more than 32 deep"),
    ],
    ids=range(8),
)
def test_bad_json_is_placed(lake, content, settings, message):
    assert message in refusal(lake, content, settings, "Json")


def test_dates_in_json(lake):
    assert read(lake, '{"o":{"day":"13.02.2024"}}', 'schema = "o struct<day:date>"', "Json") == [
        ({"day": date(2024, 2, 13)},)
    ]


def test_a_header_that_lacks_its_last_name_is_not_dropped_as_a_title(lake):
    content = "name,\nann,none\nbob,1\n"
    assert "this may be a title" in refusal(lake, content)
    assert read(lake, content, "csvOptions.skipRows = 0") == [("ann", "none"), ("bob", "1")]


def test_an_empty_json_key_is_named(lake):
    content = '{"id": 1, "tags": [{"": 2}]}'
    assert "the JSON of 'src' has an empty key" in refusal(lake, content, type_="Json")
    assert read(lake, content, 'schema = "id int, tags array<string>"', "Json") == [(1, ['{"":2}'])]
