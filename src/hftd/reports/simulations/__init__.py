"""The figures and pages of simulations."""
