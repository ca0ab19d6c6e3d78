"""Delta Lake tables. An engine reads and writes the Parquet; `deltalake` reads the log and commits."""
