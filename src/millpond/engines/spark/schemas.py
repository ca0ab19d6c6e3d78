"""From PySpark's types to ours."""

from __future__ import annotations

from pyspark.sql import types as spark

from millpond.sql import types as t


def schema_of(struct: spark.StructType) -> t.Schema:
    return t.Schema(tuple(t.Field(field.name, _type(field.dataType)) for field in struct.fields))


def _type(type_: spark.DataType) -> t.DataType:
    if isinstance(type_, spark.StructType):
        return schema_of(type_)
    if isinstance(type_, spark.ArrayType):
        return t.ArrayType(_type(type_.elementType))
    if isinstance(type_, spark.MapType):
        return t.MapType(_type(type_.keyType), _type(type_.valueType))
    if isinstance(type_, spark.DecimalType):
        return t.DecimalType(type_.precision, type_.scale)
    if isinstance(type_, spark.StringType | spark.CharType | spark.VarcharType):
        return t.STRING
    name = type_.simpleString()
    if name.startswith("interval "):
        return t.IntervalType(name.split()[1], name.split()[-1])
    return t.Primitive(name)  # Also those that only Spark has, such as `variant`, which no store accepts.
