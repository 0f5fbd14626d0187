"""The options of fits and evaluations."""
