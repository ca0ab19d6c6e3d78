from base64 import b64decode
from decimal import Decimal

import pyarrow as pa
import pytest
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from scratch_project import ordered, tuples

ROWS = {"id": [1, 1, 2], "Name": ["a", None, "c"], "seen": [5, 6, None]}
KEY = "0123456789abcdef"


def configure(lake, transformers, rows=ROWS):
    lake.one_action(f"type = CopyAction, transformers = [{transformers}]")
    lake.deliver(rows)


def result(lake, transformers, rows=ROWS):
    configure(lake, transformers, rows)
    assert lake.errors() == []
    lake.run(0)
    table = lake.project().sql("select * from out")
    return table.column_names, ordered(tuples(table))


CASES = {
    'FilterTransformer, filterClause = "seen > 5"': (["id", "Name", "seen"], [(1, None, 6)]),
    "WhitelistTransformer, columnWhitelist = [SEEN, id]": (["id", "seen"], [(1, 5), (1, 6), (2, None)]),
    "BlacklistTransformer, columnBlacklist = [name, seen]": (["id"], [(1,), (1,), (2,)]),
    'DeduplicateTransformer, rankingExpression = "seen desc"': (["id", "Name", "seen"], [(1, None, 6), (2, "c", None)]),
    'DeduplicateTransformer, rankingExpression = "id"': (["id", "Name", "seen"], [(1, "a", 5), (2, "c", None)]),
    "ConvertNullValuesTransformer": (["id", "Name", "seen"], [(1, "a", 5), (1, "na", 6), (2, "c", -1)]),
    "ConvertNullValuesTransformer, excludeColumns = [name], valueForNumber = 0": (
        ["id", "Name", "seen"],
        [(1, None, 6), (1, "a", 5), (2, "c", 0)],
    ),
    """AdditionalColumnsTransformer, additionalColumns.year = "year(referenceTimestamp)"
       additionalDerivedColumns.id = "id + year", renamedColumns.name = label, droppedColumns = [seen, year]""": (
        ["id", "label"],
        [(2025, None), (2025, "a"), (2026, "c")],
    ),
    'DataValidationTransformer, rules = [{ type = RowLevelValidationRule, condition = "seen > 5", errorMsg = old }]': (
        ["id", "Name", "seen", "errors"],
        [(1, None, 6, []), (1, "a", 5, ["old"]), (2, "c", None, [])],
    ),
    "RepartitionTransformer, numberOfTasksPerPartition = 2": (list(ROWS), [(1, None, 6), (1, "a", 5), (2, "c", None)]),
}


@pytest.mark.parametrize(("settings", "expected"), CASES.items(), ids=[case.split(",")[0] for case in CASES])
def test_transformer(lake, settings, expected):
    assert result(lake, f"{{ type = {settings} }}") == expected


def test_old_action_keys(lake):
    lake.one_action('type = CopyAction, filterClause = "id = 2", columnBlacklist = [seen]')
    lake.deliver(ROWS)
    lake.run()
    assert lake.delta() == [(2, "c")]


def test_standard_names(lake):
    names = {"ID": "id", "orderID": "order_id", "XMLFile": "xmlfile", "Net Price": "net_price", "_Größe é": "_groessee"}
    assert result(lake, "{ type = StandardizeColNamesTransformer }", {n: [1] for n in names})[0] == list(names.values())


def test_standard_types_keep_every_digit(lake):
    values = {"id": "99", "a": "9999999999", "b": "1.25", "c": "1234567.89", "d": "12345678901234567.89"}
    result(lake, "{ type = StandardizeDatatypesTransformer }", {n: [Decimal(v)] for n, v in values.items()})
    types = lake.project().sql("select * from out").schema.types
    assert types == [pa.int8(), pa.int64(), pa.float32(), pa.float64(), pa.decimal128(19, 2)]


def test_flattening(lake):
    rows = {"o": [{"p": {"q": 1}, "l": [1, 2]}, {"p": None, "l": []}], "id": [1, 2]}
    found = result(lake, "{ type = SparkFlattenDfTransformer, enableExplode = true }", rows)
    assert found == (["id", "o_l", "o_p_q"], [(1, 1, 1), (1, 2, 1), (2, None, None)])


@pytest.mark.parametrize("algorithm", ["GCM", "ECB"])
def test_encryption(lake, algorithm):
    settings = f"key = {KEY}, algorithm = {algorithm}"
    encrypt = f"{{ type = EncryptColumnsTransformer, encryptColumns = [name], {settings} }}"
    decrypt = f"{{ type = DecryptColumnsTransformer, decryptColumns = [name], {settings} }}"
    secret = b64decode(result(lake, encrypt)[1][-1][1])
    assert (
        AESGCM(KEY.encode()).decrypt(secret[:128], secret[128:], None) == b"c"
        if algorithm == "GCM"
        else len(secret) == 16
    )
    assert result(lake, f"{encrypt}, {decrypt}")[1] == [(1, None, 6), (1, "a", 5), (2, "c", None)]
    configure(lake, f"{encrypt}, {decrypt.replace(KEY, KEY[::-1])}")
    assert "not encrypted with this key" in lake.failure()


def test_debugging_prints_and_changes_nothing(lake):
    configure(lake, "{ type = DebugTransformer, show = true, showOptions.numRows = 1 }")
    assert "### load: src\nid: bigint\nName: string\nseen: bigint\n(1, 'a', 5)\nrun" in lake.cli("run").err
    assert len(lake.delta()) == 3


def test_a_wrapped_transformer(lake):
    lake.deliver(ROWS)
    lake.configure("""
        dataObjects.src { type = ParquetFileDataObject, path = src }
        dataObjects.out { type = ParquetFileDataObject, path = out }
        actions.load { type = CustomDataFrameAction, inputIds = [src], outputIds = [out], transformers = [
          { type = DfTransformerWrapperDfsTransformer
            transformer { type = FilterTransformer, filterClause = "id = 2" } }
          { type = SQLDfsTransformer, code.out = "select name from src" }
        ] }
    """)
    lake.run()
    assert lake.sql("select * from out") == [("c",)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("BlacklistTransformer, columnBlacklist = [nmae]", "did you mean 'Name'?"),
        ('FilterTransformer, filterClause = "sen > 1"', "did you mean 'seen'?"),
        ('DeduplicateTransformer, rankingExpression = "seen asc"', "the highest rank always wins"),
        ("ColumnsTransformer, renamedColumns.x = y", "column 'x' is not among"),
    ],
)
def test_mistakes(lake, settings, message):
    configure(lake, f"{{ type = {settings} }}")
    [error] = lake.errors()
    assert message in str(error)
    assert error.line == 4


def test_scripts_hand_on_their_parameters(lake):
    lake.configure("""
        dataObjects { made { type = CsvFileDataObject, path = made }, out { type = ParquetFileDataObject, path = out } }
        actions.load { type = CopyAction, inputId = made, outputId = out }
        actions.make { type = CustomScriptAction, inputIds = [], outputIds = [made], scripts = [
          { type = CmdScript, linuxCmd = "echo param2=$HOME param1=id other=x" }
          { type = CmdScript, linuxCmd = "sh make.sh" }
        ] }
    """)
    lake.write("make.sh", 'mkdir -p made; printf "%s\\n" "$@" > made/a.csv')
    lake.run()
    assert lake.sql("select id from out") == [("$HOME",)]
    lake.write("make.sh", "exit 3")
    assert "sh ended with status 3" in lake.failure()


def test_a_literal_key_is_not_shown(lake):
    configure(lake, f"{{ type = EncryptColumnsTransformer, encryptColumns = [nmae], key = {KEY} }}")
    assert KEY not in lake.cli("config").out + lake.cli("check").err
