"""Spark SQL: its syntax, its types and its translation for DuckDB."""
