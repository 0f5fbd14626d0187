"""`History`: the features that `--history` makes of an episode's past.

An episode has a pace: its events per unit of time so far, shrunk towards that of all episodes.
It may also have stopped unseen, and the odds of that grow with the events that it has missed at its
pace. They are about those of Schmittlein, Morrison and Colombo's Pareto/NBD model. How soon
episodes stop is not known, so there is a feature for each of three guesses, which TD then mixes.
"""

import numpy as np

from hftd.logs.columns import Columns, Past
from hftd.types import Bools, Floats
from hftd.types.result import Result

AT_START = "history: at the start"
ACTIVE = "history: still active"
LONG_STAY = "history: pace, long stay"
MIDDLE_STAY = "history: pace, middle stay"
SHORT_STAY = "history: pace, short stay"
AMOUNT = "history: pace times amount"
# The mean time until an episode stops, as a multiple of the time that one is observed.
STAYS = {LONG_STAY: 4.0, MIDDLE_STAY: 1.0, SHORT_STAY: 0.25}
# An episode's mean amount is shrunk as if by so many events of the mean of all.
PRIOR_EVENTS = 2.0
# The variance of a stopped episode's return, if one of the usual pace has 1 more.
LEAST_VARIANCE = 0.5
# Beyond these log-odds, an episode has stopped for certain.
CERTAIN = 100.0


class History(Result):
    """The scales of a log's events.

    Attributes:
        observed: The mean time for which an episode is observed.
        gap: The time that is observed per event, without the events at the start.
        mean_amount: The mean reward of an event.
        amount_deviation: Its standard deviation. If that is 0, amounts make no feature.
    """

    observed: float
    gap: float
    mean_amount: float
    amount_deviation: float

    @property
    def names(self) -> list[str]:
        """The columns that it makes."""
        return [AT_START, ACTIVE, *STAYS, *[AMOUNT] * (self.amount_deviation > 0)]

    def columns(self, past: Past, is_at_start: Bools) -> dict[str, Floats]:
        """Return the features. A row `is_at_start` before any event, even one at time 0."""
        pace = (past.later_events + 1) / (past.age / self.gap + 1)
        active = {name: self._chance_of_activity(past, stay) for name, stay in STAYS.items()}
        later: dict[str, Floats] = {name: pace * chance for name, chance in active.items()}
        later[ACTIVE] = active[MIDDLE_STAY]
        if self.amount_deviation:
            surplus = (past.total - past.events * self.mean_amount) / (past.events + PRIOR_EVENTS)
            later[AMOUNT] = later[MIDDLE_STAY] * surplus / self.amount_deviation
        later = {name: np.where(is_at_start, 0.0, values) for name, values in later.items()}
        return {AT_START: is_at_start.astype(float), **later}

    def _chance_of_activity(self, past: Past, stay: float) -> Floats:
        from scipy.special import exprel

        stopping = past.quiet / (stay * self.observed)
        before_the_silence = self.gap + past.age - past.quiet
        missed = (past.later_events + 1) * np.log1p(past.quiet / before_the_silence)
        return np.asarray(1 / (1 + stopping * exprel(np.minimum(stopping + missed, CERTAIN))))


def precisions(columns: Columns) -> Floats:
    """Return each row's weight. Like a count, a return varies more where more events are due."""
    variances = LEAST_VARIANCE + np.asarray(columns[LONG_STAY], float)
    return np.asarray(1 / variances)
