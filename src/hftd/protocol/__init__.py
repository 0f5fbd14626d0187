"""How a coordinator asks sites for sums. It knows nothing of what is summed."""
