"""The order that a column gives to rows, beside the one that they have in their files.

Warnings go into reports, which travel, so they name a row and not its episode.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hftd.logs.account import ReadingWarning
from hftd.logs.options import EpisodeOptions
from hftd.logs.rows import RowTable
from hftd.types import Bools, Ints

# In shuffled rows, half of all steps go forward. A file in sequence has at least this share.
IN_SEQUENCE = 0.6
# That share must also lie so many standard deviations above a half.
BEYOND_CHANCE = 3.0
_SAMPLED_ROWS = 200_000


@dataclass(frozen=True)
class Steps:
    """The step to each of the sorted `rows` from the one before it."""

    rows: RowTable
    has_episodes: bool

    @cached_property
    def goes_on(self) -> Bools:
        """Whether it stays in one episode."""
        goes_on = ~self.rows.changes("site")
        return goes_on & ~self.rows.changes("episode") if self.has_episodes else goes_on

    @cached_property
    def episode(self) -> Ints:
        return np.cumsum(~self.goes_on, dtype=np.int64)

    @cached_property
    def in_one_file(self) -> Bools:
        return self.goes_on & ~self.rows.changes("file")

    @property
    def across_files(self) -> Bools:
        return self.goes_on & ~self.in_one_file

    @cached_property
    def back(self) -> Bools:
        """Whether it leads to an earlier row of its file."""
        jumps = self.rows.table["row"].cast(pl.Int32).diff().fill_null(0).to_numpy()
        return self.in_one_file & (jumps < 0)

    @property
    def forward(self) -> Bools:
        return self.in_one_file & ~self.back

    @property
    def run_one_way(self) -> bool:
        """Whether the files have the rows in order, or all with the newest first."""
        return not (self.back.any() and self.forward.any())

    @property
    def are_rotations(self) -> bool:
        """Whether each episode is in order in its file, but for beginning in the middle."""
        firsts = np.flatnonzero(~self.goes_on)
        lasts = np.append(firsts[1:], len(self.goes_on)) - 1
        row = self.rows.table["row"].to_numpy()
        turns = np.add.reduceat(self.back, firsts, dtype=np.int64)
        return bool(((turns == 0) | ((turns == 1) & (row[lasts] < row[firsts]))).all())

    @cached_property
    def against_their_file(self) -> Bools:
        """The rows that the order moves, in a file that is otherwise in sequence either way."""
        nothing = np.zeros(len(self.goes_on), bool)
        if self.run_one_way:
            return nothing
        files = self.rows.table["file"].to_numpy()
        steps = np.bincount(files, self.in_one_file)
        moved = np.bincount(files, self.back)
        by_file = np.split(np.argsort(files, kind="stable"), np.cumsum(np.bincount(files)))
        for file in np.flatnonzero((moved > 0) & (moved < steps)):
            sample = by_file[file][:_SAMPLED_ROWS]
            excess = _excess_of_forward_steps(self.episode[sample], self.rows.table["row"][sample])
            if excess:
                return np.asarray((self.back if excess > 0 else self.forward) & (files == file))
        return nothing


def sequence_warnings(steps: Steps, options: EpisodeOptions) -> Iterator[ReadingWarning]:
    """Warn of rows that stand elsewhere in their file than the options put them."""
    if not (options.order or options.stop):
        yield from _episodes_in_pieces(steps.rows, steps.in_one_file, options)
    elif options.order and steps.against_their_file.any():
        of_sites = "" if options.site else " or a forgotten --site"
        yield ReadingWarning(
            f"{steps.rows.file_and_row(steps.against_their_file)}: the rows are mostly in "
            f"sequence, but '{options.order}' puts this one elsewhere. If the file's order is "
            f"right, look for a slip{of_sites}, or leave out --order. If not, sort the file.",
            options.order,
        )


def _excess_of_forward_steps(episode: Ints, row: pl.Series) -> float:
    """Return the share of forward steps over a half, or 0 if that is slight or may be chance.

    The rows are in order.
    """
    written = pl.DataFrame({"episode": episode, "row": row}).with_row_index("rank")
    written = written.sort("episode", "row")
    is_step = written["episode"].diff() == 0
    steps = int(is_step.sum())
    is_forward = is_step & (written["rank"].cast(pl.Int64).diff() > 0)
    excess = int(is_forward.sum()) - steps / 2
    # Among n shuffled rows, the number of forward steps has the variance (n + 1) / 12.
    episodes = written["episode"].filter(is_step).n_unique()
    deviation = math.sqrt((steps + 2 * episodes) / 12)
    is_clear = abs(excess) >= max(BEYOND_CHANCE * deviation, (IN_SEQUENCE - 0.5) * steps)
    return float(excess) if is_clear else 0.0


def _episodes_in_pieces(
    rows: RowTable, in_one_file: Bools, options: EpisodeOptions
) -> Iterator[ReadingWarning]:
    """Warn of episodes in pieces, which without an order is the only sign of two sites' in one."""
    if options.site is not None or not options.episode:
        return
    # Empty rows are jumped over too, so the rows are numbered anew.
    written = rows.table.select(pl.struct("file", "row").rank("ordinal")).to_series().to_numpy()
    resumes = in_one_file & (np.diff(written.astype(np.int64), prepend=0) > 1)
    if 0 < 2 * resumes.sum() < in_one_file.sum():
        yield ReadingWarning(
            f"{rows.file_and_row(resumes)}: an episode goes on after others, though most have "
            "their rows together. If the rows are of several sites, name their column in --site. "
            "If it is one episode, give --order.",
            options.episode,
        )
