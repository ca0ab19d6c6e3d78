from decimal import Decimal
from textwrap import dedent

import pytest

import millpond

CLASS = 'type = ScalaClassSparkDfTransformer, className = com.example.Double, options.by = "2"'


def transforming(lake, transformer, python=None, file="steps.py"):
    lake.one_action(f"type = CopyAction, transformers = [{{ {transformer} }}]", target="type = ParquetFileDataObject")
    lake.deliver({"id": [1, 2, 2], "v": ["a", "b", None]})
    if python:
        lake.write(file, dedent(python).lstrip())


@pytest.mark.parametrize(
    ("file", "python"),
    [
        ("com/example.py", "def Double(table):\n  return {'id': [n * 2 for n in table['id'].to_pylist()]}"),
        (
            "com/example/Double.py",
            "class Double:\n  def __init__(self, options): self.by = options['by']\n"
            "  def transform(self, table, context): return context.sql(f'select id * {self.by} id from t', t=table)",
        ),
        (
            "any.py",
            "import pyarrow as pa, pyarrow.compute as pc\ndef Double(rows: pa.RecordBatchReader, context):\n"
            "  for batch in rows: yield {'id': pc.multiply(batch['id'], int(context.options['by']))}",
        ),
    ],
    ids=["function", "class", "stream"],
)
def test_a_scala_class_is_replaced_by_one_file(lake, file, python):
    transforming(lake, CLASS)
    assert "`def Double(table, context) -> pyarrow.Table`" in lake.failure()
    lake.write(file, python)
    assert [found for found in lake.project().check() if found.severity != "note"] == []
    lake.run()
    assert lake.sql("select * from out") == [(2,), (4,), (4,)]


def test_inline_scala_is_replaced_by_a_function_named_after_its_action(lake):
    transforming(
        lake, 'type = ScalaCodeSparkDfTransformer, code = "df => df"', "def load(t): return [{'a': 1}, {'b': 2}]"
    )
    lake.run()
    assert lake.sql("select * from out") == [(None, 2), (1, None)]


def test_errors_show_the_users_line_and_checking_runs_nothing(lake):
    transforming(lake, CLASS, "open(__file__ + '.ran', 'w')\ndef Double(table):\n    return 1 / 0\n")
    assert lake.errors() == []
    assert not (lake.root / "steps.py.ran").exists()
    assert lake.failure().startswith("steps.py:3:5: error: com.example.Double failed: ZeroDivisionError")
    lake.write("steps.py", "def Double(table):\n    return (\n")
    assert [(error.file, error.line) for error in lake.errors()] == [("steps.py", 2)]


def test_a_data_object_of_ones_own(lake):
    lake.one_action(
        "type = CopyAction, executionMode.type = DataObjectStateIncrementalMode",
        source="type = com.example.Counter, limits { last = 2 }",
        target="type = ParquetFileDataObject, saveMode = Append",
    )
    source = """
        class Counter:
            def read(self, context):
                return {"id": [0]}
            def read_increment(self, cursor, context):
                if cursor != context.options["limits"]["last"]:
                    return {"id": [(cursor or 0) + 1]}, (cursor or 0) + 1
    """
    lake.write("sources.py", dedent(source))
    assert [lake.run().actions["load"].state for _ in range(3)] == ["succeeded", "succeeded", "skipped"]
    assert lake.sql("select * from out union all select * from src") == [(0,), (1,), (2,)]


def test_creators_sinks_and_several_inputs(lake):
    lake.configure("""
        dataObjects {
          one { type = CustomDfDataObject, creator { className = a.One, options.n = 1 } }
          two-b { type = CustomDfDataObject, creator.scalaCode = "..." }
          sink { type = Sink }
          text { type = CustomFileDataObject, creator.className = a.Words }
          copy { type = RawFileDataObject, path = copy }
        }
        actions.move { type = FileTransferAction, inputId = text, outputId = copy }
        actions.both { type = CustomDataFrameAction, inputIds = [one, two-b], outputIds = [sink], transformers = [
          { type = ScalaClassSparkDfsTransformer, className = a.Both, renamedInputIds.two-b = two }
        ] }
    """)
    source = """
        import pyarrow as pa
        def One(context): return {"n": [context.options["n"]]}
        def two_b(): return {"n": ["2"]}
        def Words(): return "words"
        def Both(tables): return {"sink": pa.concat_tables([tables["one"], tables["two"]])}
        class Sink:
            def write(self, table, context): (context.project / "sunk").write_text(str(table.to_pydict()))
    """
    lake.write("code.py", dedent(source))
    lake.run()
    assert (lake.root / "sunk").read_text() == "{'n': ['1', '2']}"
    assert lake.files("copy") == {"custom": b"words"}


def test_functions_in_sql(lake):
    lake.one_action(sql="select plus(id) + 1 as id, plain(id) as a, Money(v) as b from src")
    lake.configure(
        '''
        global.pythonUDFs {
          plus { options.n = 10, pythonCode = """
            |def plus(x: int) -> int | None:
            |    return x + int(options["n"])""" }
          plain.pythonFile = functions.py
        }
        global.sparkUDFs.money.className = com.example.Money
        ''',
        "global.conf",
    )
    source = (
        'import decimal\ndef plain(x): return x * 2\ndef Money(v) -> "decimal(5,2)": return v and decimal.Decimal(v)'
    )
    lake.write("functions.py", source)
    lake.deliver({"id": [1, 2], "v": ["1.5", None]})
    lake.run()
    assert lake.delta() == [(12, "2", Decimal("1.50")), (13, "4", None)]


SCRIPT = """
    from pyspark.sql import Window, functions as F
    from pyspark.sql.functions import col
    from pyspark.sql.types import IntegerType
    totals = inputDf.groupBy("id").agg(F.count("*").alias("n"), F.max("v")).withColumnRenamed("max(v)", "top")
    totals.createOrReplaceTempView("totals")
    df = (
        inputDf.withColumn("Half", inputDf.id / 2 + 0.25)
        .withColumn("rank", F.row_number().over(Window.partitionBy("id").orderBy(F.desc("v"))))
        .join(session.sql("select * from totals"), "id", "left")
        .filter(~col("id").isin(7, 8) & (col("rank") <= int(options["most"])))
        .withColumn("v", F.when(col("v").isNull(), "none").otherwise(F.concat_ws("-", F.upper("v"), "top")))
    )
    setOutputDf(df.select(col("id").cast(IntegerType()).alias("id"), "v", df.Half, "n").drop("nothing"))
"""


def test_a_pyspark_script(lake):
    transforming(lake, "type = PythonCodeDfTransformer, file = steps.py, options.most = 2", SCRIPT)
    lake.run()
    assert lake.project().sql("select * from out").column_names == ["id", "v", "Half", "n"]
    assert lake.sql("select * from out") == [(1, "A-a", 0.75, 1), (2, "B-b", 1.25, 2), (2, "none", 1.25, 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inputDf.rdd", "PySpark's DataFrame.rdd needs Spark"),
        ("from pyspark.sql.functions import udf", "PySpark's udf needs Spark"),
        ("inputDf.dropDuplicates(['id'])", "arbitrary row"),
        ("inputDf.withColumn('id', inputDf.id + 1).filter(inputDf.id > 1)", "another DataFrame"),
        ("inputDf.select(inputDf.id + 1)", "without .alias"),
        ("inputDf.select('idd')", "idd"),
    ],
)
def test_check_says_what_a_script_cannot_do_on_duckdb(lake, line, message):
    transforming(lake, f'type = PythonCodeDfTransformer, code = """\n|x = 1\n|{line}\n"""')
    [error] = lake.errors()
    assert message in error.message
    assert error.line == 6
    assert [found for found in lake.project().check(engine="spark") if found.severity == "error"] == []


def test_somebody_elses_project_is_checked_without_running_its_code(lake):
    transforming(lake, 'type = PythonCodeDfTransformer, code = "1 / 0"')
    lake.configure('global.pythonUDFs.f.pythonCode = "1 / 0"', "global.conf")
    assert "ZeroDivisionError" in lake.errors()[0].message
    assert [found for found in millpond.load(lake.root, confined=True).check() if found.severity == "error"] == []
