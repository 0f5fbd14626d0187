"""The compiled loop over rounds, agents and steps. It knows no method by name."""
