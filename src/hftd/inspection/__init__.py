"""`inspect`: how files are read, before anything is fitted."""
