"""Transitions, features, the federation and errors: what every other package builds on."""
