"""`WindowReturns`: what follows each row of a history within each window, as far as it is seen.

A window that reaches past the end of observation is completed by the model: by the value of the
episode's last state, for the time that is left. So each length of window learns from the shorter
ones, and short observations chain into a horizon that none has reached. This is TD(1) with a fixed
horizon. It leans on the model only where the data end, and not after every step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hftd.design.design import ALWAYS_DENSE
from hftd.design.history import precisions
from hftd.logs.periods import discounted_time
from hftd.logs.timelines import Timelines
from hftd.site.rows import Rows
from hftd.td.features import to_array
from hftd.td.traces import discounted_sums
from hftd.types import Floats, Ints


@dataclass(frozen=True)
class WindowReturns:
    """All is by transition, and `rewards` by window too.

    Attributes:
        phi: The features of one window.
        last_phi: Those of each episode's last state.
        episode: The transition's episode.
        precisions: What it counts for in the equations.
        rewards: Those that are seen.
        lag: How many windows shorter the one is that the last state completes, rounded down.
        weights: The discounted shares of that window and of the next shorter one. They are 0 in
            an episode that terminates.
    """

    phi: Any
    last_phi: Any
    episode: Ints
    precisions: Floats
    rewards: Floats
    lag: Ints
    weights: Floats

    @classmethod
    def of(cls, rows: Rows) -> "WindowReturns":
        return rows.once(cls, lambda: cls._prepared(rows))

    @classmethod
    def _prepared(cls, rows: Rows) -> "WindowReturns":
        windows = rows.design.windows
        assert windows is not None
        log = rows.log
        gamma = rows.options.gamma
        state = rows.transitions.state
        episode = log.episode[state]
        time = log.elapsed[state]

        future = _Future(Timelines(rows.recorded), gamma)
        to_come = future.after(episode, time, is_at_start=log.step[state] == 0)
        rewards = [to_come - gamma**h * future.after(episode, time + h) for h in windows.lengths]

        time_left = np.maximum(0.0, log.elapsed[log.lasts][episode] - time)
        lag, beyond = np.divmod(time_left / windows.spacing, 1.0)
        weights = ~log.complete[episode] * gamma**time_left * np.array([1 - beyond, beyond])
        phi = rows.phi[:, : rows.design.static_size]
        phi = to_array(phi) if phi.shape[1] <= ALWAYS_DENSE else phi
        return cls(
            phi=phi[state],
            last_phi=phi[log.lasts],
            episode=episode,
            precisions=precisions(log.columns)[state],
            rewards=np.column_stack(rewards),
            lag=np.minimum(lag, windows.count).astype(np.int64),
            weights=weights,
        )

    @property
    def count(self) -> int:
        return int(self.rewards.shape[1])

    def completions(self) -> list[Floats]:
        """Return, by lag, Σ φφ′ᵀ times the weight with which the last state φ′ completes."""
        sums = []
        for lag in range(self.count):
            weights = self.weights[0] * (self.lag == lag) + self.weights[1] * (self.lag == lag - 1)
            sums.append(
                to_array(
                    self.by_cluster(weights, self.episode, self.last_phi.shape[0]).T @ self.last_phi
                )
            )
        return sums

    def by_cluster(self, weights: Floats, cluster: Ints, clusters: int) -> Any:
        """Return each cluster's sum of φ, times these weights and the precisions."""
        weights = weights * self.precisions
        used = np.flatnonzero(weights)
        shape = (clusters, len(weights))
        return sparse.csr_array((weights[used], (cluster[used], used)), shape) @ self.phi

    def values(self, theta: Floats) -> Floats:
        """Return each transition's value in each window."""
        return np.asarray(self.phi @ theta.reshape(self.count, -1).T)

    def completed(self, theta: Floats) -> Floats:
        """Return the rewards with what a model adds for the time that was not seen."""
        last_values = self.last_phi @ theta.reshape(self.count, -1).T
        last_values = np.pad(last_values, [(0, 0), (0, self.count + 1)])
        returns = self.rewards.copy()
        for window in range(self.count):
            for shorter, weights in enumerate(self.weights):
                returns[:, window] += (
                    weights * last_values[self.episode, window + self.lag + shorter]
                )
        return returns


class _Future:
    """The discounted reward from any moment to the end of what is seen."""

    def __init__(self, timelines: Timelines, gamma: float) -> None:
        log = timelines.log
        assert log.duration is not None
        self._timelines = timelines
        self._gamma = gamma
        self._rates = np.zeros(log.rows) if log.rate is None else log.rate
        goes_on = np.ones(log.rows)
        goes_on[log.lasts] = 0.0
        accrued_next = goes_on * np.roll(self._rates * discounted_time(log.duration, gamma), -1)
        discounts = goes_on * np.roll(gamma**log.duration, -1)
        self._at_stops = discounted_sums(log.reward + accrued_next, discounts)

    def after(self, episode: Ints, time: Floats, is_at_start: Any = False) -> Floats:
        """At its start, an episode's events at time 0 are still to come."""
        log = self._timelines.log
        period = np.where(
            is_at_start, log.starts[episode], self._timelines.under_way(episode, time)
        )
        is_seen = period <= log.lasts[episode]
        period = np.minimum(period, log.lasts[episode])
        wait = np.maximum(0.0, self._timelines.stops[period] - time)
        accrued = self._rates[period] * discounted_time(wait, self._gamma)
        return np.asarray(is_seen * (accrued + self._gamma**wait * self._at_stops[period]))
