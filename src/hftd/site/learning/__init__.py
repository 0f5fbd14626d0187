"""Learning a rule: what a rule is, and the sums from which it is found."""
