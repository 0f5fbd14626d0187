"""Rows that are not what they seem: descriptions under the header, totals, and short rows."""
