"""Pieces of the projects that the tests of runs share."""

import re

NEW = "executionMode.type = DataObjectStateIncrementalMode"
DIFF = "executionMode.type = PartitionDiffMode"
APPEND = "saveMode = Append"
BY_DAY = "partitions = [d]"
_FAILS = "assert_true(not ({condition}), 'broken on purpose') is null"


def csv(id_, more="", schema="id int, v string"):
    declared = f'schema = "{schema}"' if schema else ""
    return f"dataObjects.{id_} {{\n type = CsvFileDataObject, path = {id_}\n {declared}\n {more}\n}}\n"


def parquet(id_, more=""):
    return f"dataObjects.{id_} {{\n type = ParquetFileDataObject, path = {id_}\n {more}\n}}\n"


def delta(id_, more="", key="id"):
    table = f"table {{ name = {id_}, primaryKey = [{key}] }}"
    return f"dataObjects.{id_} {{\n type = DeltaLakeTableDataObject, path = {id_}, {table}\n {more}\n}}\n"


def copy(source, target, more="", sql=None, kind="CopyAction"):
    """The action `to-TARGET`."""
    query = f'transformers = [{{ type = SQLDfTransformer, code = """{sql}""" }}]' if sql else ""
    return f"actions.to-{target} {{\n type = {kind}, inputId = {source}, outputId = {target}\n {more}\n {query}\n}}\n"


def custom(id_, inputs, queries, more=""):
    code = "\n".join(f'{name} = """{query}"""' for name, query in queries.items())
    return f"""actions.{id_} {{
      type = CustomDataFrameAction, inputIds = [{inputs}], outputIds = [{", ".join(queries)}]
      transformers = [{{ type = SQLDfsTransformer, code {{ {code} }} }}]
      {more}
    }}\n"""


def breakable(source, condition="true"):
    """A query that fails for rows that meet a condition."""
    return f"select * from {source} where {_FAILS.format(condition=f'id is not null and {condition}')}"


def declare(lake, *pieces):
    lake.write("lake.conf", "".join(pieces))


def arrive(lake, name, *ids, value="a"):
    return lake.write(name, "id,v\n" + "".join(f"{id_},{value}\n" for id_ in ids))


def ids(lake, id_):
    return [row[0] for row in lake.sql(f"select id from {id_}")]


def states(result):
    return {id_: action.state for id_, action in result.actions.items()}


def messages(lake):
    return re.sub(r"\s+", " ", "\n".join(map(str, lake.errors())))
