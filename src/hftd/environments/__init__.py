"""Simulators, each of which makes a federation."""
