"""The cluster engine, through Spark Connect. Importing a module of it imports PySpark."""
