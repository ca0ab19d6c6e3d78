"""The stores that tests/stores/test_every_store.py is run on."""

from collections.abc import Callable
from dataclasses import dataclass, field

from file_servers import place

NESTED = {"array", "struct", "map"}


@dataclass
class StoreCase:
    name: str
    configure: Callable
    """Given pytest's `request`, HOCON that defines `dataObjects.out`. `SCHEMA` in it stands for the rows' DDL."""
    lacks: set = field(default_factory=set)
    """Columns of the round trip that it cannot hold by nature."""
    gaps: dict = field(default_factory=dict)
    """Why it fails a test, by the test's name."""
    widens: dict = field(default_factory=dict)
    """The type that a column comes back as."""
    batch_sizes: dict = field(default_factory=dict)
    """Constants, by dotted name, to make small so that a few megabytes are many batches."""
    wraps: bool = False
    """It holds the rows in one column, `value`, and can only be appended to."""


def in_database(kind):
    table = "dataObjects.out { type = JdbcTableDataObject, connectionId = db, table.name = sales, jdbcFetchSize = 200 }"
    return lambda request: request.getfixturevalue(kind).connection() + table


def in_folder(type_):
    return lambda _: f"dataObjects.out {{ type = {type_}, path = out, table.name = out }}"


def in_iceberg_catalog(request):
    root = request.getfixturevalue("lake").root
    return f"""
        connections.ice {{
          type = IcebergTableConnection, db = shop
          catalogOptions {{ type = sql, uri = "sqlite:///{root}/catalog.db", warehouse = "file://{root}/out" }}
        }}
        dataObjects.out {{ type = IcebergTableDataObject, connectionId = ice, table.name = out }}
    """


def in_iceberg_on_s3(request):
    connection, _ = place("s3", request)
    table = "dataObjects.out { type = IcebergTableDataObject, connectionId = server, table.name = out }"
    return f"{connection.replace('HadoopFileConnection', 'IcebergTableConnection')}\n{table}"


def in_topic(request):
    brokers, producer = request.getfixturevalue("kafka")
    producer.list_topics("sales", timeout=30)
    return f"""
        connections.cluster {{ type = KafkaConnection, brokers = "{brokers}", options.compression.type = zstd }}
        dataObjects.out {{
          type = KafkaTopicDataObject, connectionId = cluster, topicName = sales
          valueType = Json, valueSchema = "SCHEMA", selectCols = [value]
        }}
    """


_SMALL = {"tinyint": "int", "smallint": "int"}
_ICEBERG = {"millpond.stores.tables.iceberg.staged._FILE_BYTES": 2**20}
CASES = [
    StoreCase("delta", in_folder("DeltaLakeTableDataObject")),
    StoreCase("iceberg", in_folder("IcebergTableDataObject"), widens=_SMALL, batch_sizes=_ICEBERG),
    StoreCase("iceberg-s3", in_iceberg_on_s3, widens=_SMALL, batch_sizes=_ICEBERG),
    StoreCase("iceberg-catalog", in_iceberg_catalog, widens=_SMALL, batch_sizes=_ICEBERG),
    StoreCase(
        "sqlite",
        in_database("sqlite"),
        NESTED,
        widens={**dict.fromkeys(("tinyint", "smallint", "int"), "bigint"), "float": "double"},
    ),
    StoreCase(
        "postgres",
        in_database("postgres"),
        {"struct", "map"},
        widens={"tinyint": "smallint"},
        batch_sizes={"millpond.stores.tables.jdbc.postgres._BATCH_BYTES": 2**19},
    ),
    StoreCase("mariadb", in_database("mariadb"), NESTED),
    StoreCase("kafka", in_topic, batch_sizes={"millpond.stores.kafka.client._BATCH_BYTES": 2**19}, wraps=True),
]
