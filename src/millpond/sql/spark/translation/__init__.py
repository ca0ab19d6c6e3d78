"""What the rules share: typed values, templates, coercion and casts."""
