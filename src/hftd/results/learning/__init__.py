"""The result of `learn`: the rule, what it does, and what it is worth."""
