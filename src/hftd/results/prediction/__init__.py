"""The values of a table's rows under a model."""
