"""The HFTD paper's experiments, and tests of its claims."""
