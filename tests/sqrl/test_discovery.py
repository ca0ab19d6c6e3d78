import gzip
from datetime import UTC, datetime
from decimal import Decimal


def types(script, name):
    return {column.name: column.type.ddl() for column in script.tables[name].columns}


def test_types_come_from_every_row(scripts):
    usual = {"z": 1, "code": "12", "at": "2024-01-01T00:00:00Z", "ok": True, "o": {"b": [1], "a": "x"}, "big": 2**62}
    last = {**usual, "z": 1.5, "code": "007", "o": {"b": [], "a": None}, "l": [{"k": "1"}], "none": None}
    scripts.records("data/rows.jsonl", *[usual] * 3000, last)
    assert types(scripts.run("IMPORT data.rows;").script, "rows") == {
        "z": "DOUBLE NOT NULL",
        "code": "STRING NOT NULL",
        "at": "TIMESTAMP_LTZ(3) NOT NULL",
        "ok": "BOOLEAN NOT NULL",
        "o": "ROW<`b` ARRAY<BIGINT NOT NULL> NOT NULL, `a` STRING> NOT NULL",
        "big": "BIGINT NOT NULL",
        "l": "ARRAY<ROW<`k` BIGINT NOT NULL> NOT NULL>",
        "none": "STRING",
        "event_time": "TIMESTAMP_LTZ(3) NOT NULL",
    }
    assert scripts.rows("rows")[-1][:2] == (1.5, "007")


def test_a_number_that_a_double_would_change_gets_a_type_that_holds_it(scripts):
    columns = {
        "money": ("12345678901234567.89", "-1.125", "DECIMAL(20, 3)"),
        "fine": ("0.1234567890123456789", "7", "DECIMAL(20, 19)"),
        "vast": (f"{'9' * 30}.{'1' * 10}", "1.5", "STRING"),
        "computed": ("0.30000000000000004", "-12345678.12345679", "DOUBLE"),
        "padded": ("1.500000000000000000", "0.00000000000000000001", "DOUBLE"),
        "scientific": ("1.000000000000000056e-01", "1e30", "DOUBLE"),
    }
    rows = [{name: values[row] for name, values in columns.items()} for row in (0, 1)]
    lines = ("{" + ", ".join(f'"{name}": {value}' for name, value in row.items()) + "}\n" for row in rows)
    scripts.lake.write("a.jsonl", "".join(lines))
    text = "".join(";".join(line) + "\n" for line in (columns, *(row.values() for row in rows)))
    scripts.lake.write("b.csv", text)
    scripts.lake.write("c.csv", "id;money\n1;12345678901234567,89\n2;1,5\n")
    scripts.run("CREATE TABLE A LIKE `a.jsonl`; CREATE TABLE B LIKE `b.csv`; CREATE TABLE C LIKE `c.csv`;")
    for table in "AB":
        assert types(scripts.script, table) == {name: f"{one[2]} NOT NULL" for name, one in columns.items()}
        assert scripts.rows(table)[0][:2] == (Decimal(rows[0]["money"]), Decimal(rows[0]["fine"]))
    assert scripts.rows("B")[0][2] == rows[0]["vast"]
    assert scripts.rows("C")[0] == (1, Decimal("12345678901234567.89"))


def test_csv_as_people_save_it(scripts):
    text = "\ufeffid; the name ;event_time;n\r\n007;Åsa;2024-01-02 03:04:05;\r\n\r\n8;Bo;2024-01-02 03:04:06;2\r\n"
    scripts.lake.write("data/People.CSV.gz", gzip.compress(text.encode()))
    scripts.run("IMPORT data.people;")
    assert scripts.rows("people")[0] == ("007", "Åsa", datetime(2024, 1, 2, 3, 4, 5, tzinfo=UTC), None)
    assert scripts.script.tables["people"].event_time == "event_time"


def test_other_spellings_are_followed_unless_they_are_ambiguous(scripts):
    scripts.lake.write("a.csv", "n;t\n1,5;28.11.2024 08:00\n2;01.02.2024 09:00\n")
    scripts.lake.write("b.csv", "n,t\n1,01/02/2024 08:00\n")
    scripts.run("CREATE TABLE A LIKE `a.csv`; CREATE TABLE B LIKE `b.csv`;")
    assert scripts.rows("A")[1] == (2.0, datetime(2024, 2, 1, 9, tzinfo=UTC))
    assert scripts.rows("B") == [(1, "01/02/2024 08:00")]


def test_check_writes_nothing_and_a_run_writes_what_can_be_edited(scripts):
    lake = scripts.lake
    scripts.records("data/rows.jsonl", {"n": 1})
    scripts.records("other/spare.jsonl", {"n": 1})
    scripts.records("quiet/rows2.jsonl", {"n": 1})
    lake.write("quiet/.nodiscovery", "")
    assert not scripts.mistakes("IMPORT data.rows;")
    assert not list(lake.root.rglob("*.sql"))
    scripts.run()
    assert sorted(path.name for path in lake.root.rglob("*.sql")) == ["rows.table.sql", "spare.table.sql"]
    definition = lake.root / "data/rows.table.sql"
    definition.write_text(definition.read_text().replace("BIGINT", "STRING"))
    assert scripts.run().rows("rows")[0][0] == "1"
    [refused] = (scripts.write("IMPORT quiet.rows2;"), lake.errors())[1]
    assert "quiet/.nodiscovery turns discovery off" in refused.hint


def test_the_files_of_a_data_object_get_no_definition(scripts):
    scripts.lake.write("src/rows.csv", "id\n1\n")
    scripts.lake.one_action(source="type = CsvFileDataObject")
    scripts.run("T := SELECT 1 AS n;")
    assert not list(scripts.lake.root.rglob("*.sql"))


def test_a_file_that_cannot_be_read_names_its_line(scripts):
    scripts.lake.write("data/rows.jsonl", '{"n": 1}\n{"n" 2}\n{"n": 3}\n')
    [found] = scripts.mistakes("IMPORT data.rows;")
    assert found.startswith("main.sqrl:1:8: cannot discover a table in data/rows.jsonl: data/rows.jsonl:2: malformed")
    scripts.lake.write("data/rows.jsonl", "")
    assert scripts.mistakes()[0].endswith("it holds no record")


def test_lines_cut_from_an_array(scripts):
    scripts.lake.write("rows.jsonl", '{"n": 1}\n{"n": 2}]\n')
    assert scripts.run("CREATE TABLE T LIKE `rows.jsonl`;").rows("T") == [(1,), (2,)]


def test_compile(scripts):
    scripts.records("data/rows.jsonl", {"n": 1})
    scripts.write("IMPORT data.rows AS Rows; /*+test */ T := SELECT n FROM Rows;")
    done = scripts.lake.cli("compile", "main.sqrl")
    assert (
        done.out == "Compiled main: 1 table, 0 exports, 1 test\nWrote data/rows.table.sql\nWrote build/main.graphqls\n"
    )
    assert "type Rows {" in (scripts.lake.root / "build/main.graphqls").read_text()
    scripts.write("T := SELECT x;")
    assert scripts.lake.cli("compile").status == 2


def test_an_unused_definition_that_is_not_utf8_is_named(scripts):
    scripts.records("data/rows.jsonl", {"id": 1})
    scripts.records("data/other.jsonl", {"id": 1})
    scripts.lake.write("old/people.table.sql", b"-- people\n-- caf\xe9\n")
    _, warnings = scripts.run("IMPORT data.rows;").project.write_discovered()
    assert [(one.message, one.line, one.column) for one in warnings] == [
        ("old/people.table.sql is not UTF-8 text", 2, 7)
    ]
