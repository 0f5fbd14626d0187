"""The episodes that a model is fitted on: all, or some, so that the others can judge it."""

import typing
import zlib
from typing import Literal

import numpy as np

from hftd.logs.site_log import SiteLog
from hftd.types import Bools, Ints

# Each holds those before it. "training" is without the holdout, and "tuning" is also without the
# episodes on which a ridge or a shrinkage is chosen.
Subset = Literal["tuning", "training", "all"]
SET_ASIDE_SHARE = 0.2


def rank_of(subset: Subset) -> int:
    return typing.get_args(Subset).index(subset)


def episode_ranks(log: SiteLog, seed: int) -> Ints:
    """For each episode, the rank of the smallest subset that holds it."""
    ranks = np.where(_set_aside(log, seed), rank_of("training"), rank_of("tuning"))
    return np.where(log.held, rank_of("all"), ranks).astype(np.int8)


def _set_aside(log: SiteLog, seed: int) -> Bools:
    """The last training episodes, and as many others at random.

    Episodes that are close in time share effects that will not last. So the last ones, which are
    often the latest, are the harder test. But alone they might lack whole levels.
    """
    generator = np.random.default_rng([seed, zlib.crc32(log.name.encode()), 1])
    training = np.flatnonzero(~log.held)
    # Rounding at random lets sites with few episodes do their share.
    count = int(SET_ASIDE_SHARE * len(training) + generator.random())
    earlier, last = np.split(training, [len(training) - count // 2])
    aside = np.zeros(log.episodes, bool)
    aside[last] = True
    aside[generator.choice(earlier, count - len(last), replace=False)] = True
    return aside
