"""The bias that TD gets because each cluster moves the values of its own rows.

To second order, a start value is off by −Σ uᵀAᵢA⁻¹sᵢ over the clusters. Without weights, an
episode's TD errors add up to its return and this nearly cancels. With weights and many rare
features, it can exceed the standard error. A replicate times the cluster's own sign is on average
A⁻¹sᵢ, so no further solve is needed.
"""

import numpy as np

from hftd.fitting.scores import SiteScores
from hftd.fitting.wide.resampling import cluster_signs
from hftd.types import Floats

ROWS_AT_ONCE = 50_000


def overfitting_bias(scores: SiteScores, replicates: Floats) -> Floats:
    """The site's part in that of each set in the scores' basis."""
    site = scores.site
    signs = cluster_signs(scores)
    own_moves = np.zeros(site.log.rows)
    for first in range(0, site.log.rows, ROWS_AT_ONCE):
        rows = slice(first, first + ROWS_AT_ONCE)
        moves = (site.phi[rows] @ replicates) * signs[site.log.cluster[rows]]
        own_moves[rows] = moves.mean(axis=1)
    return scores.change_in_total(own_moves)
