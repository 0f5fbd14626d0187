"""HFTD with control variates, which track the gap between an agent's direction and the mean.

It divides by the running mean of the steps, since a round with few would count its noise in full.
"""

from hftd.methods.algorithm import Algorithm, Correction


def running_mean_steps(steps: int, total_steps: int, rounds_joined: int) -> float:
    return total_steps / rounds_joined


TRACKING = Correction(anchored=True)
HFTD_CV = Algorithm("hftd-cv", running_mean_steps, TRACKING)
