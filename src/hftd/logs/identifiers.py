"""The guard against IDs: a value of its own in each row or episode predicts nothing."""

import re
from collections.abc import Iterator

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs.roles import LogFormat

FEWEST_TO_JUDGE = 30
# In one day's log, no flight number recurs either.
FEWEST_TO_REFUSE_IF_SHRUNK = 2_000
NAMED_LIKE_AN_ID = r"(?i:(^|[\W_])(id|uuid|key|no|nr|number)$)|[a-z]I[Dd]$"


def check_identifiers(table: pl.DataFrame, log_format: LogFormat) -> Iterator[str]:
    """Refuses a state column that is an ID, and warns of one that may be."""
    has_episodes = "episode" in table.columns
    episodes = table.n_unique(["site", "episode"]) if has_episodes else 0
    sites = table["site"].n_unique()
    for column, role in log_format.state_roles.items():
        values = table[role].drop_nulls()
        is_text = values.dtype == pl.String
        if values.dtype == pl.Null or not (is_text or (values == values.round()).all()):
            continue
        distinct = values.n_unique()
        if is_text:
            remedy = f"Is '{column}' an ID? If so, leave it out; if not, merge its rare levels."
            limits.check(f"levels of '{column}'", distinct, limits.CATEGORY_LEVELS, remedy)
        if distinct < FEWEST_TO_JUDGE or column == log_format.episodes.site:
            continue
        if 0 < episodes <= distinct * sites and _one_value_per_episode(table, role, episodes):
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
            yield f"{message} If it is one, leave it out of the features."


def _one_value_per_episode(table: pl.DataFrame, role: str, episodes: int) -> bool:
    # Numbers may repeat across sites, so an episode's ID is judged within its site.
    return all(table.n_unique(["site", *key]) == episodes for key in ([role], ["episode", role]))
