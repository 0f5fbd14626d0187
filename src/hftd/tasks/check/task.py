"""`check`: read new logs as the fit's were read, and compare the values with the returns."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hftd.display.blocks import shown
from hftd.errors import InputError, listing
from hftd.inference import timing
from hftd.inference.agreement import check_columns
from hftd.logs import spellings
from hftd.logs.columns import UNSEEN_LEVEL
from hftd.logs.currencies import agreed_currencies
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sources import Data, named_sources
from hftd.options.fit import FitOptions
from hftd.options.log_format import log_format
from hftd.protocol.parts import sum_of
from hftd.results.check import Check, SiteCheck
from hftd.results.evaluation.result import Evaluation
from hftd.results.fit.result import FitResult
from hftd.results.fit.rows import calibration_bins
from hftd.results.fitted_rows import error_figures
from hftd.results.log_result import LogResult
from hftd.results.model import Model
from hftd.results.prediction.predicting import RowOptions, Until, require_values
from hftd.runtime.threads import in_order
from hftd.site.accuracy import ErrorSums
from hftd.site.batches import Sums
from hftd.site.calibration import EDGES_IN_DEVIATIONS, is_scored
from hftd.site.description import Describe, Description
from hftd.site.rows import Rows
from hftd.site.setup import Setup
from hftd.solvers.solver import standard_deviation
from hftd.storage.jobs import Resources
from hftd.tasks.check.drift import drift_of
from hftd.tasks.check.scoring import CheckSums, values_of
from hftd.tasks.folders import load
from hftd.tasks.holding.choice import reader_for
from hftd.tasks.holding.reader import ReadLog, plain_log
from hftd.types import PathLike

# These said how the fit's files were written or split, and new files need not be alike.
OF_THE_FITS_FILES = ("holdout", "by", "reference", "sheet", "encoding", "decimal", "personalize")


def check(
    model: PathLike | FitResult | Evaluation,
    data: Data,
    *,
    max_rmse: float | None = None,
    max_bias: float | None = None,
    max_drift: float | None = None,
    site: str | None = None,
    until: Until = None,
    missing: str | None = None,
    memory: int | str | None = None,
    ray: str | None = None,
    **reading: Any,
) -> Check:
    """Compare a fitted model with new outcomes, and with how it did in its fit.

    Args:
        model: The result of a fit or an evaluation, or its folder. It says what the columns mean.
        data: Logs like the fit's: a path or a frame, a list of them, or a mapping from site names.
        max_rmse: The check fails if the root mean squared error is over this.
        max_bias: It fails if the bias is further than this from 0.
        max_drift: It fails if the size of a column's drift is over this.
        site: The column that names a row's site, if not the fit's. With "", each file is one.
        until: When observation ended. New data need it if the fit had a date for that.
        missing: What a missing value leads to, if not as in the fit: "error", "drop-episodes" or
            "impute".
        memory: About how much the rows may take, in bytes or like "2GB". Beyond that they go to
            disk. By default, half of what the process may use. The result is the same.
        ray: The address of a Ray cluster to hold the rows, or "local" to start one.
        **reading: `decimal`, `sheet`, `encoding`, `missing_values` and the like.

    Returns:
        The error, bias and calibration, overall and by site; the drift; and whether it `passed`.

    Raises:
        InputError: The data cannot be used, or the model gives no values.

    Examples:
        >>> folder = hftd.example()
        >>> result = hftd.fit(config=folder / "flights.toml")
        >>> checked = hftd.check(result, folder / "flights.csv.gz", max_bias=1)
        >>> checked.passed, len(checked.sites)
        (True, 15)
    """
    limits = {"rmse": max_rmse, "bias": max_bias, "drift": max_drift}
    for name, limit in limits.items():
        if limit is not None and not limit >= 0:
            raise InputError(f"--max-{name} is {limit:g}, but it must be 0 or more.")
    fit = _fit_in(model)
    require_values(fit.model, RowOptions())
    options = _options(fit, {"site": site, "until": until, "missing": missing}, reading)
    # The model has settled that no column is an ID.
    wanted = replace(log_format(options), states=fit.model.design.column_kinds, shrinks_levels=True)
    with reader_for(Resources(ray=ray, memory=memory)) as reader:
        log = reader.read(named_sources(data), wanted, plain_log)
        description, by_site = _scored(log, fit.model, options)
    result = _result(fit, description, by_site)
    failures = list(_failures(result, max_rmse, max_bias, max_drift))
    warnings = [*log.plan.account.warning_texts, *result.warnings]
    return result.model_copy(
        update={"failures": failures, "passed": not failures, "warnings": warnings}
    )


def _fit_in(source: PathLike | FitResult | Evaluation) -> LogResult:
    result = source if isinstance(source, LogResult) else load(Path(source))
    if not isinstance(result, LogResult):
        raise InputError(f"{source} holds the results of a simulation, not a fitted model.")
    return result


def _options(fit: LogResult, changes: Mapping[str, Any], reading: Mapping[str, Any]) -> FitOptions:
    """Return the fit's options, with those `changes` and ways of `reading` that are not None."""
    declared = FitOptions.declared().keys() - OF_THE_FITS_FILES
    values = {key: value for key, value in fit.options.items() if key in declared}
    values["time_unit"] = fit.model.time_unit
    given = {key: value for key, value in reading.items() if value is not None}
    values |= ReadingOptions.checked(given).model_dump(include=set(given))
    of_the_fit = FitOptions.checked(values)
    if changes["until"] is None and of_the_fit.until is not None and not of_the_fit.until_column:
        raise InputError(
            f"The fit's observation ended at {of_the_fit.until}. Say when that of these data did, "
            "with --until."
        )
    return FitOptions.checked(values | {k: v for k, v in changes.items() if v is not None})


def _setup(model: Model, options: FitOptions, description: Description) -> tuple[Setup, Model]:
    """Return how the sites make features, and the model with a level for those that it lacks."""
    names = {}
    for column, known in model.design.levels.items():
        strangers = description.levels[column].difference(known)
        respelled = spellings.known_spellings(strangers, known)
        names[column] = dict.fromkeys(strangers, UNSEEN_LEVEL) | respelled
    with_new = [column for column, renamed in names.items() if UNSEEN_LEVEL in renamed.values()]
    if with_new and not model.design.has_ridge:
        model = model.with_unseen_level(with_new)
    grid = timing.grid_for(options, description.times, description.episodes)
    return Setup(options, model.design, grid, names), model


def _scored(
    log: ReadLog[None], model: Model, options: FitOptions
) -> tuple[Description, dict[str, CheckSums]]:
    agreed_currencies({"in the fit": model.currencies, "here": log.plan.writing.currencies})
    sites = log.sites
    sites.gather()
    sites.announce(Setup(options))
    description = sites.total(Describe())
    check_columns(options, description, {})
    setup, model = _setup(model, options, description)
    sites.announce(setup)

    def each_site(summand: Callable[[Rows], Sums]) -> Iterator[Sums]:
        return in_order(lambda name: log.by_name[name].summed(summand), sites.members, log.threads)

    # The calibration's bins lie around the mean value.
    sums = sum_of(each_site(lambda rows: ErrorSums.of(values_of(rows, model)[is_scored(rows)])))
    mean = sums.total / sums.rows
    edges = mean + standard_deviation(mean, sums.squares / sums.rows) * EDGES_IN_DEVIATIONS
    by_site = each_site(lambda rows: CheckSums.of(rows, model, edges))
    return description, dict(zip(sites.members, by_site, strict=True))


def _result(fit: LogResult, description: Description, by_site: Mapping[str, CheckSums]) -> Check:
    model = fit.model
    total = sum_of(by_site.values())
    if not total.errors.rows:
        raise InputError("No row has a value: all have features for which the fit had no data.")
    before = model.errors
    sites = [
        SiteCheck(name=name, **_figures(sums), fit=before.sites.get(name) if before else None)
        for name, sums in by_site.items()
        if sums.errors.rows
    ]
    clusters = len(total.clusters.named.names) or description.episodes
    return Check(
        **_figures(total),
        fit=before.overall if before else None,
        fit_was_held_out=bool(before and before.held_out),
        sites=sites,
        calibration=calibration_bins(total.calibration),
        fit_calibration=fit.calibration if isinstance(fit, FitResult) else [],
        drift=drift_of(model, description, total.levels, clusters),
        failures=[],
        passed=True,
        warnings=list(_warnings(model, description, total)),
    )


def _figures(sums: CheckSums) -> dict[str, Any]:
    figures = error_figures(sums.errors)
    assert figures is not None
    error, factor = sums.clusters.error_of_bias(figures.bias)
    return {**dict(figures), "bias_se": error, "interval_factor": factor}


def _warnings(model: Model, description: Description, total: CheckSums) -> Iterator[str]:
    if censored := description.censored_episodes:
        yield (
            f"Censored episodes: {censored:,}. The model's own values complete their returns, so "
            "the error and the bias are smaller than against whole returns."
        )
    if dropped := description.dropped_episodes:
        yield f"Episodes dropped for a missing value: {dropped:,}."
    if empty := total.without_value:
        yield f"Rows that get no value, since the fit had no data for them: {empty:,}."
    if new := [column for column, counts in total.levels.items() if UNSEEN_LEVEL in counts.names]:
        counts_as = "has no effect" if model.design.has_ridge else "counts as the average one"
        yield f"The fit never saw some levels of {listing(new)}. Such a level {counts_as}."


def _failures(
    result: Check, max_rmse: float | None, max_bias: float | None, max_drift: float | None
) -> Iterator[str]:
    judged = [("The error", result.rmse, max_rmse), ("The bias", result.bias, max_bias)]
    for drift in result.drift:
        if drift.size is not None:
            judged.append((f"The drift of '{drift.column}'", drift.size, max_drift))
        elif drift.drifted and max_drift is not None:
            yield f"'{drift.column}' has drifted: {drift.change}."
    for what, figure, limit in judged:
        if limit is not None and abs(figure) > limit:
            yield f"{what} is {shown(figure)}, which is over the limit of {limit:g}."
