"""Engines run rounds."""
