"""Apache Iceberg tables, through pyiceberg."""
