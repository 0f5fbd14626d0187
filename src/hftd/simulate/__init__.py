"""Simulated federations: `run`, `compare`, `sweep`, `analyze` and `plan`."""
