"""The solver that trains in rounds of local TD steps, as in the HFTD paper."""
