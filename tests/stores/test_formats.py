import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import fastavro
import openpyxl
import pytest

import millpond


def declare(lake, type_, settings=""):
    lake.configure(f"dataObjects.src {{ type = {type_}FileDataObject, path = src, {settings} }}")


def read(lake, type_, settings=""):
    declare(lake, type_, settings)
    return sorted(lake.query("select * from src").to_pylist(), key=repr)


def refusal(*arguments):
    with pytest.raises(millpond.MillpondError) as caught:
        read(*arguments)
    return str(caught.value)


def workbook(lake, rows, name="src/a.xlsx"):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.create_sheet("Other").append(["x"])
    book.save(lake.write(name, ""))


def test_excel_as_people_lay_it_out(lake):
    rows = [
        ["Prices"],
        [],
        ["Unit Price", "zipCode", "Day", "OK", "mixed"],
        [0.1 + 0.7, "01234", date(2024, 2, 1), True, 1],
    ]
    workbook(lake, [[], *([None, *row] for row in [*rows, [], ["#N/A", None, None, None, "a"]])], "src/A.XLSX")
    assert read(lake, "Excel") == [
        {"unit_price": 0.1 + 0.7, "zip_code": "01234", "day": date(2024, 2, 1), "ok": True, "mixed": "1"},
        {"unit_price": None, "zip_code": None, "day": None, "ok": None, "mixed": "a"},
    ]
    options = "excelOptions { numLinesToSkip = 3, startColumn = B, endColumn = B, rowLimit = 1 }"
    assert read(lake, "Excel", f'schema = "unit_price decimal(4,2)", {options}') == [{"unit_price": Decimal("0.80")}]


def test_excel_cells_that_were_typed_as_text(lake):
    workbook(lake, [["n", "day"], [1.234, date(2024, 2, 1)], ["2,5", "13.02.2024"]])
    expected = [{"n": 1.234, "day": date(2024, 2, 1)}, {"n": 2.5, "day": date(2024, 2, 13)}]
    assert read(lake, "Excel", 'schema = "n double, day date"') == expected


def test_a_cover_sheet_is_not_taken_for_the_table(lake):
    book = openpyxl.Workbook()
    book.active.append(["Sales report"])
    for row in (["t", "u"], ["01-02-2024 10:00:00", "2024/02/01 10:00"]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(lake.write("src/a.xlsx", ""))
    assert "may be a cover, with the table on 'Data'" in refusal(lake, "Excel")
    found = read(lake, "Excel", 'excelOptions.sheetName = data, schema = "t timestamp, u timestamp"')
    assert found == [dict.fromkeys("tu", datetime(2024, 2, 1, 10, tzinfo=UTC))]


def test_sheets_with_the_same_header_are_not_passed_over(lake):
    book = openpyxl.Workbook()
    book.active.title = "Jan"
    sheets = {"Jan": [["id", "v"], [1, 5]], "Sums": [["total", "total"], [9, 9]], "Blank": [["id", "v"]], "Empty": []}
    sheets |= {"Old": [["id", "v"], [0, 0]], "Notes": [["id", "text"], [1, "x"]]}
    for name, rows in sheets.items():
        sheet = book[name] if name in book else book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book["Old"].sheet_state = "hidden"
    book.save(lake.write("src/a.xlsx", ""))
    assert read(lake, "Excel") == [{"id": 1, "v": 5}]
    book.create_sheet("Feb")
    for row in (["February"], [], ["V", "ID"], [6.5, 2]):
        book["Feb"].append(row)
    book.save(lake.write("src/a.xlsx", ""))
    message = refusal(lake, "Excel")
    assert "the sheets 'Jan', 'Feb' have the same header" in message and 'or to "*"' in message
    assert read(lake, "Excel", "excelOptions.sheetName = Jan") == [{"id": 1, "v": 5}]
    assert read(lake, "Excel", 'excelOptions.sheetName = "*"') == [{"id": 1, "v": 5}, {"id": 2, "v": 6.5}]
    assert "a.xlsx[Feb]:4: column 'v'" in refusal(
        lake, "Excel", 'excelOptions.sheetName = "*", schema = "id int, v int"'
    )


def test_workbooks_are_united_by_name(lake):
    workbook(lake, [["a", "b"], [1, "x"]])
    workbook(lake, [["C", "A"], [time(9, 30), 2]], "src/b.xlsx")
    assert read(lake, "Excel") == [{"a": 1, "b": "x", "c": None}, {"a": 2, "b": None, "c": "09:30:00"}]


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([["n"], [1], [1.5]], 'schema = "n int"', "src/a.xlsx:3: column 'n': '1.5' does not fit"),
        ([["n"], [1], ["#DIV/0!"]], "", "src/a.xlsx:3: column 'n': '#DIV/0!' does not fit"),
        ([["List"], ["a", "b"], ["c", "d"]], "", "numLinesToSkip = 1"),
        ([["a b", "a.b"], [1, 2]], "", "names 'a_b' twice"),
        ([["n"]], "excelOptions.sheetName = Othr", "did you mean 'Other'"),
        ([["n"], *[[]] * 4000, {"XFD": 1}], "", "spans more than 50,000,000 cells"),
    ],
)
def test_bad_excel(lake, rows, settings, message):
    workbook(lake, rows)
    assert message in refusal(lake, "Excel", settings)


@pytest.mark.parametrize("type_", ["Excel", "Avro", "Xml"])
def test_a_file_of_another_format_is_named(lake, type_):
    lake.write("src/a.dat", "id,town\n1,Bern\n")
    assert "src/a.dat" in refusal(lake, type_)


def test_text_never_becomes_a_formula(lake):
    texts = ["+1", "<r></is><f>1+1</f><is></r>", "=1+1", "@A1", "_x000D_\r", "http://example.com", "{=1+1}"]
    lake.one_action(target='type = ExcelFileDataObject, path = "out.xlsx", excelOptions.sheetName = Data')
    lake.deliver({"=text": [*texts, None], "big": [2**60 + 1] * 7 + [None], "f": [0.1 + 0.2] * 7 + [None]})
    lake.run()
    sheet = openpyxl.load_workbook(lake.root / "out.xlsx")["Data"]
    assert [cell.data_type for cell in sheet["A"][:8]] == ["s"] * 8 and sheet["C2"].value == 0.1 + 0.2
    assert lake.sql("select * from out") == [(None, None, None), *((text, 2**60 + 1, 0.1 + 0.2) for text in texts)]


ORDERS = """<?xml version="1.0" encoding="ISO-8859-1"?>
<shop xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><orders>
  <order id="1"><zip>01234</zip><total currency="CHF">1.5</total><item>Rösti</item><item>a &amp; b</item></order>
  <Order id="2">
    <ZIP> 3000 </ZIP><total xsi:nil="true"/><item><![CDATA[<x>]]></item><day>2024-02-01</day>
  </Order>
</orders></shop>"""


def test_xml(lake):
    lake.write("src/a.xml", ORDERS.encode("latin-1"))
    assert read(lake, "Xml", "rowTag = order") == [
        {
            "_id": 1,
            "day": None,
            "item": ["Rösti", "a & b"],
            "total": {"_VALUE": 1.5, "_currency": "CHF"},
            "zip": "01234",
        },
        {"_id": 2, "day": date(2024, 2, 1), "item": ["<x>"], "total": None, "zip": "3000"},
    ]
    settings = 'rowTag = order, flatten = true, schema = "item array<string>, total struct<_currency:string>"'
    flat = [(row["item"], row["total__currency"]) for row in read(lake, "Xml", settings)]
    assert sorted(flat) == [("<x>", None), ("Rösti", "CHF"), ("a & b", "CHF")]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        (ORDERS, "", "src/a.xml has no element <ROW>"),
        (ORDERS, 'rowTag = order, schema = "total int"', "src/a.xml:3: column 'total': '1.5' does not fit"),
        (ORDERS, 'rowTag = order, schema = "item string"', "src/a.xml:3: <item> is repeated"),
        (ORDERS[:-9], "rowTag = order", "src/a.xml:7: malformed XML"),
        ('<!DOCTYPE a [<!ENTITY e SYSTEM "lake.conf">]>\n<ROW><a>&e;</a></ROW>', "", "src/a.xml:2: an entity"),
        ("<ROW>" + "<a>" * 100, "", "nested more than 32 deep"),
    ],
    ids=range(6),
)
def test_bad_xml(lake, content, settings, message):
    lake.write("src/a.xml", content.encode("latin-1"))
    assert message in refusal(lake, "Xml", settings)


def test_text_stays_text_in_xml(lake):
    lake.one_action(target="type = XmlFileDataObject, partitions = [day]")
    row = {"_id": '"><x\n', "note": " </note>&\r", "tags": ["a", None, ""], "day": "a"}
    lake.deliver([row])
    lake.run()
    assert lake.sql("select * from out") == [tuple(row.values())]
    lake.deliver([{**row, "note": "\x01"}])
    assert "XML cannot hold the character '\\x01'" in lake.failure()


AVRO = {
    "type": "record",
    "name": "shop.Order",
    "fields": [
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "n", "type": ["null", "int", "long"]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["OPEN"]}},
        {"name": "past", "type": {"type": "map", "values": "shop.State"}},
    ],
}


def test_avro_from_another_writer(lake):
    record = {
        "id": UUID(int=1),
        "n": 2**40,
        "at": datetime(2024, 1, 2, tzinfo=UTC),
        "state": "OPEN",
        "past": {"a": "OPEN"},
    }
    with lake.write("src/a.avro", "").open("wb") as file:
        fastavro.writer(file, AVRO, [record], "snappy")
    assert read(lake, "Avro") == [{**record, "id": str(UUID(int=1)), "past": [("a", "OPEN")]}]
    assert "column 'n' is bigint, but the schema says int" in refusal(lake, "Avro", 'schema = "n int"')
    lake.write("src/a.avro", (lake.root / "src/a.avro").read_bytes()[:-20])
    assert "src/a.avro cannot be read as Avro" in refusal(lake, "Avro")


def test_relaxed_csv(lake):
    lake.write("src/a.csv", "ID;extra\n1;x\n")
    lake.write("src/b.csv", 'v,id\n"",2\nshort\nc,three\n')
    schema = 'schema = "id int, v string'
    assert "src/b.csv:3: the row has 1 field, not 2" in refusal(lake, "RelaxedCsv", f'{schema}"')
    good = [{"id": 1, "v": None}, {"id": 2, "v": ""}]
    assert read(lake, "RelaxedCsv", f'{schema}", csvOptions.mode = DROPMALFORMED') == good
    settings = f'{schema}, _corrupt_record string, _corrupt_record_msg string", treatMissingColumnsAsCorrupt = true'
    assert [tuple(row.values()) for row in read(lake, "RelaxedCsv", settings)] == [
        (1, None, "1;x", "the header lacks v"),
        (2, "", None, None),
        (None, "c", "c,three", "column 'id' does not fit the type int"),
        (None, "short", "short", "the row has 1 field, not 2"),
    ]
    lake.write("src/b.csv", 'v,id\n"",2\n')
    assert read(lake, "RelaxedCsv", f'{schema}"') == good


def test_raw_formats_and_layouts(lake):
    lake.write("src/bern/log_007.txt", "a\r\n\nb")
    lake.write("src/bern/other.txt", "x")
    layout = 'partitions = [town, n], customPartitionLayout = "%town%/log_%n%"'
    assert read(lake, "Raw", f"customFormat = text, {layout}") == [
        {"value": value, "town": "bern", "n": "007"} for value in ("", "a", "b")
    ]
    [row] = read(
        lake, "Raw", 'customFormat = binaryFile, options { recursiveFileLookup = true, pathGlobFilter = "o*" }'
    )
    assert (row["content"], row["length"], row["path"]) == (b"x", 1, f"file://{lake.root}/src/bern/other.txt")
    target = 'type = RawFileDataObject, partitions = [town, n], customPartitionLayout = "%n%/%town%-"'
    lake.one_action("type = FileTransferAction", source=f"type = RawFileDataObject, {layout}", target=target)
    lake.run()
    assert lake.files("out") == {"007/bern-log_007.txt": b"a\r\n\nb"}


@pytest.mark.parametrize("type_", ["HiveTableDataObject", "TickTockHiveTableDataObject"])
@pytest.mark.duckdb_only("two names of one type", but="spark-Hive")
def test_a_history_in_a_hive_table(lake, type_):
    lake.one_action("type = HistorizeAction", target=f"type = {type_}, table {{ name = out, primaryKey = [id] }}")
    for day, rows in enumerate(
        [{"id": [1, 2], "v": ["a", "x"]}, {"id": [1, 2], "v": ["b", "x"]}, {"id": [1], "v": ["b"], "w": [5]}]
    ):
        lake.deliver(rows)
        lake.run(day)
    assert lake.sql("select id, v, w, year(dl_ts_delimited) from out") == [
        (1, "a", None, 2024),
        (1, "b", None, 2024),
        (1, "b", 5, 9999),
        (2, "x", None, 2024),
    ]
    assert all(name.endswith(".parquet") for name in lake.files("out"))


JSON_SCHEMA = {
    "properties": {"orders": {"type": "array", "items": {"$ref": "#/$defs/order"}}},
    "$defs": {
        "order": {
            "allOf": [{"properties": {"id": {"type": ["integer", "null"]}}}],
            "properties": {"day": {"type": "string", "format": "date"}, "any": {"type": ["string", "number"]}},
        }
    },
}
XSD = """<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema">
  <xs:element name="shop"><xs:complexType><xs:sequence>
    <xs:element name="order" type="Order" maxOccurs="unbounded"/>
  </xs:sequence></xs:complexType></xs:element>
  <xs:simpleType name="Money"><xs:restriction base="xs:decimal">
    <xs:totalDigits value="9"/><xs:fractionDigits value="2"/>
  </xs:restriction></xs:simpleType>
  <xs:complexType name="Order">
    <xs:sequence>
      <xs:element name="total"><xs:complexType><xs:simpleContent><xs:extension base="Money">
        <xs:attribute name="currency" type="xs:string"/>
      </xs:extension></xs:simpleContent></xs:complexType></xs:element>
      <xs:choice maxOccurs="9"><xs:element name="item" type="xs:token"/></xs:choice>
    </xs:sequence>
    <xs:attribute name="id" type="xs:int"/>
  </xs:complexType>
</xs:schema>"""


@pytest.mark.parametrize(
    ("provider", "content", "expected"),
    [
        ("ddlFile#s", "a int,\nb date", "a:int,b:date"),
        ("jsonSchemaFile#s;orders", json.dumps(JSON_SCHEMA), "day:date,any:string,id:bigint"),
        (
            "AVROSCHEMAFILE#cp:/s",
            json.dumps(AVRO),
            "id:string,n:bigint,at:timestamp,state:string,past:map<string,string>",
        ),
        ("xsdFile#s;shop/order", XSD, "total:struct<_VALUE:decimal(9,2),_currency:string>,item:array<string>,_id:int"),
    ],
    ids=range(4),
)
def test_schema_providers(lake, provider, content, expected):
    lake.write("s", content)
    lake.write("src/part-00000.json", "{}")
    declare(lake, "Json", f'schema = "{provider}"')
    assert lake.sql("select typeof(struct(*)) from src") == [(f"struct<{expected}>",)]


@pytest.mark.parametrize(
    ("provider", "content", "message"),
    [
        ("jsonSchemaFile#s;orders;true", json.dumps(JSON_SCHEMA), "'any' has no single type"),
        ("jsonSchemaFile#s", '{"properties": {"a": {"$ref": "#"}}}', "# contains itself"),
        ("xsdFile#s;shop/ordr", XSD, "it has no 'ordr'"),
        ("avroSchemaFile#s", "{", "cannot take a schema from s"),
        ("caseClass#com.shop.Order", "", "the schema provider caseClass needs a JVM class"),
    ],
    ids=range(5),
)
def test_a_schema_that_cannot_be_had(lake, provider, content, message):
    lake.write("s", content)
    lake.one_action(source=f'type = JsonFileDataObject, schema = "{provider}"')
    assert message in (failure := lake.failure()) and "lake.conf:1:" in failure
