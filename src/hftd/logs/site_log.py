"""One site's log in the order of time. A row is a state, with the reward for leaving it."""

from dataclasses import dataclass

import numpy as np

from hftd.logs.columns import Columns, Labels
from hftd.types import Bools, Floats, Ints


@dataclass(frozen=True)
class SiteLog:
    """Rows, cut into episodes.

    Attributes:
        name: The site's name.
        columns: What describes each row's state.
        reward: Each row's reward.
        duration: Each row's length in time, if rows differ in that.
        starts: Each episode's first row.
        complete: Whether each episode terminated. If not, its last row is only a next state.
        held: Whether each episode is held out.
        clusters: Each row's cluster, if clusters are other than episodes.
        dropped_episodes: How many episodes were left out for a missing value.
    """

    name: str
    columns: Columns
    reward: Floats
    duration: Floats | None
    starts: Ints
    complete: Bools
    held: Bools
    clusters: Labels | None
    dropped_episodes: int

    @property
    def rows(self) -> int:
        return len(self.reward)

    @property
    def episodes(self) -> int:
        return len(self.starts)

    @property
    def lasts(self) -> Ints:
        """Each episode's last row."""
        return np.append(self.starts - 1, self.rows - 1)[1:]

    @property
    def episode(self) -> Ints:
        """Each row's episode."""
        return np.repeat(np.arange(self.episodes), self.lasts + 1 - self.starts)

    @property
    def cluster(self) -> Ints:
        """Each row's cluster: its episode, unless a column says otherwise."""
        return self.clusters.codes if self.clusters else self.episode

    def content(self) -> list[object]:
        """All that the log holds, as arrays and plain values, whatever file it came from."""
        content: list[object] = [self.name, self.starts, self.complete, self.held]
        for values in (self.reward, self.duration, self.clusters, *self.columns.values()):
            content += [values.codes, values.levels] if isinstance(values, Labels) else [values]
        return content
