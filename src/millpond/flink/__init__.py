"""Runs the exports of a script on Apache Flink: `jobs` writes them as Flink SQL, and `running` submits that."""
