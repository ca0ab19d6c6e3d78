"""Data objects that are tables: Delta, Iceberg and relational databases."""
