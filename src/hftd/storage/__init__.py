"""Folders of results: versioned, written atomically, and checked when read."""
