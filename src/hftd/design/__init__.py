"""The terms of a model: from typed columns to features, with their names and units."""
