"""From the sites' sums to a model and to estimates with standard errors, under any solver."""
