"""How stores tell what has changed, and remember how far an action has come."""
