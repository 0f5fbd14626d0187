"""What a site insists on in a study, and how a cell's counts are judged by that."""

from dataclasses import dataclass

import numpy as np

from hftd.types import Bools, Floats, Ints

# Of two sites, each could take its own sums from their total and so have the other's.
FEWEST_SITES = 3
# The rows of a cell's counts. `CellRule.counts` has their meanings.
EPISODES = 0
SITES = 1
OBJECTIONS = 2
# A site counts up to so many times `min_cell`, so that a level of its own hides its size.
COUNTED_MULTIPLE = 2


@dataclass(frozen=True)
class CellRule:
    """When a cell is too small.

    Attributes:
        min_cell: It needs so many episodes, or none.
        masked: Whether it is judged on the totals. If not, it is judged at each site.
        own_levels: Whether this site allows a total that fewer than three sites are in.
    """

    min_cell: int
    masked: bool
    own_levels: bool = False

    def counts(self, episodes: Floats, may_show_site: bool) -> Floats:
        """Return a site's part in each cell's counts: episodes, sites and objections.

        Under masks, a site objects to being one of too few. Without, it objects to a small cell.
        """
        holds = episodes > 0
        if self.masked:
            objects = holds & (may_show_site and not self.own_levels)
        else:
            objects = holds & (episodes < self.min_cell)
        return np.array([self.capped(episodes), holds, objects], float)

    def capped(self, episodes: Floats | Ints) -> Floats:
        return np.minimum(episodes, COUNTED_MULTIPLE * self.min_cell).astype(float)

    def is_few(self, episodes: Floats) -> Bools:
        return (episodes > 0) & (episodes < self.min_cell)

    def is_small(self, counts: Floats) -> Bools:
        """Tell for each cell whether its sums must not be seen."""
        lacks_cover = (counts[SITES] < FEWEST_SITES) | (not self.masked)
        return np.asarray(self.is_few(counts[EPISODES]) | (lacks_cover & (counts[OBJECTIONS] > 0)))


@dataclass(frozen=True)
class SiteRules:
    """A site's own settings, as far as its sums must know them.

    Attributes:
        show_size: Whether it allows totals from which its size follows.
        common_secret: Under masks, what all sites know and the coordinator does not.
    """

    cells: CellRule
    show_size: bool = False
    common_secret: bytes = b""

    @property
    def hides_size(self) -> bool:
        return self.cells.masked and not self.show_size


def cell_sizes(cell: Ints, episode: Ints, cells: int) -> Ints:
    """Count each cell's episodes, given each row's episode and its cell, or -1 for none."""
    episodes = int(episode.max(initial=0)) + 1
    pairs = np.unique((cell.astype(np.int64) * episodes + episode)[cell >= 0])
    return np.bincount(pairs // episodes, minlength=cells)
