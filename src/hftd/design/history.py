"""`History`: the features that `--history` makes of an episode's past.

An episode has a pace: its events per unit of time so far, shrunk towards that of all episodes.
Its silence is counted in the events that it has missed at that pace. What is still to come is
about the pace, times the chance that it is still active, which fades with those misses. The model
mixes a fast and a slow fading, and so learns how fast that is.
"""

import numpy as np

from hftd.logs.columns import Past
from hftd.types import Bools, Floats
from hftd.types.result import Result

AT_START = "history: at the start"
RECENCY = "history: recency"
FAST_PACE = "history: pace, fading fast"
SLOW_PACE = "history: pace, fading slowly"
AMOUNT = "history: pace times amount"
# In so many missed events, each of these falls by the factor e.
MISSES = {RECENCY: 2.0, FAST_PACE: 2.0, SLOW_PACE: 8.0, AMOUNT: 4.0}
# An episode's mean amount is shrunk as if by so many events of the mean of all.
PRIOR_EVENTS = 2.0


class History(Result):
    """The scales of a log's events.

    Attributes:
        gap: The time that is observed per event, without the events at the start.
        mean_amount: The mean reward of an event.
        amount_deviation: Its standard deviation. If that is 0, amounts make no feature.
    """

    gap: float
    mean_amount: float
    amount_deviation: float

    @property
    def names(self) -> list[str]:
        """The columns that it makes."""
        return [AT_START, RECENCY, FAST_PACE, SLOW_PACE, *[AMOUNT] * (self.amount_deviation > 0)]

    def columns(self, past: Past, is_at_start: Bools) -> dict[str, Floats]:
        """Return the features. A row `is_at_start` before any event, even one at time 0."""
        pace = (past.later_events + 1) / (past.age / self.gap + 1)
        missed = pace * past.quiet / self.gap
        surplus = (past.total - past.events * self.mean_amount) / (past.events + PRIOR_EVENTS)
        factors = {
            RECENCY: 1.0,
            FAST_PACE: pace,
            SLOW_PACE: pace,
            AMOUNT: pace * surplus / (self.amount_deviation or 1.0),
        }
        later = {
            name: np.where(is_at_start, 0.0, factors[name] * np.exp(-missed / MISSES[name]))
            for name in self.names[1:]
        }
        return {AT_START: is_at_start.astype(float), **later}
