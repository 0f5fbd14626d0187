"""The in-process engine: one Numba loop over rounds, agents and steps."""
