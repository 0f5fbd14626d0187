"""Fingerprints of episodes, by which a rule knows the logs that it was learned on.

They are hashes of IDs, states and actions, and so survive another file format, order or horizon.
Other logs may number their episodes alike, and short episodes repeat. So matches count only beyond
those that chance would give.
"""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hftd.logs.cells.labels import as_labels
from hftd.logs.episodes import episode_rows
from hftd.logs.policies import ACTION
from hftd.logs.roles import LogFormat
from hftd.logs.rows import RowTable
from hftd.logs.spellings import by_value

Hashes: TypeAlias = NDArray[np.uint64]

# Numbers count to about three digits, so that most survive being saved with fewer.
MANTISSA_STEPS = 1024
SWAPS = 8
CHANCE_OF_A_FALSE_ALARM = 1e-6
# Under other practice, new episodes may repeat rare ones more often than the old ones did.
MARGIN_FOR_OTHER_PRACTICE = 3.0


class Episodes(NamedTuple):
    """Hashes of each episode's ID, first state and first action, and of all but that state."""

    ids: Hashes
    first_states: Hashes
    first_actions: Hashes
    courses: Hashes

    @classmethod
    def joined(cls, batches: Iterable["Episodes"]) -> "Episodes":
        return cls(*map(np.concatenate, zip(*batches, strict=True)))

    @classmethod
    def of(cls, written: RowTable, log_format: LogFormat) -> "Episodes":
        rows, _, _ = episode_rows(written, log_format)
        table = rows.table
        is_first = rows.flag("first")
        starts = np.flatnonzero(is_first)
        states = np.zeros(table.height, np.uint64)
        for role in log_format.state_roles.values():
            states = _joined(states, _hashed(table[role]))
        actions = _hashed(table[ACTION])
        steps = np.arange(table.height) - starts[np.cumsum(is_first) - 1]
        by_row = _joined(steps.astype(np.uint64), states * ~is_first, actions)
        ids = np.zeros(len(starts), np.uint64)
        if "episode" in table.columns:
            ids = _hashed(table["episode"].gather(starts).cast(pl.String))
        return cls(ids, states[starts], actions[starts], np.add.reduceat(by_row, starts))


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """What is kept of some episodes.

    Attributes:
        named: Of each one's ID with its first row, and of its ID with all its rows.
        contents: Of all its rows alone.
    """

    named: Hashes
    contents: Hashes

    @classmethod
    def of(cls, episodes: Episodes) -> "Fingerprints":
        ids, states, actions, courses = episodes
        named = np.concatenate([_joined(ids, states, rest) for rest in (actions, courses)])
        return cls(np.unique(named), np.sort(_joined(states, courses)))

    def recognised(self, episodes: Episodes) -> int:
        """Return how many of these episodes match, or 0 if chance would explain that."""
        ids, states, actions, courses = episodes
        # An episode's neighbours in this order began alike, and so could have gone its way.
        order = np.argsort(states, kind="stable")
        found = 0
        for rest in (actions[order], courses[order]) if ids.any() else ():
            matches, *swapped = (
                np.isin(_joined(ids[order], states[order], np.roll(rest, shift)), self.named).sum()
                for shift in range(1 + SWAPS)
            )
            found = max(found, _beyond_chance(int(matches), float(np.mean(swapped)), len(ids)))
        return found or self._renumbered(states, courses)

    def _renumbered(self, states: Hashes, courses: Hashes) -> int:
        """Count the episodes that repeat one which was the only one of its kind."""
        contents, counts = np.unique(self.contents, return_counts=True)
        unique = contents[counts == 1]
        # Good and Turing's estimate of the chance that a new episode does so.
        chance = 2 * np.count_nonzero(counts == 2) / len(self.contents)
        shuffled = np.random.default_rng(0).permutation(courses)
        matches, swapped = (
            int(np.isin(unique, _joined(states, each)).sum()) for each in (courses, shuffled)
        )
        expected = max(MARGIN_FOR_OTHER_PRACTICE * chance * len(states), swapped + 1)
        return _beyond_chance(matches, expected, len(states))


def _beyond_chance(matches: int, expected: float, episodes: int) -> int:
    from scipy.special import bdtrc

    chance = min(1.0, (expected + 1 / SWAPS) / episodes)
    return matches if bdtrc(matches - 1, episodes, chance) < CHANCE_OF_A_FALSE_ALARM else 0


def _hashed(column: pl.Series) -> Hashes:
    if column.dtype == pl.String:
        labels = as_labels(column.fill_null(""))
        texts = (by_value(level).casefold().encode() for level in labels.levels)
        return np.fromiter(map(zlib.crc32, texts), np.uint64)[labels.codes]
    mantissas, exponents = np.frexp(np.nan_to_num(column.cast(pl.Float64).to_numpy()))
    rounded = np.ldexp(np.round(mantissas * MANTISSA_STEPS), exponents) + 0.0
    return np.asarray(rounded.view(np.uint64))


def _joined(*parts: Hashes) -> Hashes:
    """Mix them with the finaliser of SplitMix64. Stored rules rely on every bit of it."""
    mixed = np.zeros(len(parts[0]), np.uint64)
    for part in parts:
        mixed = mixed + part + np.uint64(0x9E3779B97F4A7C15)
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed
