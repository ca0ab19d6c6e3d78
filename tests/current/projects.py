"""Short declarations for the examples, and outputs in each kind of store."""

import shutil

import pytest

import millpond

STATE = "executionMode.type = DataObjectStateIncrementalMode"
DIFF = "executionMode.type = PartitionDiffMode"
BY_DAY = "partitions = [day]"
APPEND = "saveMode = Append"
KEY = "table.primaryKey = [id]"
MERGE = f"saveMode = Merge, {KEY}"
_STORES = {
    "delta": 'type = DeltaLakeTableDataObject, path = "lake/{0}", table.name = {0}',
    "parquet": 'type = ParquetFileDataObject, path = "lake/{0}"',
    "sqlite": "type = JdbcTableDataObject, connectionId = db, table.name = {0}",
    "iceberg": "type = IcebergTableDataObject, connectionId = ice, table.name = {0}",
}
_ICEBERG = pytest.param("iceberg", marks=pytest.mark.slow)

in_every_store = pytest.mark.parametrize("store", ["delta", "parquet", "sqlite", _ICEBERG])
in_partitioned_stores = pytest.mark.parametrize("store", ["delta", "parquet", _ICEBERG])
in_versioned_stores = in_partitioned_stores
in_keyed_stores = pytest.mark.parametrize("store", ["delta", "sqlite", _ICEBERG])


def _block(path, *settings):
    return f"{path} {{ {', '.join(filter(None, settings))} }}"


def source(id_="src", *settings, schema="id int, n int"):
    return _block(f"dataObjects.{id_}", f'type = CsvFileDataObject, path = {id_}, schema = "{schema}"', *settings)


def table(id_, *settings, store="delta"):
    return _block(f"dataObjects.{id_}", _STORES[store].format(id_), *settings)


def copy(input_, output, *settings, sql=None, type_="CopyAction", id_=None):
    """The action `to_OUTPUT`."""
    transformers = sql and f'transformers = [{{ type = SQLDfTransformer, code = "{sql}" }}]'
    ends = f"type = {type_}, inputId = {input_}, outputId = {output}"
    return _block(f"actions.{id_ or f'to_{output}'}", ends, transformers, *settings)


def join(inputs, output, sql, *settings):
    ends = f"type = CustomDataFrameAction, inputIds = [{inputs}], outputIds = [{output}]"
    transformers = f'transformers = [{{ type = SQLDfsTransformer, code.{output} = "{sql}" }}]'
    return _block(f"actions.to_{output}", ends, transformers, *settings)


def declare(lake, *blocks):
    text = "\n".join(blocks)
    folder = lake.root / "lake"
    folder.mkdir(exist_ok=True)
    if "connectionId = db" in text:
        text += '\nconnections.db { type = JdbcTableConnection, url = "jdbc:sqlite:lake/lake.db" }'
    if "connectionId = ice" in text:
        catalog = f'type = sql, uri = "sqlite:///{folder}/catalog.db", warehouse = "file://{folder}/ice"'
        text += f"\nconnections.ice {{ type = IcebergTableConnection, db = shop, catalogOptions {{ {catalog} }} }}"
    lake.write("lake.conf", text)


def daily(lake, *blocks, mode=DIFF, store="delta", stg="", sql=None):
    """`src` is loaded into `stg`, both by day."""
    load = copy("src", "stg", mode, sql=sql)
    declare(lake, source("src", BY_DAY), table("stg", BY_DAY, stg, store=store), load, *blocks)


def incremental(lake, *blocks, mode=STATE, store="delta", sql="select id, n from src"):
    """`src` is appended to `log`."""
    declare(lake, source(), table("log", APPEND, store=store), copy("src", "log", mode, sql=sql), *blocks)


def edit(lake, old, new, name="lake.conf"):
    text = (lake.root / name).read_text()
    assert old in text
    lake.write(name, text.replace(old, new))


def send(lake, path, *rows):
    lake.write(path, "id,n\n" + "".join(f"{id_},{n}\n" for id_, n in rows))


def send_day(lake, day, *rows):
    send(lake, f"src/day={day}/a.csv", *rows)


def remove(lake, folder):
    shutil.rmtree(lake.root / folder)


def rows(lake, id_):
    return lake.sql(f"select id, n from {id_}")


def worked(result):
    return sorted(id_ for id_, action in result.actions.items() if action.state != "skipped")


def planned(lake, **options):
    return {id_: action.work for id_, action in lake.project().plan(**options).actions.items()}


def stop(lake, action, *arguments, **options):
    """Runs, and gives the message with which this action fails."""
    with pytest.raises(millpond.RunFailedError) as caught:
        lake.run(*arguments, **options)
    assert caught.value.result.actions[action].state == "failed"
    return str(caught.value)


def run_or_refresh(lake, *arguments):
    """For what may be repaired or refused: a refusal must name a way out, and that must work."""
    try:
        lake.run(*arguments)
    except millpond.RunFailedError as error:
        assert "--full-refresh" in str(error)
        lake.run(*arguments, full_refresh=True, force=True)
