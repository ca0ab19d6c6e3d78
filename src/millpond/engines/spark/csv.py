"""Reads CSV as strictly as DuckDB does.

Spark's reader accepts an unclosed quote and bytes that are not UTF-8. So one job first surveys the lines of all files,
and sorts them into those with a row on each line, which Spark can split among tasks, those with line breaks inside
quotes, and those that Spark would misread.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql.connect import functions as f

from millpond.engines.engine import CsvDialect
from millpond.engines.spark.scans import NUMBER, Reading

_NO_VALUE = "\0"
"""Stands for null, so that Spark tells an empty field from an empty string. A file that holds it goes to DuckDB."""


class _Grammar(NamedTuple):
    """Java patterns for one line. All are possessive, so that a long line needs no stack."""

    whole_row: str
    opens: str
    """Begins outside quotes and ends inside."""
    closes: str
    """Begins inside quotes and ends outside."""
    continues: str
    """Begins and ends inside quotes."""


def _grammar(dialect: CsvDialect, columns: int) -> _Grammar:
    d, q = ("".join(f"\\x{{{ord(c):x}}}" for c in text) for text in (dialect.delimiter, dialect.quote or _NO_VALUE))
    inner = f"(?:[^{q}]++|{q}{q})*+"
    bare = rf"[^{d}\r]*+" if len(dialect.delimiter) == 1 else rf"(?:(?!{d})[^\r])*+"
    field = f"(?>{q}{inner}{q}|(?! *+{q}){bare})"
    return _Grammar(
        whole_row=rf"\A{field}(?:{d}{field}){{{columns - 1}}}+\r?\z",
        opens=rf"\A(?:{field}{d})*+{q}{inner}\z",
        closes=rf"\A{inner}{q}(?:{d}{field})*+\r?\z",
        continues=rf"\A{inner}(?:{q}{d}(?:{field}{d})*+{q}{inner})?\z",
    )


def read(dialect: CsvDialect, reading: Reading) -> list[DataFrame]:
    numbers = range(len(reading.paths))
    if dialect.comment or dialect.escape != dialect.quote:
        return reading.through_duckdb(numbers)
    surveyed = {row[NUMBER]: row for row in _survey(dialect, reading).collect()}
    groups: dict[str | None, list[int]] = defaultdict(list)
    for number in numbers:
        groups[_row_ending(surveyed[number]) if number in surveyed else ""].append(number)
    options = {
        "sep": dialect.delimiter.replace("\\", "\\\\"),
        "quote": dialect.quote,
        "escape": dialect.quote,
        "header": dialect.header,
        "nullValue": dialect.null or _NO_VALUE,
        "mode": "FAILFAST",
        "unescapedQuoteHandling": "RAISE_ERROR",
        "columnNameOfCorruptRecord": "_mp_corrupt",
    }
    frames = reading.through_duckdb(groups.pop(None, []))
    for ending, group in groups.items():  # Unless it is told the ending, Spark changes those inside quotes.
        layout = {"multiLine": True, "lineSep": ending} if ending else {}
        frames.append(reading.load(group, "csv", reading.scan.schema, **options, **layout))
    return frames


def _survey(dialect: CsvDialect, reading: Reading) -> DataFrame:
    columns = len(reading.scan.schema.fields)
    line = f.col("value")
    grammar = _grammar(dialect, columns)
    has_quote = line.contains(dialect.quote or _NO_VALUE)
    lines = reading.load(range(len(reading.paths)), "text", lineSep="\n")
    start = lines.metadataColumn("_metadata").getField("file_block_start")
    lines = lines.select(
        "*",
        f.struct(start, f.monotonically_increasing_id()).alias("place"),
        line.rlike(grammar.whole_row).alias("whole"),
        (has_quote & line.rlike(grammar.opens)).alias("opens"),
        (has_quote & line.rlike(grammar.closes)).alias("closes"),
    )
    place, whole, opens, closes = map(f.col, ("place", "whole", "opens", "closes"))
    misread = (
        ~f.is_valid_utf8(line)
        | line.contains(_NO_VALUE)
        | f.instr(line, "\r").between(1, f.length(line) - 1)
        | (has_quote & ~(whole | opens | closes) & ~line.rlike(grammar.continues))
        | (whole & line.rlike(r"\A[\x00-\x20]*+\z"))  # Spark skips it.
        | (f.lit(bool(dialect.null)) & line.contains(f"{dialect.quote}{dialect.null}{dialect.quote}"))
    )

    def some(condition: Column, name: str) -> Column:
        return f.bool_or(condition).alias(name)

    return (
        lines.groupBy(NUMBER)
        .agg(
            some(misread, "misread"),
            some(opens, "has_breaks"),
            some(~whole & ~line.isin("", "\r"), "has_parts"),
            some((whole | closes) & line.endswith("\r"), "has_crlf"),
            some((whole | closes) & ~line.endswith("\r"), "has_lf"),
            f.max(f.when(opens != closes, f.struct(place, opens))).alias("last"),
            f.collect_list(f.when(opens & closes, place)).alias("flips"),
        )
        .select(NUMBER, "misread", "has_breaks", "has_parts", "has_crlf", "has_lf", _ends_in_quotes())
    )


def _ends_in_quotes() -> Column:
    """A line that only opens or only closes settles it; each later one that can do either turns it round."""
    last = f.col("last")
    later = f.filter("flips", lambda place: last.isNull() | (place > last.getField("place")))
    return (f.coalesce(last.getField("opens"), f.lit(False)) != (f.size(later) % 2 == 1)).alias("unclosed")


def _row_ending(file: Row) -> str | None:
    """Empty if each line is a row, and None if the file is not for Spark."""
    if file.misread or file.unclosed:
        return None
    if not file.has_breaks:
        return None if file.has_parts else ""
    if file.has_crlf and file.has_lf:
        return None
    return "\r\n" if file.has_crlf else "\n"
