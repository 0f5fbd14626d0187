"""Figures and pages, from typed results."""
