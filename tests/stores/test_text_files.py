import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest


def source(lake, type_, content, settings=""):
    lake.one_action(source=f"type = {type_.title()}FileDataObject, {settings}", target="type = ParquetFileDataObject")
    lake.write(f"src/a.{type_}", content)


def rows(lake, type_, content, settings=""):
    source(lake, type_, content, settings)
    lake.run()
    return lake.sql("select * from out")


def test_csv_is_standard_and_stays_text(lake):
    content = 'zip,note\n01234,"say ""no"", twice"\nno,"two\nlines"\n01/02/2024, x \n1,\n2,""\n'
    expected = [("01/02/2024", " x "), ("01234", 'say "no", twice'), ("1", None), ("2", ""), ("no", "two\nlines")]
    assert rows(lake, "csv", content) == expected


def test_no_row_is_taken_for_a_preamble(lake):
    assert rows(lake, "csv", "c0\nv0\na;b\n") == [("a;b",), ("v0",)]


def test_columns_are_matched_by_name(lake):
    lake.write("src/b.csv", "V;ID\nb;2\n")
    assert rows(lake, "csv", "id,v\n1,a\n", 'schema = "v string, id int"') == [("a", 1), ("b", 2)]


def test_inference_sees_every_row_and_keeps_codes(lake):
    content = "n,zip,big,answer,day\n" + "0,1,1,no,2024-01-02\n" * 30_000 + "1.5,01234,9007199254740993,yes,\n"
    found = rows(lake, "csv", content, "csvOptions.inferSchema = true")
    assert (found[0], found[-1]) == ((0, "1", 1, "no", date(2024, 1, 2)), (1.5, "01234", 9007199254740993, "yes", None))


def test_a_late_fraction_is_placed(lake):
    source(lake, "csv", "n\n" + "0\n" * 30_000 + "1.5\n", 'schema = "n int"')
    assert "src/a.csv:30002: column 'n': '1.5' does not fit the type int" in lake.failure()
    assert not (lake.root / "out").exists()


@pytest.mark.parametrize(
    ("type_", "value"),
    [
        ("int", "3000000000"),
        ("decimal(5,2)", "1.234"),
        ("decimal(5,2)", "1234"),
        ("double", "9007199254740993"),
        ("date", "01/02/2024"),
        ("date", "2024-01-02 03:04:05"),
        ("date", "2024"),
        ("timestamp", "2024-01-02 03:04:05.1234567"),
        ("timestamp_ntz", "2024-01-02 03:04:05+02:00"),
        ("boolean", "maybe"),
    ],
)
def test_a_value_that_would_change_is_refused(lake, type_, value):
    source(lake, "csv", f"a,v\nx,{value}\n", f'schema = "a string, v {type_}"')
    assert f"src/a.csv:2: column 'v': '{value}' does not fit the type {type_}" in lake.failure()


def test_typed_values(lake):
    settings = 'schema = "i int, d decimal(5,2), t timestamp, day date", csv-options.dateFormat = "dd/MM/yyyy"'
    assert rows(lake, "csv", "i,d,t,day\n2.0,1.500,2024-01-01 00:30:00+02:00,01/02/2024\n", settings) == [
        (2, Decimal("1.50"), datetime(2023, 12, 31, 22, 30, tzinfo=UTC), date(2024, 2, 1))
    ]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("a,b\n1,2\n3\n", "", "src/a.csv:3: the row has 1 field"),
        ('a,b\n"x\ny",2\n1,2,3\n', "", "src/a.csv:4: the row has 3 fields"),
        ('a,b\n1,"open\n2,3\n', "", "src/a.csv:2: malformed CSV"),
        ("a,A\n1,2\n", "", "names 'a' twice"),
        ("a,b\n1,2\n", 'schema = "a int"', "a column 'b', which the schema lacks"),
        ("a\n1\n", 'schemaMin = "b string"', "lacks the column 'b'"),
        (b"a\nZ\xfcrich\n", "", "not UTF-8"),
    ],
)
def test_bad_csv(lake, content, settings, message):
    source(lake, "csv", content, settings)
    assert message in lake.failure()


@pytest.mark.parametrize(
    "content", ['{"b":1,"a":"x"}\n{"b":2}\n', '[\n{"b":1,"a":"x"},\n{"b":2}\n]'], ids=["lines", "array"]
)
def test_json_layouts(lake, content):
    assert rows(lake, "json", content) == [(None, 2), ("x", 1)]


def test_json_keeps_late_keys_and_big_numbers(lake):
    wide = {f"k{number:03}": 9007199254740993 for number in range(200)}
    content = '{"a":1}\n' * 30_000 + json.dumps({"a": 1, "b": "2024-01-02", "o": {**wide, "f": 0.5}})
    source(lake, "json", content)
    assert lake.sql("select b, o.k199, o.f from src where b is not null") == [("2024-01-02", 9007199254740993, 0.5)]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (
            '{"o":{"n":[1]}}\n{"o":{"n":[2.5]}}',
            'schema = "o struct<n:array<int>>"',
            "src/a.json:2: column 'o.n[]': '2.5'",
        ),
        ('{"n":0.5}\n{"n":9007199254740993}', "", "src/a.json:2: column 'n': '9007199254740993'"),
        ('{"n":1}\n{"n":', "", "a.json"),
    ],
)
def test_bad_json(lake, content, settings, message):
    source(lake, "json", content, settings)
    assert message in lake.failure()


def test_json_numbers_of_both_signs_are_bigint(lake):
    source(lake, "json", '{"n":1}\n{"n":-1}')
    assert lake.query("select distinct typeof(n) as type from src").to_pylist() == [{"type": "bigint"}]


def test_json_decimals_do_not_pass_through_a_double(lake):
    found = rows(lake, "json", '{"d":12345678901234567.891}', 'schema = "d decimal(24,3)"')
    assert found == [(Decimal("12345678901234567.891"),)]


def test_json_numbers_that_are_read_as_text_keep_every_digit(lake):
    content = (
        r'{"S": 12345678901234567.89, "o": [{"l": [1.5, null, -0.1234567890123456789]}], "d": 0.30000000000000004,'
        r' "note": "\"s\": 0.1234567890123456789"}'
    )
    found = rows(lake, "json", content, 'schema = "s string, o array<struct<l:array<string>>>, d double, note string"')
    nested = [{"l": ["1.5", None, "-0.1234567890123456789"]}]
    assert found == [("12345678901234567.89", nested, 0.30000000000000004, '"s": 0.1234567890123456789')]


@pytest.mark.duckdb_only("the test above shows that Spark is given the same digits")
def test_a_long_json_number_is_not_rounded_into_an_integer(lake):
    source(lake, "json", '{"n": 1234567890123456.01}', 'schema = "n bigint"')
    assert "src/a.json:1: column 'n': '1234567890123456.01' does not fit" in lake.failure()


@pytest.mark.parametrize("type_", ["Csv", "Json", "Parquet"])
def test_what_is_written_reads_back_the_same(lake, type_):
    lake.one_action(target=f"type = {type_}FileDataObject")
    values = {
        "i": 2**62,
        "d": Decimal("12345678901234567890.12"),
        "f": 1e21,
        "s": ' ü,"\n',
        "e": "",
        "b": True,
        "day": date(2024, 2, 29),
        "t": datetime(2024, 1, 2, 3, 4, 5, 678901, tzinfo=UTC),
    }
    lake.deliver([values, {}])
    lake.run()
    assert lake.sql("select * from out") == [(None,) * len(values), tuple(values.values())]
