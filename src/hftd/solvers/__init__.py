"""Ways to solve the pooled equations Aθ = b, behind one interface."""
