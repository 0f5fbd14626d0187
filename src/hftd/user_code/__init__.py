"""Users' own Python functions: how they are loaded, and how their errors are reported."""
