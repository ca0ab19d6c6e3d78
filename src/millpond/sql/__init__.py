"""Spark SQL to a typed tree, and that tree to an engine's SQL.

The top of the package has what both dialects share: types, the tree builders in `trees`, and `RuleTable`. `flink`
translates Flink SQL to Spark SQL trees. In `spark`, `syntax` parses, `analysis` resolves names, `rules` say what each
function means, and `translation` has casts, coercion and templates. `logical` reduces analysed queries to relational
operators, and proves which rows they keep apart. The exports load on demand, so that types and schemas do not pay for
sqlglot.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from millpond.sql.ddl import parse_schema, parse_type
    from millpond.sql.session import Session
    from millpond.sql.spark.file_columns import with_file_column
    from millpond.sql.spark.query import Query, analyze, prepare_duckdb
    from millpond.sql.spark.syntax.parsing import parse_expression, parse_query, type_node
    from millpond.sql.types import duckdb_type, spark_ddl

__all__ = [
    "Query",
    "Session",
    "analyze",
    "duckdb_type",
    "parse_expression",
    "parse_query",
    "parse_schema",
    "parse_type",
    "prepare_duckdb",
    "spark_ddl",
    "type_node",
    "with_file_column",
]

_EXPORTS = {
    "ddl": ("parse_schema", "parse_type"),
    "spark.file_columns": ("with_file_column",),
    "spark.query": ("Query", "analyze", "prepare_duckdb"),
    "session": ("Session",),
    "spark.syntax.parsing": ("parse_expression", "parse_query", "type_node"),
    "types": ("duckdb_type", "spark_ddl"),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"{__name__}.{module}"), name))
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
