"""The objects of TD: transitions, feature matrices, federations, and the system Aθ = b."""
