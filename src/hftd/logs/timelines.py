"""`Timelines`: what has happened in episodes of events by any moment."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hftd.logs.columns import Past
from hftd.logs.periods import SAME_TIME
from hftd.logs.site_log import SiteLog
from hftd.types import Floats, Ints


@dataclass(frozen=True)
class Timelines:
    """A moment is an episode and a time in it. The events at that very time have happened."""

    log: SiteLog

    def under_way(self, episode: Ints, time: Floats) -> Ints:
        """Return each moment's period, or the row after its episode's last if that is over."""
        return np.searchsorted(self._keys, episode + 1j * time * (1 + SAME_TIME), "right")

    def past(self, episode: Ints, time: Floats) -> Past:
        """Return what each moment looks back on."""
        log = self.log
        assert log.events is not None
        first = log.starts[episode]
        period = self.under_way(episode, time)

        def so_far(values: Floats) -> Floats:
            sums = np.append(0.0, np.cumsum(values))
            return np.asarray(sums[period] - sums[first])

        last_event = np.maximum.accumulate(np.where(log.events, np.arange(log.rows), -1))
        last_event = np.append(-1, last_event)[period]
        return Past(
            age=time,
            quiet=np.maximum(0.0, time - np.where(last_event >= first, self.stops[last_event], 0)),
            events=so_far(log.events * 1.0),
            later_events=so_far(log.events * (self.stops > 0) * 1.0),
            total=so_far(log.events * log.reward),
        )

    @cached_property
    def stops(self) -> Floats:
        """The log's, kept for the many moments that ask."""
        return self.log.stops

    @cached_property
    def _keys(self) -> Floats:
        """Complex numbers sort by their real parts first."""
        return np.asarray(self.log.episode + 1j * self.stops)
