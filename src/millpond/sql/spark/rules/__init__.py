"""What each of Spark's functions and operators means, one module a topic. `registry` explains the notation."""
