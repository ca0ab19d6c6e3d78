"""HOCON text to values that keep their origin."""
