"""Who reads a log and holds its rows: this process, or the actors of a Ray cluster."""
