"""`predict`: the value of each row of a table, under a fitted model."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hftd.errors import InputError
from hftd.logs.sources import Source
from hftd.results.evaluation.models import stored_candidates
from hftd.results.evaluation.result import Evaluation
from hftd.results.fit.result import FitResult
from hftd.results.learning.result import Learning
from hftd.results.model import Model
from hftd.results.prediction.batches import in_batches, joined
from hftd.results.prediction.predicting import Predictor, RowOptions, Unseen, Until
from hftd.results.prediction.result import Prediction
from hftd.results.prediction.tables import kept_predictions
from hftd.results.rule import StoredRule
from hftd.runtime.memory import bytes_allowed
from hftd.runtime.spill import Spill
from hftd.storage.folders import Folder
from hftd.storage.jobs import Resources
from hftd.tasks.holding.choice import reader_for
from hftd.types import PathLike


def predict(
    model: PathLike | FitResult | Evaluation,
    data: Source,
    *,
    unseen: Unseen = "error",
    time: str | None = None,
    until: Until = None,
    horizon: float | None = None,
    at_start: bool = False,
    raw: bool = False,
    explain: bool = False,
    personalized: bool = False,
    site: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    time_zone: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    missing_values: Sequence[str] | None = None,
    time_unit: str | None = None,
    codes: Sequence[str] | None = None,
    recode: Mapping[str, Mapping[str, str]] | None = None,
    short_rows: str | None = None,
    totals: str | None = None,
    memory: int | str | None = None,
    ray: str | None = None,
) -> Prediction:
    """Give each row of a table, or each episode of an event table, its value under a model.

    Args:
        model: The result of `fit`, `evaluate` or `learn`, or its folder.
        data: A path, or a Polars or pandas frame. It needs the feature columns only. For a model
            with a history, it is an event table like the fit's.
        unseen: What a row gets that has a level which the fit never saw: an "error", an "empty"
            value, or the "average" over the known levels, weighted by how common they were.
            Under a ridge such a level has no effect, unless this is "empty".
        time: With a horizon, the column with the time since the episode's start. Without it, the
            fit's `start` or `order` column if that held such a time.
        until: For a model with a history, the date as of which each episode is valued, or a column
            with it. Later events are left out.
        horizon: The time after that date whose rewards count. It is the fit's, or may be shorter.
        at_start: Whether each row is its episode's first. With a horizon, a model of episodes with
            several rows needs this or a time.
        raw: Whether to give the linear values, also where they are impossible or rest on no data.
            Otherwise a row gets the nearest value that a return can have.
        explain: Whether to split each value into a base and a contribution of each term. Of an
            evaluation, the logged policy's values are split.
        personalized: Whether each row gets its own site's model. The fit must have had
            `personalize` or a `holdout`.
        site: The site whose personalised model all rows get.
        decimal: The decimal mark, "." or ",", if neither the file nor the fit's files tell.
        date_format: How an event table's dates are written, if not as in the fit.
        time_zone: The zone of its times that name none, likewise.
        sheet: The Excel sheet, if several fit.
        encoding: The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
        missing_values: The cells that mean "missing", if they are not the fit's.
        time_unit: What durations are counted in, if the fit did not say.
        codes: The labelled variables whose codes are meant, if they are not the fit's.
        recode: By column, the cells to read as others, if they are not the fit's.
        short_rows: "pad", if a row that has too few cells lacks its last ones.
        totals: Whether to "skip" or "keep" a file's rows that may be totals.
        memory: About how much the reading may take, in bytes or like "2GB". The result is all in
            memory; that of `predict_batches` is not.
        ray: The address of a Ray cluster to read and value the rows, or "local" to start one.

    Returns:
        The values, with standard errors and intervals unless they are personalised. An evaluation
        adds those under each candidate, and a learned rule its actions and their expected gains.

    Raises:
        InputError: A column, a value or a time is missing, a level was not seen in training, or
            the model had not converged.

    Examples:
        >>> import polars as pl
        >>> log = pl.DataFrame({"visit": [1, 2], "dose": [100, 300], "gain": [1, 5]})
        >>> result = hftd.fit(
        ...     log, episode="visit", reward="gain", features=["dose"], gamma=1, ends="terminal"
        ... )
        >>> hftd.predict(result, pl.DataFrame({"dose": [200]})).values.round(2)
        array([3.])
    """
    reading = {
        "decimal": decimal,
        "date_format": date_format,
        "time_zone": time_zone,
        "sheet": sheet,
        "encoding": encoding,
        "missing_values": missing_values,
        "time_unit": time_unit,
        "codes": codes,
        "recode": recode,
        "short_rows": short_rows,
        "totals": totals,
    }
    options = RowOptions(unseen, time, personalized, site, at_start, raw, until, horizon, explain)
    batches = predict_batches(model, data, memory=memory, ray=ray, **vars(options), **reading)
    return joined(list(batches))


def predict_batches(
    model: PathLike | FitResult | Evaluation,
    data: Source,
    *,
    memory: int | str | None = None,
    ray: str | None = None,
    **options: Any,
) -> Iterator[Prediction]:
    """Predict for a table that is larger than memory, some rows at a time.

    All rows are read and checked before the first batch is given. Each has all the warnings.

    Args:
        model: As for `predict`.
        data: As for `predict`.
        memory: About how much the rows may take, in bytes or like "2GB". Beyond that they go to
            disk. By default, half of what the process may use.
        ray: The address of a Ray cluster to read and value the rows, or "local" to start one.
        **options: Those of `predict`.

    Returns:
        The predictions of one stretch of rows after another. A small file is one, and so are the
        episodes of an event table.

    Raises:
        InputError: As for `predict`.

    Examples:
        >>> folder = hftd.example()
        >>> result = hftd.fit(config=folder / "flights.toml")
        >>> batches = hftd.predict_batches(result, folder / "flights.csv.gz", memory="50MB")
        >>> sum(len(batch.values) for batch in batches)
        71123
    """
    of_rows = {key: options.pop(key) for key in options.keys() & vars(RowOptions())}
    predictor = Predictor.of(*models_of(model), RowOptions(**of_rows), options)
    # The batches outlast the reader, and so does their room.
    with Spill(bytes_allowed(memory) / 2) as spill:
        with reader_for(Resources(ray=ray, memory=memory)) as reader:
            pieces = kept_predictions(predictor, data, reader, spill)
        yield from in_batches(data, pieces)


def models_of(
    source: PathLike | FitResult | Evaluation,
) -> tuple[Model, dict[str, Model], StoredRule | None]:
    """Return the logged policy's model, each candidate's, and the rule if one was learned."""
    if isinstance(source, FitResult):
        return source.model, {}, None
    if isinstance(source, Evaluation):
        rule = source.rule if isinstance(source, Learning) else None
        return source.model, source.candidate_models, rule
    folder = Folder.open(Path(source))
    if folder.kind not in (FitResult.KIND, Evaluation.KIND, Learning.KIND):
        raise InputError(f"{source} holds the results of `hftd {folder.kind}`, not a fitted model.")
    logged = Model.stored_in(folder)
    candidates = {} if folder.kind == FitResult.KIND else stored_candidates(folder, logged)
    return (
        logged,
        candidates,
        StoredRule.stored_in(folder) if folder.kind == Learning.KIND else None,
    )
