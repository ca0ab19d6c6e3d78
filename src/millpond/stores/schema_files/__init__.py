"""Schemas from JSON Schema, Avro and XSD files. Each module raises `ValueError` for what it cannot take."""
