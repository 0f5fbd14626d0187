"""`--auto`: the search for curves, interactions and a ridge for each term."""
