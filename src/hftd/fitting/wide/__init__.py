"""Fits with too many features for matrices. Sites send products and local steps in their place."""
