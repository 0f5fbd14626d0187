"""A site's own part of the equations Aθ = b: as matrices, or as products with A."""
