"""Flink SQL, rewritten to Spark SQL trees that have Flink's meaning in values and types.

`syntax` parses, `queries` and `expressions` resolve names and types, and `rules` say what each function means.
Whatever has no rule is refused at its line.
"""
