"""Spark SQL text to sqlglot trees, and back."""
