"""Learning a rule from sums: policy iteration on values and shrunk advantages."""
