"""From a table of states and some models to a `Prediction`."""

import typing
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hftd.errors import InputError
from hftd.logs.columns import Labels
from hftd.logs.options import ReadingOptions
from hftd.logs.sources import Source
from hftd.logs.states import StateFormat, read_states
from hftd.results.model import Model
from hftd.results.prediction.result import VALUE_COLUMN, PolicyValues, Prediction
from hftd.results.prediction.values import (
    Unseen,
    Valuation,
    require_personalized,
    time_column,
    valuation,
)


@dataclass(frozen=True)
class RowOptions:
    """The options of `hftd.predict` that say which value a row gets."""

    unseen: Unseen = "error"
    time: str | None = None
    personalized: bool = False
    site: str | None = None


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
    warnings = [*(warning.text for warning in states.sheet.account.doubts), *logged.warnings]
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
