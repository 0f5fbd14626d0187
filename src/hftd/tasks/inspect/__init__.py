"""`inspect`: how files are read, and the options that they suggest."""
