"""From a table of states and some models to a `Prediction`, with warnings about its rows."""

import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from hftd.errors import InputError, listing, suggestion
from hftd.logs.columns import UNSEEN_LEVEL, Labels
from hftd.logs.options import ReadingOptions
from hftd.logs.sources import Source
from hftd.logs.states import StateFormat, States, read_states
from hftd.results.model import Model
from hftd.results.prediction.result import VALUE_COLUMN, PolicyValues, Prediction
from hftd.types import Bools, Floats

Unseen = Literal["error", "empty", "average"]


@dataclass(frozen=True)
class RowOptions:
    """The options of `hftd.predict` that say which value a row gets."""

    unseen: Unseen = "error"
    time: str | None = None
    personalized: bool = False
    site: str | None = None


@dataclass(frozen=True)
class Valuation:
    values: Floats
    standard_errors: Floats | None
    warnings: list[str]


def predicted(
    model: Model,
    candidates: Mapping[str, Model],
    data: Source,
    options: RowOptions,
    reading: Mapping[str, Any],
) -> Prediction:
    """Return the rows' values under the logged policy's `model`, and under each candidate's."""
    of_the_fit = {"missing_values": model.missing_values, "time_unit": model.time_unit}
    given = {key: value for key, value in reading.items() if value is not None}
    how = ReadingOptions.checked(of_the_fit | given)
    wanted = _state_format(model, options)
    states = read_states(data, how, wanted)
    if options.site is not None:
        states = replace(states, sites=Labels(np.zeros(states.rows, np.int32), [options.site]))
    logged = valuation(model, states, wanted, options.unseen)
    warnings = [*(warning.text for warning in states.sheet.account.warnings), *logged.warnings]
    if (name := states.sheet.unused_name(VALUE_COLUMN)) != VALUE_COLUMN:
        warnings.append(f"The data already has a column 'value', so the new one is '{name}'.")
    policies = {}
    for name, candidate in candidates.items():
        valued = valuation(candidate, states, wanted, options.unseen, "rows with its action")
        policies[name] = _with_intervals(valued, candidate)
        warnings += [f"Policy '{name}': {text}" for text in valued.warnings if text not in warnings]
    return Prediction(
        **dict(_with_intervals(logged, model)),
        policies=policies or None,
        warnings=warnings,
        sheet=states.sheet,
    )


def _state_format(model: Model, options: RowOptions) -> StateFormat:
    unseen = options.unseen
    site = options.site
    if unseen not in typing.get_args(Unseen):
        raise InputError(f"'unseen' is {unseen!r}, but it must be 'error', 'empty' or 'average'.")
    personalized = options.personalized or site is not None
    if personalized and not model.site_changes:
        raise InputError("This model is not personalised. Fit it with --personalize or --holdout.")
    site_column = model.site_column if personalized and site is None else None
    if personalized and not (site_column or site):
        raise InputError("Say whose personalised model to use, with --site NAME.")
    if site is not None:
        require_personalized(site, model)
    return StateFormat(
        numbers=list(model.design.means),
        levels=model.design.levels,
        gaps_allowed=model.imputes,
        unseen_allowed=unseen != "error" or model.design.has_ridge,
        site=site_column,
        time=time_column(model, options.time),
        time_required=options.time is not None,
        site_names=list(model.site_changes),
        decimal_marks=model.decimal_marks,
    )


def _with_intervals(valued: Valuation, model: Model) -> PolicyValues:
    errors = valued.standard_errors
    return PolicyValues(
        values=valued.values,
        standard_errors=errors,
        low=None if errors is None else valued.values - model.interval_factor * errors,
        high=None if errors is None else valued.values + model.interval_factor * errors,
    )


def time_column(model: Model, given: str | None) -> str | None:
    """Return the column to read a row's time from."""
    clock = model.design.clock
    if given and clock is None:
        raise InputError("--time is for a model with a --horizon. This one's values have no time.")
    return given or (clock.column if clock and clock.origin is not None else None)


def require_personalized(site: str, model: Model) -> None:
    if site not in (known := model.site_changes):
        raise InputError(f"The site '{site}' has no personalised model. {suggestion(site, known)}")


def valuation(
    model: Model, states: States, read_as: StateFormat, unseen: Unseen, lacking: str = "data"
) -> Valuation:
    """Rows get their sites' personalised models if `states` has sites.

    `lacking` is what the fit had none of, for the model's unseen features.
    """
    new_levels = [
        f"{column}={level}" for column, levels in states.unseen.items() for level in levels
    ]
    is_new = _rows_with_new_levels(states)
    if new_levels and not model.design.has_ridge:
        model = model.with_unseen_level(states.unseen)
    features = model.design.encode(states.columns, states.rows, _times(model, states, read_as))
    phi = features.matrix()
    values = phi @ model.theta
    errors = None
    if states.sites:
        for code, site in enumerate(states.sites.levels):
            rows = np.flatnonzero(states.sites.codes == code)
            if site in model.site_changes or unseen == "error":
                require_personalized(site, model)
                values[rows] = phi[rows] @ model.theta_of(site)
            else:
                new_levels.append(f"{read_as.site}={site}")
                is_new[rows] = True
    else:
        errors = model.standard_errors(phi)

    if unseen == "empty":
        values = np.where(is_new, np.nan, values)
        errors = None if errors is None else np.where(is_new, np.nan, errors)
    warnings = [
        *_about_new_levels(new_levels, int(is_new.sum()), unseen, model),
        *_about_features(phi, model, lacking),
        *_about_time(model, states),
        *_about_range(values, model),
    ]
    return Valuation(values, errors, warnings)


def _rows_with_new_levels(states: States) -> Bools:
    is_new = np.zeros(states.rows, bool)
    for column in states.unseen:
        labels = states.columns[column]
        assert isinstance(labels, Labels)
        is_new |= labels.codes == labels.levels.index(UNSEEN_LEVEL)
    return is_new


def _times(model: Model, states: States, read_as: StateFormat) -> Floats | None:
    """Return each row's time since its episode's start. A row without a time is at the start."""
    clock = model.design.clock
    if clock is None or states.time is None or read_as.time is None:
        return None
    origin = (clock.origin or 0.0) if read_as.time == clock.column else 0.0
    if (early := states.time < origin).any():
        place = states.sheet.place(int(np.argmax(early)), read_as.time)
        raise InputError(f"{place}: the time is before the episode's start, which is {origin:g}.")
    return np.nan_to_num(states.time - origin)


def _about_new_levels(levels: list[str], rows: int, unseen: Unseen, model: Model) -> Iterator[str]:
    if not levels:
        return
    outcome = "They are left empty."
    if unseen != "empty" and model.design.has_ridge:
        outcome = "Such a level is taken to have no effect, which the interval does not allow for."
    elif unseen == "average":
        outcome = "They get the average level's value, whose interval ignores how levels differ."
    yield f"Rows with levels that the fit never saw ({listing(levels)}): {rows:,}. {outcome}"


def _about_features(phi: Any, model: Model, lacking: str) -> Iterator[str]:
    if not model.unseen:
        return
    uses_unseen = abs(phi[:, model.unseen]) > 1e-12
    if rows := int((uses_unseen.sum(axis=1) > 0).sum()):
        names = np.array(model.design.names())[model.unseen][uses_unseen.sum(axis=0) > 0]
        yield f"Rows with features for which the fit had no {lacking} ({listing(names)}): {rows:,}."


def _about_time(model: Model, states: States) -> Iterator[str]:
    clock = model.design.clock
    if clock and clock.column and states.time is None and states.sheet.has_column(clock.column):
        yield (
            f"Every row is taken to be at its episode's start, since '{clock.column}' is not the "
            "time since then. For later rows, name a column with that time in --time."
        )


def _about_range(values: Floats, model: Model) -> Iterator[str]:
    if rows := int(model.return_range.excludes(values).sum()):
        yield (
            f"Rows whose value is outside the range of the returns ({model.return_range}): "
            f"{rows:,}. The model is too stiff for them. Fit it with --bins or --interactions."
        )
