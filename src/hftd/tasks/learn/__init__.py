"""`learn`: a better rule, and what it is honestly worth."""
