"""Parses Flink SQL. sqlglot has no such dialect, and a parser of our own refuses whatever we do not translate."""
