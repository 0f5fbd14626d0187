"""One site's typed rows, cut into episodes and checked against what a log may hold."""

import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

from hftd.core.errors import InputError
from hftd.core.types import Bools, Floats
from hftd.logs.options import FitOptions
from hftd.logs.site_log import Labels, SiteLog


@dataclass(frozen=True)
class _Rows:
    site: str
    frame: pl.DataFrame
    files: list[str]

    def flag(self, role: str) -> Bools:
        if role not in self.frame.columns:
            return np.zeros(self.frame.height, bool)
        return self.frame[role].fill_null(False).to_numpy()

    def changes(self, role: str) -> Bools:
        return (self.frame[role] != self.frame[role].shift()).fill_null(True).to_numpy()

    def place(self, flags: Bools) -> str:
        row = self.frame.row(int(np.argmax(flags)), named=True)
        episode = f", episode '{row['episode']}'" if "episode" in row else ""
        return f"{self.files[row['file']]}, row {row['row']}, site '{self.site}'{episode}"


def site_log(name: str, frame: pl.DataFrame, files: list[str], options: FitOptions) -> SiteLog:
    """`frame` is sorted by episode and order."""
    rows = _Rows(name, frame, files)
    first = _first_rows(rows, options)
    last, episode = np.roll(first, -1), np.cumsum(first) - 1
    ended = (
        rows.flag("terminal")
        if options.terminal
        else ~rows.flag("truncated") & (options.ends == "terminal")
    )
    complete = ended[last]
    spoiled = np.zeros(len(complete), bool)
    spoiled[episode[_rows_with_gaps(rows, last, last & ~ended, options)]] = True
    if spoiled.any():
        kept = ~spoiled[episode]
        frame, first, last, complete = (
            frame.filter(kept),
            first[kept],
            last[kept],
            complete[~spoiled],
        )
        rows = _Rows(name, frame, files)

    durations = frame["duration"].fill_null(0).to_numpy() if options.duration else 1.0
    if np.any(durations < 0):
        raise InputError(
            f"{rows.place(np.asarray(durations < 0))}, column '{options.duration}': the duration "
            "is negative."
        )
    if isinstance(options.holdout, float):
        generator = np.random.default_rng([options.seed, zlib.crc32(name.encode())])
        held = generator.permutation(len(complete)) < round(options.holdout * len(complete))
    else:
        held = rows.flag("held")[first]
    return SiteLog(
        name=name,
        columns={
            column: as_column(frame[str(i)]) for i, column in enumerate(options.feature_columns)
        },
        reward=frame["reward"].fill_null(0).to_numpy(),
        discount=np.where(last, 0.0, options.gamma**durations),
        starts=np.flatnonzero(first),
        complete=complete,
        held=held,
        clusters=_as_labels(frame["cluster"]) if options.cluster else None,
        dropped_episodes=int(spoiled.sum()),
    )


def _first_rows(rows: _Rows, options: FitOptions) -> Bools:
    """Without an episode column, an episode runs until a flag ends it."""
    if options.episode:
        first = rows.changes("episode")
    else:
        first = np.roll(rows.flag("terminal") | rows.flag("truncated"), 1)
        first[0] = True
    if options.order:
        repeated = ~rows.changes("order") & (~first | (not options.episode))
        if repeated.any():
            remedy = "Remove the duplicate" if options.episode else "Give --episode"
            raise InputError(
                f"{rows.place(repeated)}: this '{options.order}' is repeated, first seen at "
                f"{rows.place(np.roll(repeated, -1)).partition(', site')[0]}. {remedy}, or choose "
                "another --order."
            )
    for role in ("terminal", "truncated"):
        if (early := rows.flag(role) & ~np.roll(first, -1)).any():
            raise InputError(
                f"{rows.place(early)}: '{getattr(options, role)}' marks the end, but the "
                "episode has "
                "rows after it. Remove them, or give them another episode."
            )
    return first


def _rows_with_gaps(rows: _Rows, last: Bools, censored: Bools, options: FitOptions) -> Bools:
    """Rows that lack a value which they need. That is an error, unless a policy allows it."""
    needed: dict[str, tuple[str | None, Bools | bool]] = {
        "reward": (options.reward, ~censored),
        "duration": (options.duration, ~last),
        "terminal": (options.terminal, True),
        "truncated": (options.truncated, True),
        "held": (options.holdout_rule and options.holdout_rule[0], True),
    }
    if options.missing != "impute":
        needed |= {str(i): (column, True) for i, column in enumerate(options.feature_columns)}
    gaps = np.zeros(rows.frame.height, bool)
    for role, (column, where) in needed.items():
        if column and rows.frame[role].has_nulls():
            gaps |= rows.frame[role].is_null().to_numpy() & where
            if gaps.any() and options.missing != "drop-episodes":
                policies = (
                    "drop-episodes or --missing impute" if role.isdigit() else "drop-episodes"
                )
                raise InputError(
                    f"{rows.place(gaps)}, column '{column}': the value is missing. Fill it in, or "
                    f"choose --missing {policies}."
                )
    return gaps


def as_column(values: pl.Series) -> Floats | Labels:
    """Missing numbers become NaN."""
    return _as_labels(values) if values.dtype == pl.String else values.cast(pl.Float64).to_numpy()


def _as_labels(values: pl.Series) -> Labels:
    levels = values.unique().sort()
    return Labels(
        levels.search_sorted(values).to_numpy().astype(np.int32), levels.cast(pl.String).to_list()
    )
