SPARK_ONLY = frozenset()
