"""One module per kind of container. Each gives a `Sheet`, and leaves the meaning of cells alone."""
