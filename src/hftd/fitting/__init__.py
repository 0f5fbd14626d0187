"""A fit on logs: a sequence of sums that a coordinator asks of its sites."""
