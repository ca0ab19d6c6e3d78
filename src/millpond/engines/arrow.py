"""Between Spark's types and Arrow's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa

from millpond.diagnostics import DataError
from millpond.sql import types as t

_TO_ARROW: dict[t.DataType, pa.DataType] = {
    t.VOID: pa.null(),
    t.BOOLEAN: pa.bool_(),
    t.TINYINT: pa.int8(),
    t.SMALLINT: pa.int16(),
    t.INT: pa.int32(),
    t.BIGINT: pa.int64(),
    t.FLOAT: pa.float32(),
    t.DOUBLE: pa.float64(),
    t.STRING: pa.string(),
    t.BINARY: pa.binary(),
    t.DATE: pa.date32(),
    t.TIMESTAMP: pa.timestamp("us", "UTC"),
    t.TIMESTAMP_NTZ: pa.timestamp("us"),
}
_FROM_ARROW: dict[pa.DataType, t.DataType] = {
    **{arrow: ours for ours, arrow in _TO_ARROW.items()},
    **dict.fromkeys((pa.null(), pa.large_string(), pa.string_view()), t.STRING),
    **dict.fromkeys((pa.large_binary(), pa.binary_view()), t.BINARY),
    pa.uint8(): t.SMALLINT,
    pa.uint16(): t.INT,
    pa.uint32(): t.BIGINT,
    pa.uint64(): t.DecimalType(20, 0),
    pa.float16(): t.FLOAT,
    pa.date64(): t.DATE,
}


class VariantScalar(pa.ExtensionScalar):  # type: ignore[misc]
    """One variant, which Python gets as JSON text."""

    def as_py(self, **_: object) -> str | None:
        from millpond.sql.spark.python.variants import variant_json

        if not self.is_valid:
            return None
        return variant_json((self.value["value"].as_py(), self.value["metadata"].as_py()), "UTC")


class VariantType(pa.ExtensionType):  # type: ignore[misc]
    """A column of variants in Spark's binary form."""

    def __init__(self) -> None:
        super().__init__(pa.struct([("value", pa.binary()), ("metadata", pa.binary())]), "millpond.variant")

    def __str__(self) -> str:
        return "variant"

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> VariantType:
        return cls()

    def __arrow_ext_scalar_class__(self) -> type[VariantScalar]:
        return VariantScalar


def arrow_type(type_: t.DataType) -> pa.DataType | None:
    """None for a type, such as an interval, whose Arrow form is left to the engine."""
    if isinstance(type_, t.DecimalType):
        return pa.decimal128(type_.precision, type_.scale)
    if isinstance(type_, t.ArrayType):
        return None if (element := arrow_type(type_.element)) is None else pa.list_(element)
    if isinstance(type_, t.MapType):
        key = arrow_type(type_.key)
        value = arrow_type(type_.value)
        return None if key is None or value is None or key == pa.null() else pa.map_(key, value)
    if isinstance(type_, t.StructType):
        fields = [(name, arrow_type(inner)) for name, inner in type_]
        return None if any(inner is None for _, inner in fields) else pa.struct(fields)
    return _TO_ARROW.get(type_)


def arrow_schema(schema: t.Schema) -> pa.Schema:
    """For a schema that can be stored."""
    return pa.schema([(name, arrow_type(type_)) for name, type_ in schema])


def conformed(batches: Iterable[pa.RecordBatch], given: pa.Schema, schema: t.Schema) -> pa.RecordBatchReader:
    """An engine's batches in the names and types that are the same for all engines."""
    types = [_result_type(type_, field.type) for (_, type_), field in zip(schema, given, strict=True)]
    target = pa.schema(zip(schema.names, types, strict=True))

    def cast() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            pairs = zip(batch.columns, types, strict=True)
            columns = [pa.nulls(len(values)) if to == pa.null() else values.cast(to) for values, to in pairs]
            yield pa.record_batch(columns, schema=target)

    return pa.RecordBatchReader.from_batches(target, cast())


def _result_type(type_: t.DataType, given: pa.DataType) -> pa.DataType:
    """Like `arrow_type`, for the types that only a query's result has too. `given` is the engine's own."""
    if (known := arrow_type(type_)) is not None:
        return known
    match type_:
        case t.VARIANT:
            return VariantType()
        case t.IntervalType() if not type_.in_months:
            return pa.duration("us")
        case t.ArrayType(element):
            return pa.list_(_result_type(element, given.value_type))
        case t.MapType(key, item) if key != t.VOID:
            return pa.map_(_result_type(key, given.key_type), _result_type(item, given.item_type))
        case t.StructType(fields):
            pairs = zip(fields, given, strict=True)
            return pa.struct([(name, _result_type(member, own.type)) for (name, member), own in pairs])
    return given


def spark_type(arrow: pa.DataType, name: str) -> t.DataType:
    if arrow in _FROM_ARROW:
        return _FROM_ARROW[arrow]
    if pa.types.is_timestamp(arrow):
        return t.TIMESTAMP if arrow.tz else t.TIMESTAMP_NTZ
    if pa.types.is_decimal(arrow) and arrow.precision <= 38:
        return t.DecimalType(arrow.precision, arrow.scale)
    if pa.types.is_fixed_size_binary(arrow):
        return t.BINARY
    if pa.types.is_dictionary(arrow):
        return spark_type(arrow.value_type, name)
    if pa.types.is_map(arrow):
        return t.MapType(spark_type(arrow.key_type, name), spark_type(arrow.item_type, name))
    if pa.types.is_struct(arrow):
        return t.StructType(tuple(t.Field(field.name, spark_type(field.type, name)) for field in arrow))
    if pa.types.is_nested(arrow) and not pa.types.is_union(arrow):
        return t.ArrayType(spark_type(arrow.value_type, name))
    raise DataError(f"column '{name}' has the type {arrow}, which Spark SQL lacks", hint="deliver it as text")


def spark_schema(schema: pa.Schema) -> t.Schema:
    return t.Schema(tuple(t.Field(field.name, spark_type(field.type, field.name)) for field in schema))


def write_parquet(data: pa.Table | pa.RecordBatchReader, path: Path) -> t.Schema:
    """Writes a working file in Spark's types. A value that would change on the way is an error."""
    import pyarrow.parquet as pq

    reader = pa.RecordBatchReader.from_stream(data)
    schema = spark_schema(reader.schema)
    target = arrow_schema(schema)
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    # A second thread encodes each batch while the next one is fetched.
    with pq.ParquetWriter(path, target, **options) as writer, ThreadPoolExecutor(1) as encoder:
        writing: Future[None] | None = None
        for batch in reader:
            columns = [_unchanged(values, field) for field, values in zip(target, batch.columns, strict=True)]
            if writing:
                writing.result()
            writing = encoder.submit(writer.write_batch, pa.record_batch(columns, schema=target))
        if writing:
            writing.result()
    return schema


def _unchanged(values: pa.Array, field: pa.Field) -> pa.Array:
    try:
        return values if values.type == field.type else values.cast(field.type)
    except pa.ArrowInvalid as error:
        raise DataError(f"column '{field.name}' cannot be taken in unchanged: {error}") from error
