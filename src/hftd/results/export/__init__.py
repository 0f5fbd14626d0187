"""A model as one SQL statement, which gives what `predict` does."""
