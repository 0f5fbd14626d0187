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
    generator = np.random.default_rng([seed, zlib.crc32(log.name.encode()), 1])
    return generator.random(log.episodes) < SET_ASIDE_SHARE
