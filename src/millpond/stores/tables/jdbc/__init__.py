"""Tables in relational databases, reached by their `jdbc:` URLs through native drivers."""
