"""What other policies would have done: the ordinary fit with weights, and two checks on it."""
