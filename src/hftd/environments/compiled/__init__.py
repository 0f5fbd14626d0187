"""A `Simulator` as machine code, and the live federation that it makes."""
