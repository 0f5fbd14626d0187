"""Each episode of an event table at the end of observation, in the order of first appearance."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.account import FileAccount
from hftd.logs.buckets import BatchRows
from hftd.logs.columns import Past
from hftd.logs.episodes import episode_rows, log_of
from hftd.logs.periods import end_times
from hftd.logs.plan import Plan
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet, comparable
from hftd.logs.site_log import LeftOut
from hftd.logs.timelines import Timelines
from hftd.types import Bools, Floats

_WRITTEN = ("written site", "written episode", "episode name")


class LatestRows(NamedTuple):
    """The `table` has each episode's last row in a batch, with its past and where it `appears`."""

    table: pl.DataFrame
    left_out: LeftOut

    @classmethod
    def of(cls, batch: BatchRows) -> "LatestRows":
        log_format = batch.plan.log_format
        place = pl.col("file").cast(pl.Int64) * 2**32 + pl.col("row")
        written = [role for role in _WRITTEN if role in batch.rows.table.columns]
        rows = batch.rows.with_columns(
            pl.col(written).get(place.arg_min()).over("site", "episode"),
            appears=place.min().over("site", "episode"),
        )
        rows, left_out, _ = episode_rows(rows, log_format)
        log = log_of(batch.batch, rows, log_format)
        past = Timelines(log).past(np.arange(log.episodes), end_times(log))
        lasts = rows.table.select("appears", "row", *written, *log_format.state_roles.values())
        return cls(
            lasts[log.lasts].with_columns(has_ended=log.complete, **past._asdict()), left_out
        )


@dataclass(frozen=True)
class LatestStates:
    """One entry for each episode.

    Attributes:
        sheet: Its site and name as they are written, its last features, and its past.
        dated: Whether the table's times are dates.
    """

    sheet: Sheet
    names: list[str]
    past: Past
    has_ended: Bools
    dated: bool
    left_out: LeftOut

    @classmethod
    def of(cls, batches: Sequence[LatestRows], plan: Plan) -> "LatestStates":
        log_format = plan.log_format
        options = log_format.episodes
        account = _one_account(plan)
        lasts = pl.concat([batch.table for batch in batches]).sort("appears")
        if lasts.is_empty():
            raise InputError(
                f"In {account.name}, every episode starts after --until. Give a later one."
            )
        past = Past(*(lasts[field].to_numpy() for field in Past._fields))
        keys = {options.site: "written site", options.episode: "written episode"}
        columns = {column: lasts[role] for column, role in keys.items() if column}
        columns |= {column: lasts[role] for column, role in log_format.state_roles.items()}
        so_far = {"age": past.age, "recency": past.quiet, "count": past.events, "total": past.total}
        taken = set(map(comparable, columns))
        for name, values in so_far.items():
            columns[f"history_{name}" if name in taken else name] = _tidy(values)
        typed = replace(
            Sheet.of(account.name, "", list(columns), pl.DataFrame(columns)),
            account=account,
            rows=lasts["row"],
            # Its cells are typed already, so nothing is left to say about how to read them.
            reading=ReadingOptions(missing_values=[]),
        )
        left_out = LeftOut(
            later_rows=sum(batch.left_out.later_rows for batch in batches),
            later_episodes=sum(batch.left_out.later_episodes for batch in batches),
        )
        names = lasts["episode name"].to_list()
        return cls(typed, names, past, lasts["has_ended"].to_numpy(), plan.writing.dated, left_out)


def _one_account(plan: Plan) -> FileAccount:
    first, *others = plan.account.files
    for other in others:
        first.include(other)
    return replace(first, warnings=plan.account.all_warnings)


def _tidy(values: Floats) -> pl.Series:
    """Return sums without their rounding errors, and whole numbers as such."""
    rounded = pl.Series(values).round(6)
    return rounded.cast(pl.Int64) if (rounded % 1 == 0).all() else rounded
