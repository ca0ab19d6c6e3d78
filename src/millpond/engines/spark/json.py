"""Reads JSON as DuckDB does.

Spark's own reader drops whatever follows the first value of a line or a document, so the files are read as text and
parsed as arrays. One job first tells the files with an object on each line from documents, and from those that Spark
would misread.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyspark.sql import Column, DataFrame
from pyspark.sql.connect import functions as f

from millpond import sql
from millpond.engines.spark.scans import MALFORMED, NUMBER, Reading, column
from millpond.sql import types as t

MAX_DOCUMENT_BYTES = 32 * 2**20
"""One task holds a whole document. DuckDB streams a larger one."""
_GZIP_RATIO = 10
_STRICT = {"mode": "FAILFAST", "allowSingleQuotes": "false", "columnNameOfCorruptRecord": "_mp_corrupt"}
_UP_TO_NEXT_OBJECT = r'\G((?:[^"}]++|"(?:[^"\\]++|\\.)*+"|\}(?!\s*+\{))*+\})'
_JAVA_NUMBER = r"-?\d\.\d+E-?\d+"


def read(reading: Reading) -> list[DataFrame]:
    numbers = range(len(reading.paths))
    line = f.col("value")
    has_several = line.rlike(r"\}\s*+\{") & line.rlike(_UP_TO_NEXT_OBJECT)
    misread = ~f.is_valid_utf8(line) | has_several | line.rlike(_misread_pattern(reading.scan.schema))
    is_object = line.rlike(r"(?s)\A\s*+(\{.*\}\s*+)?\z")
    survey = reading.load(numbers, "text").groupBy(NUMBER).agg(f.bool_or(misread), f.bool_and(is_object))
    found = {number: (is_misread, is_lines) for number, is_misread, is_lines in survey.collect()}
    groups: dict[str, list[int]] = defaultdict(list)
    for number, path in enumerate(reading.scan.files):
        is_misread, is_lines = found.get(number, (False, True))
        is_large = Path(path).stat().st_size * (_GZIP_RATIO if path.endswith(".gz") else 1) > MAX_DOCUMENT_BYTES
        if is_misread or (is_large and not is_lines):
            groups["other"].append(number)
        else:
            groups["lines" if is_lines else "whole"].append(number)
    others = reading.through_duckdb(groups.pop("other", []))
    return [*others, *(_parsed(reading, group, whole=layout == "whole") for layout, group in groups.items())]


def _misread_pattern(schema: t.Schema) -> str:
    """What only DuckDB accepts, and text that `_respelled` would take for a number."""
    spellings: dict[str, set[str]] = defaultdict(set)
    for name in _keys(schema):
        spellings[name.lower()].add("".join(f"\\x{{{ord(c):x}}}" for c in name))
    exact = "|".join(name for names in spellings.values() if len(names) == 1 for name in names)
    every = "|".join(name for names in spellings.values() for name in names)
    other_case = rf'"(?!(?:{exact})")(?iu:{every})"\s*+:'
    bare_nan = r"[:,\[]\s*+-?(?i:nan|inf|infinity)\s*+(?:[,\]}]|\z)"
    trailing_comma = r",\s*+[\]}]"
    return "|".join((other_case, bare_nan, trailing_comma, f'"{_JAVA_NUMBER}"'))


def _keys(type_: t.DataType) -> Iterator[str]:
    if isinstance(type_, t.StructType):
        for name, inner in type_:
            yield name
            yield from _keys(inner)
    elif isinstance(type_, t.ArrayType | t.MapType):
        yield from _keys(type_.element if isinstance(type_, t.ArrayType) else type_.value)


def _parsed(reading: Reading, numbers: Sequence[int], *, whole: bool) -> DataFrame:
    schema = reading.scan.schema
    text = f.col("value")
    if whole:
        text = f.regexp_replace(text, r"\A[\s\x{feff}]++", "")
    objects = f.regexp_replace(text, _UP_TO_NEXT_OBJECT, "$1,") if whole else text
    array = f.when(text.startswith("["), text).otherwise(f.concat(f.lit("["), objects, f.lit("]")))
    # The parser reaches `end` only if nothing is left over after the array.
    wrapped = f.concat(f.lit('{"rows":'), array, f.lit(',"end":true}'))
    found = f.from_json(wrapped, f"rows {sql.spark_ddl(t.ArrayType(schema))}, end boolean", _STRICT)
    left_over = f.raise_error(f.lit(f"{MALFORMED}: text follows the JSON"))
    parsed = f.flatten(f.transform(f.array(found), lambda one: f.when(one["end"], one["rows"]).otherwise(left_over)))
    rows = reading.load(numbers, "text", wholetext=whole).select(f.inline(parsed), NUMBER)
    return rows.select(*(_respelled(column(name), type_).alias(name) for name, type_ in schema), NUMBER)


def _respelled(value: Column, type_: t.DataType) -> Column:
    """A number that is read as text, as DuckDB spells it: 0.0005 where Java has 5.0E-4."""
    if isinstance(type_, t.StructType):
        fields = (_respelled(value.getField(name), inner).alias(name) for name, inner in type_)
        return f.when(value.isNotNull(), f.struct(*fields))
    if isinstance(type_, t.ArrayType):
        return f.transform(value, lambda item: _respelled(item, type_.element))
    if isinstance(type_, t.MapType):
        return f.transform_values(value, lambda _, item: _respelled(item, type_.value))
    if type_ != t.STRING:
        return value
    exponent = f.substring_index(value, "E", -1).cast("int")
    plain = f.regexp_replace(value.cast("decimal(38,21)").cast("string"), r"(?<!\.)0+\z", "")
    scientific = f.format_string("%se%+03d", f.regexp_replace(value, r"(\.0)?E.*", ""), exponent)
    is_number = value.contains("E") & value.rlike(rf"\A{_JAVA_NUMBER}\z")
    return f.when(is_number, f.when(exponent.between(-4, 15), plain).otherwise(scientific)).otherwise(value)
