"""`export`: a fitted model as SQL, for a database that knows nothing of hftd."""

from hftd import limits
from hftd.errors import InputError, suggestion
from hftd.results.evaluation.result import Evaluation
from hftd.results.export.statement import DIALECTS
from hftd.results.export.values import select_values
from hftd.results.fit.result import FitResult
from hftd.results.prediction.predicting import RowOptions, Unseen
from hftd.tasks.predict import models_of
from hftd.types import PathLike


def export(
    model: PathLike | FitResult | Evaluation,
    *,
    table: str,
    to: str = "sql",
    dialect: str = "duckdb",
    unseen: Unseen = "error",
    time: str | None = None,
    horizon: float | None = None,
    at_start: bool = False,
    raw: bool = False,
    site: str | None = None,
) -> str:
    """Write a model as one SELECT, which adds to a table the values that `predict` gives.

    Args:
        model: The result of `fit`, `evaluate` or `learn`, or its folder.
        table: The table or view with the feature columns, as NAME or SCHEMA.NAME.
        to: The language, which is "sql".
        dialect: "duckdb", "postgresql", "sqlite", "bigquery" or "snowflake".
        unseen: As for `predict`. A row that it would refuse or leave empty gets NULL.
        time: With a horizon, the column with the time since the episode's start.
        horizon: For a model with a history, a shorter one than the fit's.
        at_start: Whether each row is its episode's first.
        raw: Whether to give the linear values, also where they are impossible.
        site: The site whose personalised model all rows get.

    Returns:
        The statement. It selects the table's columns and `value`, and for an evaluation also
        `value_` and the name of each candidate. A learned rule adds `action`, which is NULL where
        it keeps the logged behaviour, and `gain`.

    Raises:
        InputError: An option does not suit the model, or the model is too large.

    Examples:
        >>> import sqlite3
        >>> import polars as pl
        >>> log = pl.DataFrame({"visit": [1, 2], "dose": [100, 300], "gain": [1, 5]})
        >>> result = hftd.fit(
        ...     log, episode="visit", reward="gain", features=["dose"], gamma=1, ends="terminal"
        ... )
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE today AS SELECT 200 AS dose")
        >>> statement = hftd.export(result, table="today", dialect="sqlite")
        >>> [(dose, round(value, 6)) for dose, value in database.execute(statement)]
        [(200, 3.0)]
    """
    if to != "sql":
        raise InputError(f"A model can be exported --to sql, but not to '{to}'.")
    if dialect.lower() not in DIALECTS:
        raise InputError(f"There is no dialect '{dialect}'. {suggestion(dialect, DIALECTS)}")
    logged, candidates, rule = models_of(model)
    coefficients = logged.design.size * (
        1 + len(candidates) + (2 * len(rule.basis.actions) if rule else 0)
    )
    remedy = "A statement cannot hold so many. Use `hftd predict`."
    limits.check("coefficients", coefficients, limits.EXPORTED_COEFFICIENTS, remedy)
    options = RowOptions(unseen, time, site=site, at_start=at_start, raw=raw, horizon=horizon)
    return select_values(logged, candidates, rule, options, table, dialect.lower())
