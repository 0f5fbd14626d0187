"""`check`: a stored model against new outcomes."""
