"""`evaluate`: what other policies would have done."""
