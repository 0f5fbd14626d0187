"""`TDProblem`: which equations Aθ = b are meant. Each model of a fit solves one."""

import hashlib
import typing
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal

import numpy as np

from hftd.logs.site_log import Draw, SiteLog
from hftd.options.fit import FitOptions
from hftd.protocol.fields import Count
from hftd.types import Bools, Ints

# Each subset holds those before it. "training" lacks the holdout. "tuning" also lacks the episodes
# that are set aside for choosing a ridge or a shrinkage.
Subset = Literal["tuning", "training", "all"]
SET_ASIDE_SHARE = 0.2


@dataclass(frozen=True)
class TDProblem:
    """The transitions, weights, trace and ridge of one model.

    Attributes:
        trace: The λ of TD(λ).
        ridge: Each level is shrunk as if by so many rows without an effect.
        episodes: The episodes that it learns from.
        policy: The position of the candidate whose ratios weigh the rows, or None for the logged
            policy.
        fold: With a candidate, the one fold of the episodes that it learns from, or None for all.
        left_out: While a rule is learned, the fold of the episodes that it does without.
    """

    trace: float = 0.0
    ridge: float = 0.0
    episodes: Subset = "all"
    policy: Count | None = None
    fold: Count | None = None
    left_out: Count | None = None


class Accuracy(Enum):
    """What a solution is for, which tells an iterative solver how close it must come."""

    MODEL = auto()
    COMPARISON = auto()  # A model that is only scored against others.
    SENSITIVITY = auto()  # A⁻ᵀg, for the standard error of a start value.
    REPLICATE = auto()  # One resample of a model's error.


def rank_of(subset: Subset) -> int:
    return typing.get_args(Subset).index(subset)


def episode_ranks(log: SiteLog, options: FitOptions) -> Ints:
    """Return, for each episode, the rank of the smallest subset that holds it."""
    set_aside = _set_aside_for_terms if options.auto else _set_aside
    ranks = np.where(set_aside(log, options.seed), rank_of("training"), rank_of("tuning"))
    return np.where(log.held, rank_of("all"), ranks).astype(np.int8)


def _set_aside(log: SiteLog, seed: int) -> Bools:
    """The last training episodes, and as many others at random.

    Episodes that are close in time share effects that will not last. So the last ones, which are
    often the latest, are the harder test. But alone they might lack whole levels.
    """
    aside = np.zeros(log.episodes, bool)
    for generator, episodes in log.generators(seed, Draw.SETTING_ASIDE):
        training = episodes.start + np.flatnonzero(~log.held[episodes])
        # Rounding at random lets sites with few episodes do their share.
        count = int(SET_ASIDE_SHARE * len(training) + generator.random())
        earlier = training[: len(training) - count // 2]
        aside[training[len(earlier) :]] = True
        aside[generator.choice(earlier, count - count // 2, replace=False)] = True
    return aside


def _set_aside_for_terms(log: SiteLog, seed: int) -> Bools:
    """Whole clusters, the same at every site; or else the latest days; or else episodes at random.

    Rows of one day share what will not last, and terms that learn it must fail here.
    """
    if log.clusters:
        texts = (f"{seed} aside {name}".encode() for name in log.clusters.levels)
        draws = np.array([hashlib.shake_128(text).digest(1)[0] for text in texts]) / 256
        return np.asarray(draws[log.clusters.codes[log.starts]] < SET_ASIDE_SHARE)
    aside = np.zeros(log.episodes, bool)
    for generator, episodes in log.generators(seed, Draw.SETTING_ASIDE):
        latest = None if log.days is None else _latest(log.days[episodes], ~log.held[episodes])
        at_random = generator.random(episodes.stop - episodes.start) < SET_ASIDE_SHARE
        aside[episodes] = at_random if latest is None else latest
    return aside


def _latest(days: Ints, is_training: Bools) -> Bools | None:
    """Tell which episodes begin on the latest days, if there are several days."""
    distinct = np.unique(days[is_training])
    if len(distinct) < 2:
        return None
    last_tuned = np.quantile(days[is_training], 1 - SET_ASIDE_SHARE, method="lower")
    return np.asarray(days > min(last_tuned, distinct[-2]))
