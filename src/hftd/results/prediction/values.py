"""The values of a table of states under a model, with warnings about the doubtful ones."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from hftd.errors import InputError, listing, suggestion
from hftd.logs.columns import UNSEEN_LEVEL, Labels
from hftd.logs.states import StateFormat, States
from hftd.results.model import Model
from hftd.types import Bools, Floats

Unseen = Literal["error", "empty", "average"]


@dataclass(frozen=True)
class Valuation:
    values: Floats
    standard_errors: Floats | None
    warnings: list[str]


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
