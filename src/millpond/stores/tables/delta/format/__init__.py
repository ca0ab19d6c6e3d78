"""The files of a Delta table and what they say, as Delta's PROTOCOL.md defines them."""
