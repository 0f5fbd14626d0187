"""One site's typed rows, cut into episodes and checked against what a log may hold."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import as_column, as_labels
from hftd.logs.options import EpisodeOptions
from hftd.logs.roles import LogFormat
from hftd.logs.site_log import SiteLog
from hftd.types import Bools, Floats


@dataclass(frozen=True)
class _Rows:
    site: str
    table: pl.DataFrame
    files: list[str]

    def flag(self, role: str) -> Bools:
        if role not in self.table.columns:
            return np.zeros(self.table.height, bool)
        return self.table[role].fill_null(False).to_numpy()

    def changes(self, role: str) -> Bools:
        return (self.table[role] != self.table[role].shift()).fill_null(True).to_numpy()

    def file_and_row(self, flags: Bools) -> str:
        """Where the first flagged row is."""
        row = self.table.row(int(np.argmax(flags)), named=True)
        return f"{self.files[row['file']]}, row {row['row']}"

    def place(self, flags: Bools) -> str:
        place = f"{self.file_and_row(flags)}, site '{self.site}'"
        if "episode" in self.table.columns:
            place += f", episode '{self.table['episode'][int(np.argmax(flags))]}'"
        return place


def site_log(name: str, table: pl.DataFrame, files: list[str], log_format: LogFormat) -> SiteLog:
    """`table` is sorted by episode and order."""
    options = log_format.episodes
    rows = _Rows(name, table, files)
    first = _first_rows(rows, options)
    last = np.roll(first, -1)
    episode = np.cumsum(first) - 1
    terminated = _terminated(rows, options)
    complete = terminated[last]

    spoiled = np.zeros(len(complete), bool)
    spoiled[episode[_rows_with_gaps(rows, last, last & ~terminated, log_format)]] = True
    if spoiled.any():
        kept = ~spoiled[episode]
        table = table.filter(kept)
        rows = _Rows(name, table, files)
        first = first[kept]
        complete = complete[~spoiled]

    return SiteLog(
        name=name,
        columns={column: as_column(table[role]) for column, role in log_format.state_roles.items()},
        reward=table["reward"].fill_null(0).to_numpy(),
        duration=_durations(rows, options.duration) if options.duration else None,
        starts=np.flatnonzero(first),
        complete=complete,
        held=_held_episodes(rows, first, options),
        clusters=as_labels(table["cluster"]) if options.cluster else None,
        dropped_episodes=int(spoiled.sum()),
    )


def _first_rows(rows: _Rows, options: EpisodeOptions) -> Bools:
    """Without an episode column, an episode runs until a flag ends it."""
    if options.episode:
        first = rows.changes("episode")
    else:
        first = np.roll(rows.flag("terminal") | rows.flag("truncated"), 1)
        first[0] = True
    if options.order:
        repeated = ~rows.changes("order") & (~first | (not options.episode))
        if repeated.any():
            earlier = rows.file_and_row(np.roll(repeated, -1))
            remedy = "Remove the duplicate" if options.episode else "Give --episode"
            raise InputError(
                f"{rows.place(repeated)}: this '{options.order}' is repeated, first seen at "
                f"{earlier}. {remedy}, or choose another --order."
            )
    for role in ("terminal", "truncated"):
        if (early := rows.flag(role) & ~np.roll(first, -1)).any():
            raise InputError(
                f"{rows.place(early)}: '{getattr(options, role)}' marks the end, but the episode "
                "has rows after it. Remove them, or give them another episode."
            )
    return first


def _terminated(rows: _Rows, options: EpisodeOptions) -> Bools:
    """Whether an episode that ends at each row has terminated."""
    if options.terminal:
        return rows.flag("terminal")
    return ~rows.flag("truncated") & (options.ends == "terminal")


def _rows_with_gaps(rows: _Rows, last: Bools, censored: Bools, log_format: LogFormat) -> Bools:
    """Rows that lack a value which they need. That is an error, unless a policy allows it."""
    options = log_format.episodes
    needed: dict[str, tuple[str | None, Bools | bool]] = {
        "reward": (options.reward, ~censored),
        "duration": (options.duration, ~last),
        "terminal": (options.terminal, True),
        "truncated": (options.truncated, True),
        "held": (options.holdout_rule and options.holdout_rule.column, True),
    }
    if options.missing != "impute":
        needed |= {role: (column, True) for column, role in log_format.state_roles.items()}
    gaps = np.zeros(rows.table.height, bool)
    for role, (column, where) in needed.items():
        if not (column and rows.table[role].has_nulls()):
            continue
        gaps |= rows.table[role].is_null().to_numpy() & where
        if gaps.any() and options.missing != "drop-episodes":
            imputing = " or --missing impute" if role in log_format.state_roles.values() else ""
            raise InputError(
                f"{rows.place(gaps)}, column '{column}': the value is missing. Fill it in, or "
                f"choose --missing drop-episodes{imputing}."
            )
    return gaps


def _durations(rows: _Rows, column: str) -> Floats:
    durations = rows.table["duration"].fill_null(0).to_numpy()
    if (negative := durations < 0).any():
        raise InputError(f"{rows.place(negative)}, column '{column}': the duration is negative.")
    return durations


def _held_episodes(rows: _Rows, first: Bools, options: EpisodeOptions) -> Bools:
    if not isinstance(options.holdout, float):
        return rows.flag("held")[first]
    episodes = int(first.sum())
    generator = np.random.default_rng([options.seed, zlib.crc32(rows.site.encode())])
    return generator.permutation(episodes) < round(options.holdout * episodes)
