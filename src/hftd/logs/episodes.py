"""One site's typed rows, cut into episodes and checked against what a log may hold."""

from dataclasses import replace

import numpy as np
import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs import events
from hftd.logs.account import quoted
from hftd.logs.batches import Batch
from hftd.logs.cells.dates import DAY
from hftd.logs.cells.labels import as_column, as_labels
from hftd.logs.columns import Labels
from hftd.logs.decisions import checked_decisions, costs_of
from hftd.logs.observation import up_to_until
from hftd.logs.options import EpisodeOptions
from hftd.logs.policies import ACTION
from hftd.logs.roles import LogFormat
from hftd.logs.rows import RowTable
from hftd.logs.site_log import Draw, LeftOut, SiteLog, site_generator
from hftd.logs.timing import timed
from hftd.types import Bools, Floats, Ints


def site_log(batch: Batch, written: RowTable, log_format: LogFormat) -> SiteLog:
    """Return the log of a batch's rows, which are sorted by site, episode and order."""
    rows, left_out, dropped = episode_rows(written, log_format)
    log = log_of(batch, rows, log_format)
    left_out = replace(left_out, never_at_risk=log.left_out.never_at_risk)
    return replace(log, left_out=left_out, dropped_episodes=dropped)


def log_of(batch: Batch, rows: RowTable, log_format: LogFormat) -> SiteLog:
    """Return the log of some `episode_rows`."""
    options = log_format.episodes
    table = rows.table
    first = rows.flag("first")
    last = np.roll(first, -1)
    has_rewards = "reward" in table.columns
    log = SiteLog(
        name=batch.sites[0],
        batch=batch.number,
        sites=_sites(batch, table, first),
        columns={column: as_column(table[role]) for column, role in log_format.state_roles.items()},
        reward=table["reward"].fill_null(0).to_numpy() if has_rewards else np.zeros(len(table)),
        rate=_rates(table, options),
        duration=_durations(rows, options.duration) if options.duration else None,
        starts=np.flatnonzero(first),
        complete=_terminated(rows, options)[last],
        causes=table["cause"].to_numpy()[last] if options.causes else None,
        events=rows.flag("event") if options.time else None,
        held=_held_episodes(batch, rows, first, options),
        clusters=as_labels(table["cluster"]) if options.cluster else None,
        dropped_episodes=0,
        groups=_groups(table, first, log_format),
        days=_first_days(rows, first),
    )
    if log_format.policies:
        decides = np.ones(log.rows, bool)
        decides[log.lasts] = log.complete | options.has_periods
        log = replace(log, decisions=checked_decisions(rows, decides, log_format.policies))
        if costs := log_format.policies.cost:
            log = replace(log, reward=log.reward - costs_of(log.action_columns[ACTION], costs))
    return timed(log, rows, options)


def episode_rows(rows: RowTable, log_format: LogFormat) -> tuple[RowTable, LeftOut, int]:
    """Return the rows that count, what `until` leaves out, and the episodes dropped for gaps.

    The column `first` flags each episode's first row. Events have become periods.
    """
    options = log_format.episodes
    rows = rows.with_columns(first=pl.Series(_first_rows(rows, options)))
    if options.time:
        rows = events.from_their_starts(rows, log_format)
    rows, left_out = up_to_until(rows, options)
    first = rows.flag("first")
    episode = np.cumsum(first) - 1
    is_censored = np.roll(first, -1) & ~_terminated(rows, options)
    spoiled = np.zeros(first.sum(), bool)
    spoiled[episode[_rows_with_gaps(rows, first, is_censored, log_format)]] = True
    if spoiled.any():
        rows = rows.having(rows.table.filter(~spoiled[episode]))
    return (events.as_periods(rows) if options.time else rows), left_out, int(spoiled.sum())


def _first_rows(rows: RowTable, options: EpisodeOptions) -> Bools:
    """Flag the episodes' first rows. Without a column for them, a period or a flag ends one."""
    if options.stop and not options.episode:
        return np.ones(rows.table.height, bool)
    if options.episode:
        first = rows.changes("episode") | rows.changes("site")
    else:
        first = np.roll(rows.flag("terminal") | rows.flag("truncated"), 1)
        first |= rows.changes("site")
    if options.order:
        begins_anew = first if options.episode else rows.changes("site")
        repeated = ~rows.changes("order") & ~begins_anew
        if repeated.any():
            raise _repeated(rows, repeated, options)
    followed = ~np.roll(first, -1)
    if options.stop:
        # A period without a stop has no place in the order. It is dealt with as a gap.
        followed &= rows.table["stop"].is_not_null().to_numpy()
    if options.time:
        times = rows.table["time"].to_numpy()
        followed = times < times[~followed][np.cumsum(first) - 1]
    for role in ("terminal", "truncated"):
        if (early := rows.flag(role) & followed).any():
            raise InputError(
                f"{rows.place(early)}: '{getattr(options, role)}' marks the end, but the episode "
                f"has rows after it. Remove them, or give them another episode.{_of_sites(options)}"
            )
    return first


def _repeated(rows: RowTable, repeated: Bools, options: EpisodeOptions) -> InputError:
    earlier = rows.file_and_row(np.roll(repeated, -1))
    remedy = "Remove the duplicate" if options.episode else "Give --episode"
    return InputError(
        f"{rows.place(repeated)}: this '{options.order}' is repeated, first seen at {earlier}. "
        f"{remedy}, or choose another --order. If rows are events, such as orders, give --time "
        f"and --until instead.{_of_sites(options)}"
    )


def _of_sites(options: EpisodeOptions) -> str:
    """Sites may number their episodes alike, so that is what a forgotten --site leads to."""
    return "" if options.site else " If the rows are of several sites, name their column in --site."


def _terminated(rows: RowTable, options: EpisodeOptions) -> Bools:
    """Tell whether an episode that ends at each row has terminated."""
    if options.terminal:
        return rows.flag("terminal")
    return ~rows.flag("truncated") & (options.ends == "terminal")


def _rows_with_gaps(rows: RowTable, first: Bools, censored: Bools, log_format: LogFormat) -> Bools:
    """Rows that lack a value which they need. That is an error, unless a policy allows it."""
    options = log_format.episodes
    rewarded = True if options.stop else ~censored
    followed = ~np.roll(first, -1)
    needed: dict[str, tuple[str | None, Bools | bool]] = {
        "reward": (options.reward, rewarded),
        "rate_column": (options.rate_column, rewarded),
        "duration": (options.duration, followed if options.rate is None else rewarded),
        "start": (options.start, True),
        "stop": (options.stop, True),
        "terminal": (options.terminal, True),
        "truncated": (options.truncated, True),
        "held": (options.holdout_rule and options.holdout_rule.column, True),
    }
    needed |= {"until": (options.until_column, True), "time": (options.time, True)}
    begins_state: Bools | bool = True
    if options.time:
        has_ended = rows.flag("terminal")
        is_at_start = (rows.table["time"] == rows.table["start"]).fill_null(True).to_numpy()
        begins_state = ~has_ended | is_at_start
        needed |= {
            "reward": (options.reward, rows.flag("event")),
            "terminal": (options.terminal, rows.flag("event")),
            "rate_column": (options.rate_column, begins_state),
        }
    needed |= {role: (column, rewarded) for role, column in log_format.decision_columns.items()}
    imputable = [*log_format.state_roles.values(), *log_format.group_roles.values()]
    if options.missing != "impute":
        needed |= {role: (column, begins_state) for column, role in log_format.state_roles.items()}
        needed |= {role: (column, first) for column, role in log_format.group_roles.items()}
    gaps = np.zeros(rows.table.height, bool)
    for role, (column, where) in needed.items():
        if not (column and rows.table[role].has_nulls()):
            continue
        gaps |= rows.table[role].is_null().to_numpy() & where
        if gaps.any() and options.missing != "drop-episodes":
            imputing = " or --missing impute" if role in imputable else ""
            markers = sorted(rows.account.missing_markers.get(column, ()))
            read_as = f" ({quoted(markers)} counts as that)" if markers else ""
            as_level = markers and rows.table[role].dtype == pl.String
            raise InputError(
                f"{rows.place(gaps)}, column '{column}': the value is missing{read_as}. Fill it "
                f"in, or choose --missing drop-episodes{imputing}."
                + (" If the period still goes on, give --until." if role == "stop" else "")
                + (" If it is a level, give --missing-values ''." if as_level else "")
            )
    return gaps


def _durations(rows: RowTable, column: str) -> Floats:
    durations = rows.table["duration"].fill_null(0).to_numpy()
    if (negative := durations < 0).any():
        raise InputError(f"{rows.place(negative)}, column '{column}': the duration is negative.")
    return durations


def _rates(table: pl.DataFrame, options: EpisodeOptions) -> Floats | None:
    if options.rate_column:
        return table["rate_column"].fill_null(0).to_numpy()
    return None if options.rate is None else np.full(table.height, options.rate, float)


def _first_days(rows: RowTable, first: Bools) -> Ints | None:
    if not (rows.order_is_dated or rows.scale.dated):
        return None
    times = rows.table["start" if rows.scale.dated else "order"].filter(first)
    return (times // DAY).cast(pl.Int64).to_numpy()


def _sites(batch: Batch, table: pl.DataFrame, first: Bools) -> Labels | None:
    if len(batch.sites) == 1:
        return None
    names = table["site"].filter(first).cast(pl.String)
    codes = names.cast(pl.Enum(batch.sites)).to_physical().to_numpy()
    return Labels(codes.astype(np.int32), list(batch.sites))


def _groups(table: pl.DataFrame, first: Bools, log_format: LogFormat) -> dict[str, Labels]:
    groups = {}
    for column, role in log_format.group_roles.items():
        groups[column] = as_labels(table[role].filter(first).cast(pl.String))
        limits.check_groups(column, len(groups[column].levels))
    return groups


def _held_episodes(batch: Batch, rows: RowTable, first: Bools, options: EpisodeOptions) -> Bools:
    if not isinstance(options.holdout, float):
        return rows.flag("held")[first]
    episodes = int(first.sum())
    generator = site_generator(options.seed, batch.sites[0], batch.number, Draw.HOLDOUT)
    return generator.permutation(episodes) < round(options.holdout * episodes)
