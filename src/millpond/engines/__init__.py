"""Engines evaluate queries over files or Arrow, and write files or return Arrow."""

from millpond.engines.engine import FILE_NUMBER, ColumnStatistics, CsvDialect, Engine, WriteOptions, WrittenFile
from millpond.engines.frame import ColumnsUnknownError, Frame
from millpond.engines.masks import ROW_POSITION, RowMask
from millpond.sql import trees

__all__ = [
    "FILE_NUMBER",
    "ROW_POSITION",
    "ColumnStatistics",
    "ColumnsUnknownError",
    "CsvDialect",
    "Engine",
    "Frame",
    "RowMask",
    "WriteOptions",
    "WrittenFile",
    "trees",
]
