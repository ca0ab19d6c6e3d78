"""Constraints on rows and expectations of their sum. Both are plans over frames, so `check` can try them on no rows."""
