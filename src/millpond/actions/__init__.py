"""Actions, transformers and execution modes."""
