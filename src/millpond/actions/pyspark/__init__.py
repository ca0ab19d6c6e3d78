"""PySpark scripts: on Spark itself, or on the embedded engine as far as the answer is sure to be the same."""
