"""What each of Flink's and SQRL's functions means, in Spark SQL."""
