"""A spelling or an inferred type has one meaning for a source, whichever of its files a run takes."""

import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from one_source import read, refusal

TABLE = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append, allowSchemaEvolution = true"
AMOUNTS = 'schema = "id int, v decimal(9,3)"'


def increments(lake, type_, settings="", mode="DataObjectStateIncrementalMode", sql=None):
    source = f"type = {type_}FileDataObject, {settings}"
    lake.one_action(f"type = CopyAction, executionMode.type = {mode}", source=source, target=TABLE, sql=sql)


def deliver(lake, *contents):
    for content in contents:
        lake.write(f"src/{len(lake.files('src')) if (lake.root / 'src').exists() else 0}", content)
        lake.run()


def workbook(*rows):
    with xlsxwriter.Workbook(buffer := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate(rows):
            sheet.write_row(number, 0, row)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("type_", "monday", "tuesday"),
    [
        ("Csv", "id;v\n1;7,50\n", "id;v\n2;1.250\n"),
        ("RelaxedCsv", 'id,v\n1,"7,50"\n', "id,v\n2,1.250\n"),
        ("Xml", "<ROW><id>1</id><v>7,50</v></ROW>", "<ROW><id>2</id><v>1.250</v></ROW>"),
        ("Excel", workbook(["id", "v"], [1, "7,50"]), workbook(["id", "v"], [2, "1.250"])),
    ],
    ids=range(4),
)
def test_an_earlier_file_tells_the_separator(lake, type_, monday, tuesday):
    increments(lake, type_, AMOUNTS)
    deliver(lake, monday, tuesday)
    assert lake.delta() == lake.sql("select * from src") == [(1, 7.5), (2, 1250)]


def test_where_no_file_tells_the_project_has_to(lake):
    increments(lake, "Csv", AMOUNTS, "FileIncrementalMoveMode")
    lake.write("src/a.csv", "id;v\n2;1.250\n")
    assert "src/a.csv:2: column 'v': '1.250'" in (message := lake.failure()) and "decimalSeparator" in message
    increments(lake, "Csv", f'{AMOUNTS}, csvOptions.decimalSeparator = ","', "FileIncrementalMoveMode")
    lake.run()
    assert lake.delta() == [(2, 1250)]


def test_a_value_beyond_the_sample_is_not_guessed(lake):
    assert "decimalSeparator" in refusal(lake, "id;v\n" + "1;5\n" * 11_000 + "2;1.250\n", AMOUNTS)


def test_a_later_file_may_show_that_a_point_was_none(lake):
    increments(lake, "Csv", AMOUNTS)
    deliver(lake, "id,v\n1,1.250\n")
    assert lake.delta() == [(1, 1.25)]
    lake.write("src/1", 'id,v\n2,"7,50"\n')
    assert "but src/0 was read with a point" in lake.failure()
    increments(lake, "Csv", f'{AMOUNTS}, csvOptions.decimalSeparator = ","')
    assert lake.cli("run", "--full-refresh").status == 0
    assert lake.delta() == [(1, 1250), (2, 7.5)]


def test_files_that_disagree_prove_nothing(lake):
    lake.write("src/b.csv", "v\n13/02/2024\n")
    assert read(lake, "v\n01/02/2024\n", 'schema = "v date"') == [(date(2024, 2, 1),), (date(2024, 2, 13),)]
    lake.write("src/c.csv", "v\n02/14/2024\n")
    assert "src/a.csv:2" in refusal(lake, "v\n01/02/2024\n", 'schema = "v date"')


LEDGER = {
    "decimal(12,2)": [
        (["5.00-", "2000.00", "3+"], [-5, 2000, 3]),
        (["1.234,50-", "7,25 ", ",5"], [-1234.5, 7.25, 0.5]),
        (["($1,234.50)", "-$2", "$ 3.25"], [-1234.5, -2, 3.25]),
        (["1.234,50 €", "-2,00\N{NO-BREAK SPACE}€", "3,00- €"], [1234.5, -2, -3]),
        (["CHF 1'234.50", "CHF -2.00", "1,23,456.00"], [1234.5, -2, 123456]),
    ],
    "date": [
        (["01.02.24", "1.3.2024", "4-MAR-24"], [date(2024, 2, 1), date(2024, 3, 1), date(2024, 3, 4)]),
        (["2/1/24", "2/13/24", "2/14/2024"], [date(2024, 2, 1), date(2024, 2, 13), date(2024, 2, 14)]),
    ],
    "timestamp_ntz": [
        (
            ["01.02.2024 10:00:00.1234560", "2024-02-01T10:00:00.1234560", "01.02.24 10:00"],
            [datetime(2024, 2, 1, 10, 0, 0, 123456)] * 2 + [datetime(2024, 2, 1, 10)],
        )
    ],
}


@pytest.mark.parametrize(("type_", "texts", "values"), [(k, *one) for k, cases in LEDGER.items() for one in cases])
def test_the_spellings_of_banks_and_ledgers(lake, type_, texts, values):
    content = "k;v\n" + "".join(f"{index};{text}\n" for index, text in enumerate(texts))
    assert read(lake, content, f'schema = "k int, v {type_}"') == list(enumerate(values))


@pytest.mark.parametrize("texts", ["$5\n2;€5", "(-5)", "-5-", "(5"])
def test_an_unclear_amount_is_refused(lake, texts):
    assert "src/a.csv:2: column 'v'" in refusal(lake, f"id;v\n1;{texts}\n", AMOUNTS)


@pytest.mark.parametrize(
    ("type_", "text", "option", "value"),
    [
        ("date", "01.02.75", ("dateFormat", "dd.MM.yy"), date(2075, 2, 1)),
        ("date", "24/02/01\n2;24/02/15", ("dateFormat", "yy/MM/dd"), date(2024, 2, 1)),
        (
            "timestamp_ntz",
            "2024-02-01 10:00:00.1234567",
            ("truncateToMicroseconds", "true"),
            datetime(2024, 2, 1, 10, 0, 0, 123456),
        ),
        ("decimal(9,2)", "5\n" + "1;5\n" * 11_000 + "0;5.00-", ("decimalSeparator", '"."'), Decimal(-5)),
    ],
    ids=range(4),
)
def test_the_option_that_a_hint_names_loads_the_value(lake, type_, text, option, value):
    content, schema = f"k;v\n1;{text}\n", f'schema = "k int, v {type_}"'
    message = refusal(lake, content, schema)
    assert all(word in message for word in option)
    assert read(lake, content, f"{schema}, csvOptions.{' = '.join(option)}")[0][1] == value


@pytest.mark.parametrize("text", ["2024-03-31 02:30:00", "31.03.2024 02:30"])
def test_a_time_that_the_clocks_skip(lake, text):
    lake.configure('global.sparkOptions."spark.sql.session.timeZone" = "Europe/Zurich"', "zone.conf")
    assert "make the column a timestamp_ntz" in refusal(lake, f"v\n{text}\n", 'schema = "v timestamp"')
    assert read(lake, f"v\n{text}\n", 'schema = "v timestamp_ntz"') == [(datetime(2024, 3, 31, 2, 30),)]
    others = "v\n2024-03-31T02:30:00Z\n31.03.2024 03:30\n2024-10-27 02:30:00+01:00\n"
    expected = [(3, 31, 1), (3, 31, 2), (10, 27, 1)]
    assert read(lake, others, 'schema = "v timestamp"') == [(datetime(2024, *one, 30, tzinfo=UTC),) for one in expected]


BATCHES = {
    "nulls": ("Json", '{"p":10}', '{"p":null}', [10, None]),
    "an empty array": ("Json", '{"p":[{"a":1}]}', '{"p":[]}', [[{"a": 1}], []]),
    "an empty object": ("Json", '{"p":{"a":1}}', '{"p":{}}', [{"a": 1}, {"a": None}]),
    "a fraction": ("Json", '{"p":10}', '{"p":10.5}', [10, 10.5]),
    "a number after text": ("Json", '{"p":"a"}', '{"p":1}', ["a", "1"]),
    "one child": ("Xml", "<ROW><p>1</p><p>2</p></ROW>", "<ROW><p>3</p></ROW>", [[1, 2], [3]]),
    "no attribute": (
        "Xml",
        '<ROW><p k="a">1</p></ROW>',
        "<ROW><p>3</p></ROW>",
        [{"_VALUE": 1, "_k": "a"}, {"_VALUE": 3, "_k": None}],
    ),
    "a code without its zero": ("Csv", "p,q\n01067,1\n", "p,q\n8000,\n", ["01067", "8000"]),
    "an empty column": ("Excel", workbook(["p", "q"], [1, 1]), workbook(["p", "q"], [None, 1]), [1, None]),
}


@pytest.mark.parametrize(("type_", "first", "second", "values"), BATCHES.values(), ids=list(BATCHES))
@pytest.mark.parametrize("known_from", ["the table", "other files"])
@pytest.mark.slow
def test_a_batch_takes_the_types_of_its_source(lake, type_, first, second, values, known_from):
    settings = "csvOptions.inferSchema = true" if type_ == "Csv" else ""
    if known_from == "the table":
        increments(lake, type_, settings, "FileIncrementalMoveMode")
    else:
        increments(lake, type_, settings, sql="select * from src")
    deliver(lake, first, second)
    found = lake.project().sql("select p from out")["p"].to_pylist()
    assert len(found) == 2 and all(value in found for value in values)


@pytest.mark.parametrize("folder", ["src", "remote"])
def test_a_service_that_has_nothing_today(lake, folder):
    lake.one_action(source="type = JsonFileDataObject", sql="select inline(users) from src")
    if folder == "remote":
        transfer = "actions.get { type = FileTransferAction, inputId = remote, outputId = src }"
        lake.configure(f"dataObjects.remote {{ type = RawFileDataObject, path = remote }}\n{transfer}", "get.conf")
    for users, rows in (([{"id": 1}], [(1,)]), ([], []), (None, [])):
        lake.write(f"{folder}/a.json", json.dumps({"users": users}))
        lake.run()
        assert lake.delta() == rows


def test_a_large_whole_number_does_not_become_a_double(lake):
    increments(lake, "Json")
    deliver(lake, '{"p":9007199254740993}')
    lake.write("src/1", '{"p":0.5}')
    assert "cannot hold exactly the value 9007199254740993" in lake.failure()
    assert lake.delta() == [(9007199254740993,)]


def parquet(**columns):
    pq.write_table(pa.table(columns), buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("type_", "good", "bad"),
    [
        ("Json", '{"id":1}\n{"id":null}', '{"id":1}\n{"error":"busy"}'),
        (
            "Xml",
            "<r><ROW><id>1</id></ROW><ROW><id/></ROW></r>",
            "<r><ROW><id>1</id></ROW><ROW><error>busy</error></ROW></r>",
        ),
        ("Parquet", parquet(id=[1, None]), parquet(error=["busy"])),
    ],
    ids=range(3),
)
def test_a_document_of_another_shape(lake, type_, good, bad):
    assert read(lake, good, 'schema = "id bigint"', type_) == [(None,), (1,)]
    message = refusal(lake, bad, 'schema = "id bigint"', type_, "b")
    assert "src/b." in message and "has none of the expected columns" in message and "add 'error' to" in message
    assert (None, "busy") in read(lake, bad, 'schema = "id bigint, error string"', type_, "b")


def test_an_empty_object_is_a_row_only_among_others(lake):
    assert "it is empty" in refusal(lake, "{}", 'schema = "id int"', "Json")
    assert read(lake, '{}\n{"id":1}', 'schema = "id int"', "Json") == [(None,), (1,)]


def test_an_xml_error_is_no_empty_delivery(lake):
    assert "has no element <ROW>" in refusal(lake, "<error>busy</error>", 'schema = "id int"', "Xml")


def test_keys_that_are_ids_make_a_map(lake):
    content = "".join(json.dumps({"id": n, "m": {f"u{n}": n}}) + "\n" for n in range(5000))
    assert read(lake, content, type_="Json")[7] == (7, [("u7", 7)])


def test_too_many_keys_are_refused(lake):
    content = "".join(json.dumps({"id": n, f"u{n}": n}) + "\n" for n in range(2001))
    assert "declare the columns that you need" in refusal(lake, content, type_="Json")
    assert read(lake, content, 'schema = "id int, u1 int"', "Json")[1] == (1, 1)


def test_keys_that_differ_only_in_case(lake):
    assert "get_json_object" in refusal(lake, '{"id":"a","Id":"b"}', 'schema = "id string"', "Json")
    lake.configure("dataObjects.src { type = RawFileDataObject, path = src, customFormat = text }")
    assert lake.sql("select get_json_object(value, '$.id'), get_json_object(value, '$.Id') from src") == [("a", "b")]


def test_files_from_before_a_column_was_added(lake):
    lake.write("src/old.csv", "id\n1\n")
    schema = 'schema = "id int, w int"'
    assert "set type = RelaxedCsvFileDataObject" in refusal(lake, "id,w\n2,2\n", schema)
    assert read(lake, "id,w\n2,2\n", schema, "RelaxedCsv", "a.csv") == [(1, None), (2, 2)]


def test_the_letters_of_a_heading_stay(lake):
    read(lake, workbook(["Größe", "An\u0303o", "Prix été (€)", "数量"], [1, 2, 3, 4]), type_="Excel")
    assert lake.query("select * from src").column_names == ["größe", "año", "prix_été_", "数量"]


def test_a_two_digit_year_far_ahead_may_be_one_of_the_last_century(lake):
    year = date.today().year + 6
    content = f"k;v\n1;01.02.{year % 100}\n"
    assert "add the century in a transformer" in refusal(lake, content, 'schema = "k int, v date"')
    read(lake, content, 'schema = "k int, v string"')
    born = "to_date(concat(left(v, 6), '19', right(v, 2)), 'dd.MM.yyyy')"
    assert lake.sql(f"select {born} from src") == [(date(year - 100, 2, 1),)]


def test_a_count_of_days_is_converted_as_the_hint_says(lake):
    content = "k;v\n1;45366\n"
    formula = "date_add(date '1899-12-30', int(COLUMN))"
    assert formula in refusal(lake, content, 'schema = "k int, v date"')
    read(lake, content, 'schema = "k int, v double"')
    assert lake.sql(f"select {formula.replace('COLUMN', 'v')} from src") == [(date(2024, 3, 15),)]


@pytest.mark.parametrize(
    ("type_", "good", "text"),
    [("date", "2024-01-31", "00.00.0000"), ("timestamp", "2024-01-31", "0000-00-00 00:00:00"), ("int", "5", "n/a")],
)
def test_a_placeholder_is_named_as_the_null_value(lake, type_, good, text):
    content, schema = f"k;v\n1;{good}\n2;{text}\n", f'schema = "k int, v {type_}"'
    assert "option nullValue" in refusal(lake, content, schema)
    rows = read(lake, content, f'{schema}, csvOptions.nullValue = "{text}"')
    assert [(key, value is None) for key, value in rows] == [(1, False), (2, True)]


@pytest.mark.parametrize(
    ("type_", "text", "cause", "conversion", "value"),
    [
        ("date", "Total", "a line of totals", "try_cast(v as date)", None),
        ("date", "30.02.2024", "no such day", "try_to_timestamp(v, 'dd.MM.yyyy')", None),
        ("decimal(9,2)", "1,234.50 CR", "its mark", "to_number(replace(v, ' CR'), '9,999.99')", Decimal("1234.50")),
        ("double", "12,5%", "its unit", "double(translate(v, ',%', '.'))", 12.5),
    ],
)
def test_what_no_option_can_load_is_converted_in_a_transformer(lake, type_, text, cause, conversion, value):
    content = f"k;v\n1;{text}\n"
    message = refusal(lake, content, f'schema = "k int, v {type_}"')
    assert cause in message and "as a string" in message
    read(lake, content, 'schema = "k int, v string"')
    assert lake.sql(f"select {conversion} from src") == [(value,)]


def test_a_fraction_that_is_too_long_needs_another_type_and_no_separator(lake):
    content = "k;v\n1;1.234,567\n"
    assert "a type that holds it" in refusal(lake, content, 'schema = "k int, v decimal(9,2)"')
    assert read(lake, content, 'schema = "k int, v decimal(9,3)"') == [(1, Decimal("1234.567"))]


def test_a_date_that_can_be_read_in_two_ways_says_so(lake):
    content, schema = "k;v\n1;01/02/2024\n", 'schema = "k int, v date"'
    assert "the day or the month first" in refusal(lake, content, schema)
    assert read(lake, content, f'{schema}, csvOptions.dateFormat = "dd/MM/yyyy"') == [(1, date(2024, 2, 1))]


@pytest.mark.both_engines
def test_each_of_many_columns_gets_the_type_of_its_own_values(lake):
    kinds = [("1", "2", 2), ("1", "2,5", 2.5), ("007", "8", "8"), ("", "31.01.2024", date(2024, 1, 31))] * 10
    lines = [[f"c{number}" for number in range(len(kinds))], [kind[0] for kind in kinds], [kind[1] for kind in kinds]]
    rows = read(lake, "".join(";".join(line) + "\n" for line in lines), "csvOptions.inferSchema = true")
    assert [(value, type(value)) for value in rows[1]] == [(kind[2], type(kind[2])) for kind in kinds]
