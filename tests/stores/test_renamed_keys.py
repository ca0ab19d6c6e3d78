"""Under a declared schema, a key that the source has renamed fails the load, and one that is optional does not."""

import gzip
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from one_source import read, refusal

NEW = "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode"
TABLE = "type = DeltaLakeTableDataObject, table.name = out, saveMode = Append"


def elements(record):
    items = ((key, item) for key, value in record.items() for item in (value if isinstance(value, list) else [value]))
    return "".join(f"<{key}>{elements(item) if isinstance(item, dict) else item or ''}</{key}>" for key, item in items)


def document(type_, *records):
    if type_ == "Json":
        return "\n".join(map(json.dumps, records))
    return f"<ROWS>{elements({'ROW': list(records)})}</ROWS>"


@pytest.mark.parametrize("type_", ["Json", "Xml"])
@pytest.mark.parametrize(
    ("column", "shape", "path"),
    [
        ("amount int", lambda key: {key: 5}, ""),
        ("a struct<n: int, amount: int>", lambda key: {"a": {"n": 1, key: 5}}, "a."),
        ("a array<struct<n: int, amount: int>>", lambda key: {"a": [{"n": 1, key: 5}]}, "a."),
    ],
    ids=["column", "struct", "array"],
)
def test_a_key_that_other_files_have_is_missed(lake, type_, column, shape, path):
    lake.write("src/1", document(type_, {"id": 1, "unused": 1, **shape("amount")}))
    later = document(type_, {"id": 2, "unused": 1, **shape("total")})
    message = refusal(lake, later, f'schema = "id int, {column}"', type_)
    assert f"lacks the column '{path}amount', and has '{path}total'" in message
    setting = f'allowMissingColumns = ["{path}amount"]'
    assert setting in message
    assert len(read(lake, later, f'schema = "id int, {column}", {setting}', type_)) == 2


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_renamed_key_stops_an_increment_until_the_schema_has_both(lake, is_replaced):
    lake.one_action(NEW, source='type = JsonFileDataObject, schema = "id int, amount int"', target=TABLE)
    lake.write("src/a.json", '{"id": 1, "amount": 5}')
    lake.run()
    lake.write("src/a.json" if is_replaced else "src/b.json", '{"id": 2, "total": 7}')
    assert "add 'total' to 'schema'" in lake.failure()
    source = 'type = JsonFileDataObject, schema = "id int, amount int, total int"'
    lake.one_action(NEW, source=source, target=TABLE, sql="select id, coalesce(amount, total) amount from src")
    lake.run(accept_changes=True)
    assert lake.delta() == [(1, 5), (2, 7)]


@pytest.mark.parametrize("key", ["unitPrice", "unit_prise", "uprice"])
def test_a_near_miss_is_refused_in_the_first_file(lake, key):
    content = document("Json", {"id": 1, key: 5})
    assert f"has '{key}'" in refusal(lake, content, 'schema = "id int, unit_price int"', "Json")


@pytest.mark.parametrize("type_", ["Json", "Xml"])
def test_optional_keys_are_null(lake, type_):
    schema = 'schema = "id int, note string"'
    assert read(lake, document(type_, {"id": 1, "unused": 1}), schema, type_) == [(1, None)]
    lake.write("src/2", document(type_, {"id": 2, "note": "x", "unused": 1}))
    lake.write("src/3", document(type_, {"id": 3, "note": None, "added": 1}))
    lake.write("src/4", document(type_, {"id": 4}))
    assert lake.sql("select * from src") == [(1, None), (2, "x"), (3, None), (4, None)]


def test_a_column_that_some_parquet_files_have_renamed(lake):
    def parquet(**columns):
        pq.write_table(pa.table(columns), buffer := io.BytesIO())
        return buffer.getvalue()

    lake.write("src/1.parquet", parquet(id=[1], amount=[5]))
    later = parquet(id=[2], total=[7])
    assert "add 'total' to 'schema'" in refusal(lake, later, 'schema = "id long, amount long"', "Parquet")
    assert read(lake, later, 'schema = "id long, amount long, total long"', "Parquet") == [(1, 5, None), (2, None, 7)]


def test_large_files_are_parsed_once_and_refused_alike(lake, monkeypatch):
    monkeypatch.setattr("millpond.stores.files.formats.json._WORTH_CACHING", range(2**20))
    settings = 'schema = "id int, a array<struct<n: int>>", filenameColumn = file'
    [(*values, file)] = read(lake, '{"id": 1, "a": [{"n": 2}]}', settings, "Json")
    assert values == [1, [{"n": 2}]] and file.endswith("src/a.json")
    faults = {'{"id": 1.5}': "column 'id'", '{"id": ': "malformed JSON", '{"error": 1}': "the record has none"}
    for record, problem in faults.items():
        assert f"src/a.json:2: {problem}" in refusal(lake, f'{{"id": 1}}\n{record}', settings, "Json")


@pytest.mark.both_engines
def test_a_key_that_is_renamed_within_a_file_stops_an_increment_until_the_schema_has_both(lake):
    lake.one_action(NEW, source='type = JsonFileDataObject, schema = "id int, amount int"', target=TABLE)
    lake.write("src/a.json", '{"id": 1, "amount": 5}')
    lake.run()
    lake.write("src/b.json", document("Json", {"id": 2, "amount": 6}, {"id": 3, "total": 7}))
    assert "lacks the column 'amount' from some record on, and has 'total'" in lake.failure()
    source = 'type = JsonFileDataObject, schema = "id int, amount int, total int"'
    lake.one_action(NEW, source=source, target=TABLE, sql="select id, coalesce(amount, total) amount from src")
    lake.run(accept_changes=True)
    assert lake.delta() == [(1, 5), (2, 6), (3, 7)]


@pytest.mark.parametrize("form", ["lines", "array", "gzip"])
def test_a_nested_key_that_is_renamed_far_into_the_only_file_is_refused(lake, form):
    records = [{"id": id_, "a": {"amount" if id_ < 3000 else "total": 5}} for id_ in range(6000)]
    text = json.dumps(records, indent=1) if form == "array" else document("Json", *records)
    content = gzip.compress(text.encode()) if form == "gzip" else text
    schema = 'schema = "id int, a struct<amount: int>"'
    assert 'allowMissingColumns = ["a.amount"]' in refusal(lake, content, schema, "Json")
    assert len(read(lake, content, f'{schema}, allowMissingColumns = ["a.amount"]', "Json")) == 6000


@pytest.mark.parametrize(
    "rest",
    [
        [{"mail": "a"}, {"phone": "b"}],
        [{"mail": "a"}, {"phone": "b"}] * 20,
        [{"mail": "a"}] * 20 + [{"visits": 3}] * 20,
        [{"mail": "a"}] * 20 + [{}] * 20 + [{"phone": "b"}],
        [{"mail": "a"}] * 20 + [{"mail": "a", "phone": "b"}, {"phone": "b"}],
    ],
    ids=["few", "in turn", "another type", "with neither", "with both"],
)
def test_records_of_several_shapes_in_one_file_are_no_rename(lake, rest):
    content = document("Json", *({"id": id_, **more} for id_, more in enumerate(rest)))
    expected = [(id_, more.get("mail")) for id_, more in enumerate(rest)]
    assert read(lake, content, 'schema = "id int, mail string"', "Json") == expected


MERGED = "type = DeltaLakeTableDataObject, table { name = out, primaryKey = [id] }, saveMode = Merge"


def replace_file(lake, type_, records):
    lake.write("src/a", document(type_, *({"id": id_, **more} for id_, more in records.items())))


@pytest.mark.parametrize("type_", ["Json", "Xml"])
@pytest.mark.parametrize("choice", ["renamed", pytest.param("optional", marks=pytest.mark.duckdb_only("as the other"))])
def test_a_renamed_optional_key_wipes_no_stored_value(lake, type_, choice):
    source = f'type = {type_}FileDataObject, schema = "id int, phone string%s"'
    lake.one_action(source=source % "", target=MERGED)
    replace_file(lake, type_, {1: {"phone": "5"}, 2: {}})
    lake.run()
    replace_file(lake, type_, {1: {"mobile": "5"}, 2: {}})
    assert "lacks the column 'phone', and has 'mobile'" in lake.failure()
    assert lake.delta() == [(1, "5"), (2, None)]
    if choice == "renamed":
        sql = "select id, coalesce(phone, mobile) phone from src"
        lake.one_action(source=source % ", mobile string", target=MERGED, sql=sql)
    else:
        lake.one_action(source=f'{source % ""}, allowMissingColumns = ["phone"]', target=MERGED)
    lake.run()
    assert lake.delta() == [(1, "5" if choice == "renamed" else None), (2, None)]


def every_other(ids, key, value):
    return {id_: {key: value(id_)} if id_ % 2 else {} for id_ in ids}


@pytest.mark.parametrize("target", [MERGED, TABLE], ids=["merge", "append"])
@pytest.mark.parametrize(
    ("column", "first", "later"),
    [
        ("old decimal(5,2)", {1: {"old": 2.5}}, {1: {"new": 2.5}}),
        ("old timestamp", {1: {"old": "2024-01-01T10:00:00Z"}}, {1: {"new": "2024-01-01T10:00:00Z"}}),
        ("old struct<zip: string>", {1: {"old": {"zip": "a"}}}, {1: {"new": {"zip": "a"}}}),
        ("a array<struct<n: int, old: int>>", {1: {"a": [{"n": 1, "old": 7}]}}, {1: {"a": [{"n": 1, "new": 7}]}}),
        (
            "old string",
            every_other(range(6), "old", "abcdef".__getitem__),
            dict(enumerate(({"new": v} for v in "bdf"), 7)),
        ),
        ("old string", {1: {"old": "a"}, 2: {"old": "b"}}, {1: {"old": "a"}, 3: {}, 4: {}, 2: {"new": "b"}}),
    ],
    ids=["number", "time", "struct", "in an array", "known values", "within a file"],
)
@pytest.mark.duckdb_only("the values are compared in Python")
def test_the_values_of_an_optional_key_show_its_new_name(lake, target, column, first, later):
    lake.one_action(NEW, source=f'type = JsonFileDataObject, schema = "id int, {column}"', target=target)
    replace_file(lake, "Json", {**first, 99: {}})
    lake.run()
    replace_file(lake, "Json", later)
    assert "new', which the schema lacks" in lake.failure()


@pytest.mark.parametrize(
    "later",
    [
        {1: {"note": "call back"}},
        {7: {"born_in": "Bern"}},
        {1: {"visits": 3, "active": True}},
        {1: {"note": "Bern"}, 3: {"note": "x"}, 5: {"note": "y"}},
        every_other(range(10, 60), "note", "n{}".format),
        {1: {"city": None, "born_in": "Bern"}},
        {1: {"": "x", "a": {"": 1}, "b": [1, {"c": []}], "d": {}, "e": [], "note": 1}, 3: {"note": "y", "B": 2}},
    ],
    ids=["other values", "of another record", "a common value", "one by chance", "as frequent", "null", "odd keys"],
)
@pytest.mark.duckdb_only("the values are compared in Python")
def test_unrelated_keys_beside_a_missing_optional_one_are_no_rename(lake, later):
    lake.one_action(source='type = JsonFileDataObject, schema = "id int, city string, vip boolean"', target=MERGED)
    cities = every_other(range(6), "city", {1: "Bern", 3: "Oslo", 5: "Lyon"}.get)
    replace_file(lake, "Json", cities | {1: {"city": "Bern", "vip": True}})
    lake.run()
    replace_file(lake, "Json", later)
    lake.run()
    assert [row for row in lake.delta() if row[0] in later] == [(id_, None, None) for id_ in later]
