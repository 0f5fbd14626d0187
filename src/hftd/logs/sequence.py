"""Whether a column's order can be trusted: across files, and against the files' own order.

Warnings go into reports, which travel, so they name a row and not its episode.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.account import Account, ReadingWarning
from hftd.logs.cells.dates import CLOCK, DAY, Positions
from hftd.logs.options import EpisodeOptions
from hftd.logs.rows import RowTable
from hftd.types import Bools, Ints

# In shuffled rows, half of all steps go forward. A file in sequence has at least this share.
IN_SEQUENCE = 0.6
# That share must also lie so many standard deviations above a half.
BEYOND_CHANCE = 3.0
_SAMPLED_ROWS = 200_000


def sequence_warnings(
    table: pl.DataFrame, options: EpisodeOptions, orders: Mapping[int, Positions], account: Account
) -> Iterator[ReadingWarning]:
    """`table` is sorted. `orders` says how each file's order column was read."""
    if options.stop and not options.order:
        return
    rows = RowTable(table, account)
    goes_on = ~rows.changes("site")
    if options.episode:
        goes_on &= ~rows.changes("episode")
    in_one_file = goes_on & ~rows.changes("file")
    if not options.order:
        yield from _episodes_in_pieces(rows, in_one_file, options)
        return
    jumps = table["row"].cast(pl.Int32).diff().fill_null(0).to_numpy()
    yield from _across_files(rows, goes_on & ~in_one_file, orders, options.order)
    is_clock = any(order.scale == CLOCK for order in orders.values())
    if is_clock and (warning := _past_midnight(rows, in_one_file, jumps, options.order)):
        yield warning
    elif (odd := _against_its_file(rows, goes_on, in_one_file, jumps)) is not None:
        of_sites = "" if options.site else ", a forgotten --site,"
        yield ReadingWarning(
            f"{rows.file_and_row(odd)}: the rows are mostly in sequence, but "
            f"'{options.order}' puts this one elsewhere. If the file's order is right, look for a "
            f"clock change{of_sites} or dates that need --date-format, or leave out --order. If "
            "not, sort the file.",
            options.order,
        )


def _across_files(
    rows: RowTable, crosses: Bools, orders: Mapping[int, Positions], column: str
) -> Iterator[ReadingWarning]:
    """Require an episode that goes on in another file to count time alike in both."""
    files = rows.table["file"].to_numpy()
    at = np.flatnonzero(crosses)
    pairs = np.unique(np.sort([files[at - 1], files[at]], axis=0), axis=1).T.tolist()
    warnings = []
    for pair in pairs:
        one, other = (orders[file] for file in pair)
        name, other_name = (rows.account.files[file].name for file in pair)
        both = (
            f"Episodes go on from {name} in {other_name}, and '{column}' is read as "
            f"{one.description} in the one and as {other.description} in the other."
        )
        if one.scale != other.scale:
            raise InputError(f"{both} Write it alike, or give --date-format.")
        if one.zoned != other.zoned:
            warnings.append(f"{both} Times without a time zone are taken for UTC. Give all one.")
        elif not (one.certain and other.certain):
            warnings.append(f"{both} Another reading fits too. Give --date-format, to be sure.")
    yield from (ReadingWarning(text, column) for text in warnings[:1])


def _past_midnight(
    rows: RowTable, in_one_file: Bools, jumps: Ints, column: str
) -> ReadingWarning | None:
    """A gap of over half a day, which the file's own order does not bear out."""
    gaps = rows.table["order"].diff().fill_null(0).to_numpy()
    wraps = in_one_file & (gaps > DAY // 2) & (jumps < 0)
    if not wraps.any():
        return None
    return ReadingWarning(
        f"{rows.file_and_row(wraps)}: '{column}' has times without dates, and this row's "
        "episode seems to pass midnight, which puts it out of order. Add the dates, or leave out "
        "--order.",
        column,
    )


def _against_its_file(
    rows: RowTable, goes_on: Bools, in_one_file: Bools, jumps: Ints
) -> Bools | None:
    """The rows that the order moves, in a file that is otherwise in sequence either way round."""
    files = rows.table["file"].to_numpy()
    back = in_one_file & (jumps < 0)
    if not back.any():
        return None
    forward = in_one_file & ~back
    steps = np.bincount(files, in_one_file)
    moved = np.bincount(files, back)
    episode = np.cumsum(~goes_on, dtype=np.int64)
    by_file = np.split(np.argsort(files, kind="stable"), np.cumsum(np.bincount(files)))
    for file in np.flatnonzero((moved > 0) & (moved < steps)):
        sample = by_file[file][:_SAMPLED_ROWS]
        excess = _excess_of_forward_steps(episode[sample], rows.table["row"][sample])
        if excess:
            return np.asarray((back if excess > 0 else forward) & (files == file))
    return None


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
    if options.site or not options.episode:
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
