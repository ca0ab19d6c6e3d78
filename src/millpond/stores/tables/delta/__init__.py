"""Delta Lake tables. An engine reads and writes the Parquet; this package keeps the log, by Delta's PROTOCOL.md."""
