"""`Server` and `Agent`: the rounds of a method, in a loop of the user's own."""
