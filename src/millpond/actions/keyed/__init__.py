"""Writes that go by a table's primary key: histories, deduplication and merges."""
