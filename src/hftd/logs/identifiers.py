"""The guard against IDs: a value of its own in each row or episode predicts nothing."""

import re
from collections.abc import Iterator

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.account import ReadingWarning
from hftd.logs.roles import LogFormat

FEWEST_TO_JUDGE = 30
# In one day's log, no flight number recurs either.
FEWEST_TO_REFUSE_IF_SHRUNK = 2_000
NAMED_LIKE_AN_ID = r"(?i:(^|[\W_])(id|uuid|key|no|nr|number)$)|[a-z]I[Dd]$"


def check_identifiers(table: pl.DataFrame, log_format: LogFormat) -> Iterator[ReadingWarning]:
    """Refuses a state column that is an ID, and warns of one that may be. `table` is sorted."""
    first_rows = _first_rows(table, log_format) if "episode" in table.columns else None
    for column, role in log_format.state_roles.items():
        values = table[role].drop_nulls()
        is_text = values.dtype == pl.String
        if values.dtype == pl.Null or not (is_text or _are_whole(values)):
            continue
        distinct = values.n_unique()
        if is_text:
            remedy = f"Is '{column}' an ID? If so, leave it out; if not, merge its rare levels."
            limits.check(f"levels of '{column}'", distinct, limits.CATEGORY_LEVELS, remedy)
        if distinct < FEWEST_TO_JUDGE or column == log_format.episodes.site:
            continue
        if first_rows is not None and _one_value_per_episode(table, first_rows, role):
            unit = "episode"
        elif distinct >= 0.95 * len(values):
            unit = "row"
        else:
            continue
        message = f"'{column}' looks like an ID: it has its own value in every {unit}."
        may_recur = is_text and log_format.shrinks_levels and distinct < FEWEST_TO_REFUSE_IF_SHRUNK
        if not may_recur and (is_text or re.search(NAMED_LIKE_AN_ID, column)):
            raise InputError(f"{message} Leave it out of the features.")
        if may_recur or values.max() - values.min() < 2 * distinct:  # type: ignore[operator]
            yield ReadingWarning(f"{message} If it is one, leave it out of the features.", column)


def _are_whole(values: pl.Series) -> bool:
    """Most columns show in their first rows that they are not."""
    return all((part == part.round()).all() for part in (values.head(FEWEST_TO_JUDGE), values))


def _first_rows(table: pl.DataFrame, log_format: LogFormat) -> pl.DataFrame:
    changes = (pl.col(key).ne_missing(pl.col(key).shift()) for key in ("site", "episode"))
    columns = ["site", "episode", *log_format.state_roles.values()]
    return table.select(columns).filter(pl.any_horizontal(changes))


def _one_value_per_episode(table: pl.DataFrame, first_rows: pl.DataFrame, role: str) -> bool:
    episodes = first_rows.height
    # Numbers may repeat across sites, so an episode's ID is judged within its site.
    if first_rows.n_unique(["site", role]) < episodes:
        return False
    return table.n_unique(["site", "episode", role]) == episodes
