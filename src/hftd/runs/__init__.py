"""The jobs that users ask for: configured, carried out, stored and resumed."""
