"""Commands that put stored tables right."""
