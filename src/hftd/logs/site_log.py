"""One site's log in the order of time. A row is a state, with the reward for leaving it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.core.errors import InputError
from hftd.core.federation import Transitions
from hftd.core.types import Bools, Floats, Ints

MISSING_LEVEL = "(missing)"


@dataclass(frozen=True)
class Labels:
    """A text column: row r holds `levels[codes[r]]`."""

    codes: Ints
    levels: list[str]


Columns = dict[str, Floats | Labels]


@dataclass(frozen=True)
class SiteLog:
    """`starts`, `complete` and `held` have an entry per episode, the others one per row.

    An episode is complete if it terminated. Otherwise its last row is only a next state.
    """

    name: str
    columns: Columns
    reward: Floats
    discount: Floats
    starts: Ints
    complete: Bools
    held: Bools
    clusters: Labels | None
    dropped_episodes: int

    @property
    def rows(self) -> int:
        return len(self.reward)

    @property
    def lasts(self) -> Ints:
        return np.append(self.starts - 1, self.rows - 1)[1:]

    @property
    def episode(self) -> Ints:
        return np.repeat(np.arange(len(self.starts)), self.lasts + 1 - self.starts)

    @cached_property
    def transitions(self) -> Transitions:
        """All of one weight. A terminal row leads to itself, with discount 0."""
        last = np.zeros(self.rows, bool)
        last[self.lasts] = True
        state = np.arange(self.rows, dtype=np.int32)
        weight = np.broadcast_to(1 / max(1, self.rows - int((~self.complete).sum())), self.rows)
        every_row = Transitions(state, state + ~last, self.reward, self.discount, weight, last)
        return every_row if self.complete.all() else every_row[~last | self.complete[self.episode]]

    def returns(self) -> Floats:
        """The discounted reward from each row to the end; NaN in a censored episode."""
        from scipy.linalg import solve_banded

        if self.rows == 0:
            return self.reward
        bands = np.stack([-np.roll(self.discount, 1), np.ones(self.rows)])
        return np.where(
            self.complete[self.episode], solve_banded((0, 1), bands, self.reward), np.nan
        )


def mixed_kinds(column: str, numbers_at: str, text_at: str) -> InputError:
    return InputError(
        f"'{column}' holds numbers at {numbers_at} but text at {text_at}. Correct it, or list the "
        "column in --categorical."
    )
