"""How an action turns input rows into staged and checked outputs."""
