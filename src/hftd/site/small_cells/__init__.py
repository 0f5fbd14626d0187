"""A site's side of the rule that no sum rests on fewer than `min_cell` episodes.

A cell is a set of rows over which something is summed, such as those with one level. Sites count
their cells first, the study coarsens the small ones, and `guard` lets no other sum out before.
"""
