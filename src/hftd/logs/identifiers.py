"""The guard against IDs: a value of its own in each row or episode predicts nothing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from hftd.errors import InputError
from hftd.logs.account import ReadingWarning
from hftd.logs.roles import LogFormat

FEWEST_TO_JUDGE = 30
# In one day's log, no flight number recurs either.
FEWEST_TO_REFUSE_IF_SHRUNK = 2_000
NEARLY_ALL = 0.95
ENOUGH_TO_JUDGE = 2_000_000
FIRST_LOOK = 1_000
NAMED_LIKE_AN_ID = r"(?i:(^|[\W_])(id|uuid|key|no|nr|number)$)|[a-z]I[Dd]$"


@dataclass(frozen=True)
class Suspicion:
    """What some episodes show of a column that may be an ID.

    Attributes:
        values: The distinct pairs of a site and a value, or None if it is no ID for certain.
        rows: Those that have a value.
        episodes: Their number, if each has a value of its own at its site.
    """

    values: pl.DataFrame | None = None
    rows: int = 0
    episodes: int | None = None

    def __add__(self, other: Self) -> "Suspicion":
        if self.values is None or other.values is None:
            return Suspicion()
        if self.values.height > ENOUGH_TO_JUDGE:
            return self
        values = pl.concat([self.values, other.values]).unique()
        episodes = self.episodes and other.episodes and self.episodes + other.episodes
        return Suspicion(values, self.rows + other.rows, episodes)


def suspicions(table: pl.DataFrame, log_format: LogFormat) -> dict[str, Suspicion]:
    """Return one for each state column that has values. The table is sorted."""
    keys = (pl.col(key).ne_missing(pl.col(key).shift()) for key in ("site", "episode"))
    is_first = table.select(pl.any_horizontal(keys)).to_series() if "episode" in table else None
    return {
        column: _suspicion(table.select("site", value=role), is_first)
        for column, role in log_format.state_roles.items()
        if table[role].count() and column != log_format.episodes.site
    }


def _suspicion(table: pl.DataFrame, is_first: pl.Series | None) -> Suspicion:
    values = table["value"].drop_nulls()
    if not (values.dtype == pl.String or _are_whole(values)):
        return Suspicion()
    if is_first is not None and _one_value_per_episode(table, is_first):
        return Suspicion(table.filter(is_first), len(values), int(is_first.sum()))
    allowed_repeats = int((1 - NEARLY_ALL) * len(values))
    # Most columns have too many repeats in their first rows already.
    for some in (values.head(2 * allowed_repeats + FIRST_LOOK), values):
        if len(some) - some.n_unique() > allowed_repeats:
            return Suspicion()
    return Suspicion(table.drop_nulls().unique(), len(values))


def check_identifiers(
    found: Mapping[str, Suspicion], log_format: LogFormat
) -> Iterator[ReadingWarning]:
    """Refuse a state column that is an ID, and warn of one that may be."""
    for column, suspicion in found.items():
        if suspicion.values is None:
            continue
        values = suspicion.values["value"].drop_nulls()
        distinct = values.n_unique()
        if distinct < FEWEST_TO_JUDGE:
            continue
        if suspicion.values.height == suspicion.episodes:
            unit = "episode"
        elif distinct >= NEARLY_ALL * suspicion.rows:
            unit = "row"
        else:
            continue
        is_text = values.dtype == pl.String
        message = f"'{column}' looks like an ID: it has its own value in every {unit}."
        may_recur = is_text and log_format.shrinks_levels and distinct < FEWEST_TO_REFUSE_IF_SHRUNK
        if not may_recur and (is_text or re.search(NAMED_LIKE_AN_ID, column)):
            raise InputError(f"{message} Leave it out of the features.")
        if may_recur or values.max() - values.min() < 2 * distinct:  # type: ignore[operator]
            yield ReadingWarning(f"{message} If it is one, leave it out of the features.", column)


def _are_whole(values: pl.Series) -> bool:
    """Most columns show in their first rows that they are not."""
    return all((part == part.round()).all() for part in (values.head(FEWEST_TO_JUDGE), values))


def _one_value_per_episode(table: pl.DataFrame, is_first: pl.Series) -> bool:
    # Numbers may repeat across sites, so an episode's ID is judged within its site.
    for rows in (FIRST_LOOK, table.height):
        if table.head(rows).filter(is_first.head(rows)).is_duplicated().any():
            return False
    return not (table["value"].ne_missing(table["value"].shift()) & ~is_first).any()
