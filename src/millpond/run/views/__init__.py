"""A DuckDB file of views over the tables of a project, for analysts and their BI tools."""
