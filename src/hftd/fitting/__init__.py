"""A fit on logs, as a conversation in sums between a coordinator and its sites."""
