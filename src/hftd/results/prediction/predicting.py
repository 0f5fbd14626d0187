"""From a table of states and some models to a `Prediction`, with warnings about its rows."""

import datetime
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np

from hftd.design.effects import by_effect, contributions
from hftd.design.windows import Windows
from hftd.errors import InputError, suggestion
from hftd.logs.columns import UNSEEN_LEVEL, Labels
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.states import StateFormat, States
from hftd.results.model import Model
from hftd.results.prediction.caveats import Caveat, Caveats
from hftd.results.prediction.events import READING_KEYS, EpisodeStates
from hftd.results.prediction.explaining import NOT_CENTRED, Parts, explained
from hftd.results.prediction.result import (
    ACTION_COLUMN,
    GAIN_COLUMN,
    VALUE_COLUMN,
    PolicyValues,
    Prediction,
)
from hftd.results.rule import StoredRule
from hftd.site.learning.rule import KEEP
from hftd.types import Bools, Floats

Unseen = Literal["error", "empty", "average"]
Until = datetime.date | str | float | None
NEARLY_ZERO = 1e-12


@dataclass(frozen=True)
class RowOptions:
    """The options of `hftd.predict` that say which value a row gets."""

    unseen: Unseen = "error"
    time: str | None = None
    personalized: bool = False
    site: str | None = None
    at_start: bool = False
    raw: bool = False
    until: Until = None
    horizon: float | None = None
    explain: bool = False


@dataclass(frozen=True)
class Valuation:
    """The rows' linear values. Those that the model cannot tell are NaN."""

    values: Floats
    standard_errors: Floats | None
    caveats: list[Caveat]
    parts: Parts | None = None


class Predicted(NamedTuple):
    """Some rows' prediction, which has no warnings yet."""

    prediction: Prediction
    caveats: Caveats


@dataclass(frozen=True)
class Predictor:
    """Gives rows their values under the logged policy's `model` and each candidate's.

    With a `rule`, they get its actions too. They are to be read by `reading`, as `wanted`.
    """

    model: Model
    candidates: Mapping[str, Model]
    rule: StoredRule | None
    options: RowOptions
    reading: ReadingOptions
    wanted: StateFormat

    @classmethod
    def of(
        cls,
        model: Model,
        candidates: Mapping[str, Model],
        rule: StoredRule | None,
        options: RowOptions,
        reading: Mapping[str, Any],
    ) -> "Predictor":
        """What `reading` leaves open is as in the fit."""
        of_the_fit = model.model_dump(include={"missing_values", "time_unit", "codes", "recode"})
        of_events = model.event_options or {}
        of_the_fit |= {key: of_events[key] for key in READING_KEYS if key in of_events}
        given = {key: value for key, value in reading.items() if value is not None}
        how = ReadingOptions.checked(of_the_fit | given)
        wanted = replace(state_format(model, options), allowed=rule.allowed if rule else None)
        _check_dates(model, options, how)
        return cls(model, candidates, rule, options, how, wanted)

    def predicted(self, states: States, episodes: EpisodeStates | None = None) -> Predicted:
        """The states of an event table are those of its `episodes`."""
        model = self.model
        options = self.options
        if options.site is not None:
            states = replace(states, sites=Labels(np.zeros(states.rows, np.int32), [options.site]))
        require_values(model, options)
        time = _times(model, states, self.wanted, options)
        finished = partial(self._finished, time=time, episodes=episodes)
        logged = valuation(model, states, time, self.wanted, options)
        caveats = Caveats()
        caveats.add(None, [*logged.caveats, *self._about_titles(states)])
        actions = gains = None
        if rule := self.rule:
            codes, gains = rule.choices(model.design, states.columns, time, states.allowed)
            names = rule.basis.actions
            actions = [None if code == KEEP else names[code] for code in codes.tolist()]
        policies = {}
        unexplained = replace(options, explain=False)
        for name, candidate in self.candidates.items():
            lacking = "rows with its action"
            valued = valuation(candidate, states, time, self.wanted, unexplained, lacking)
            policies[name] = finished(valued, candidate)
            caveats.add(name, valued.caveats)
        figures = finished(logged, model)
        base = by_term = None
        if logged.parts:
            base, by_term = explained(model, logged.parts, logged.values, figures.values)
            caveats.add(None, [Caveat("", NOT_CENTRED)] * (model.mean_features is None))
        prediction = Prediction(
            **dict(figures),
            base=base,
            contributions=by_term,
            policies=policies or None,
            actions=actions,
            gains=gains,
            warnings=[],
            episodes=episodes.names if episodes else None,
            skipped=episodes.remarks if episodes else [],
            sheet=states.sheet,
        )
        return Predicted(prediction, caveats)

    def _finished(
        self, valued: Valuation, of_model: Model, time: Floats, episodes: EpisodeStates | None
    ) -> PolicyValues:
        errors = valued.standard_errors
        figures = {"values": valued.values}
        if errors is not None:
            half_widths = of_model.interval_factor * errors
            figures |= {"low": valued.values - half_widths, "high": valued.values + half_widths}
        if not self.options.raw:
            timing = self.model.design.timing
            time_left = timing.horizon - time if timing else None
            nearest = self.model.return_range.nearest
            figures = {name: nearest(values, time_left) for name, values in figures.items()}
        if episodes:
            # Nothing follows the end of an episode, for certain.
            figures = {
                name: np.where(episodes.has_ended, 0.0, each) for name, each in figures.items()
            }
            errors = None if errors is None else np.where(episodes.has_ended, 0.0, errors)
        return PolicyValues(standard_errors=errors, **figures)

    def _about_titles(self, states: States) -> Iterator[Caveat]:
        for title in (VALUE_COLUMN, ACTION_COLUMN, GAIN_COLUMN) if self.rule else (VALUE_COLUMN,):
            if (name := states.sheet.unused_name(title)) != title:
                text = f"The data already has a column '{title}', so the new one is '{name}'."
                yield Caveat("", text)


def require_values(model: Model, options: RowOptions) -> None:
    if model.flaw and not options.raw:
        raise InputError(f"This model gives no values. {model.flaw} --raw shows it as it is.")


def _check_dates(model: Model, options: RowOptions, reading: ReadingOptions) -> None:
    """Refuse the options about time that do not suit the model."""
    if not model.design.history:
        check_horizon(model, options)
        return
    if options.until is None or options.time or options.at_start:
        raise InputError(
            "This model values each episode of an event table by its history. Say as of when, with "
            "--until DATE, and not with --time or --at-start."
        )
    if model.time_unit not in (None, reading.time_unit):
        raise InputError(f"This model counts time in {model.time_unit}. Leave out --time-unit.")
    check_horizon(model, options)


def check_horizon(model: Model, options: RowOptions) -> None:
    """Refuse to look ahead from a date, or further, than the model can."""
    design = model.design
    if not design.history and (options.until is not None or options.horizon is not None):
        raise InputError(
            "--until and --horizon value episodes by their past, which this model does not "
            "know of. Fit it with --history."
        )
    if options.horizon is None:
        return
    if not options.horizon > 0:
        raise InputError(f"'horizon' is {options.horizon:g}, but it must be a positive number.")
    if design.windows is None or options.horizon > design.windows.horizon:
        reach = f"looks {design.windows.horizon:g} ahead" if design.windows else "has no horizon"
        raise InputError(
            f"This model {reach}. Fit it with --horizon {options.horizon:g} or more. That serves "
            "every shorter horizon too."
        )


def state_format(model: Model, options: RowOptions) -> StateFormat:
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
        numbers=model.design.given_numbers,
        levels=model.design.levels,
        gaps_allowed=model.imputes,
        unseen_allowed=unseen != "error" or model.design.has_ridge,
        site=site_column,
        time=time_column(model, options),
        time_required=options.time is not None,
        site_names=list(model.site_changes),
        decimal_marks=model.decimal_marks,
        currencies=model.currencies,
    )


def time_column(model: Model, options: RowOptions) -> str | None:
    """Return the column to read a row's time from."""
    clock = model.design.clock
    if options.time and clock is None:
        raise InputError("--time is for a model with a --horizon. This one's values have no time.")
    if options.time and options.at_start:
        raise InputError("--time and --at-start each say when the rows are. Give one of them.")
    if options.at_start or clock is None:
        return None
    return options.time or (clock.column if clock.origin is not None else None)


def require_personalized(site: str, model: Model) -> None:
    if site not in (known := model.site_changes):
        raise InputError(f"The site '{site}' has no personalised model. {suggestion(site, known)}")


def valuation(
    model: Model,
    states: States,
    time: Floats,
    read_as: StateFormat,
    options: RowOptions,
    lacking: str = "data",
) -> Valuation:
    """Rows get their sites' personalised models if `states` has sites.

    `lacking` is what the fit had none of, for the model's unseen features.
    """
    if model.flaw and not options.raw:
        empty = np.full(states.rows, np.nan)
        return Valuation(
            empty, empty, [Caveat("", f"Its values are left empty, since {model.flaw}.")]
        )
    unseen = options.unseen
    new_levels = [
        (place, f"{column}={level}")
        for place, column in enumerate(states.columns)
        for level in states.unseen.get(column, ())
    ]
    is_new = _rows_with_new_levels(states)
    if new_levels and not model.design.has_ridge:
        model = model.with_unseen_level(states.unseen)
    features = model.design.encode(states.columns, states.rows, time)
    phi = features.matrix()
    values = phi @ model.theta
    parts = contributions(phi, by_effect(model.design, model.theta)) if options.explain else None
    errors = None
    if states.sites:
        for code, site in enumerate(states.sites.levels):
            rows = np.flatnonzero(states.sites.codes == code)
            if site in model.site_changes or unseen == "error":
                require_personalized(site, model)
                values[rows] = phi[rows] @ model.theta_of(site)
                if parts is not None:
                    own = by_effect(model.design, model.theta_of(site))
                    parts[rows] = contributions(phi[rows], own)
            else:
                new_levels.append((len(states.columns), f"{read_as.site}={site}"))
                is_new[rows] = True
    else:
        errors = model.standard_errors(phi)

    is_first = time == 0 if model.design.clock else options.at_start
    values += is_first * model.start_shift
    errors = None if errors is None else np.hypot(errors, is_first * model.start_shift_se)

    caveats = list(_about_new_levels(new_levels, int(is_new.sum()), unseen, model))
    is_empty = is_new & (unseen == "empty")
    lacks_interval = is_new
    if not options.raw:
        lacks_data, names = rows_using(phi, needing_data(model), model)
        if names:
            such = f"features for which the fit had no {lacking}"
            found = frozenset(names.items())
            caveats.append(Caveat(such, "They are left empty.", found, int(lacks_data.sum())))
        is_empty |= lacks_data
        lacks_interval = is_new | lacks_data | rows_using(phi, model.rare, model)[0]
    errors = None if errors is None else np.where(lacks_interval, np.nan, errors)
    shift = np.broadcast_to(is_first * model.start_shift, states.rows)
    made_of = None if parts is None else Parts(parts, shift)
    return Valuation(np.where(is_empty, np.nan, values), errors, caveats, made_of)


def needing_data(model: Model) -> list[int]:
    """Return the features without data, other than those that a ridge takes to have no effect."""
    is_shrunk = model.design.penalized & model.design.has_ridge
    return [feature for feature in model.unseen if not is_shrunk[feature]]


def rows_using(phi: Any, features: list[int], model: Model) -> tuple[Bools, dict[int, str]]:
    """Return whether each row has one of these features, and the names of those that occur."""
    uses = abs(phi[:, features]) > NEARLY_ZERO
    occurring = np.array(features, int)[uses.sum(axis=0) > 0]
    names = np.array(model.design.names())[occurring].tolist() if len(occurring) else []
    return uses.sum(axis=1) > 0, dict(zip(occurring.tolist(), names, strict=True))


def _rows_with_new_levels(states: States) -> Bools:
    is_new = np.zeros(states.rows, bool)
    for column in states.unseen:
        labels = states.columns[column]
        assert isinstance(labels, Labels)
        is_new |= labels.codes == labels.levels.index(UNSEEN_LEVEL)
    return is_new


def _times(model: Model, states: States, read_as: StateFormat, options: RowOptions) -> Floats:
    """Return each row's time since its episode's start, or 0 where that does not matter."""
    if windows := model.design.windows:
        return np.full(states.rows, unwanted_time(windows, options))
    clock = model.design.clock
    may_be_later = clock is not None and model.several_rows and not options.at_start
    if clock is None or states.time is None or read_as.time is None:
        if may_be_later:
            raise no_time(model)
        return np.zeros(states.rows)
    origin = (clock.origin or 0.0) if read_as.time == clock.column else 0.0
    if (early := states.time < origin).any():
        place = states.sheet.place(int(np.argmax(early)), read_as.time)
        raise InputError(f"{place}: the time is before the episode's start, which is {origin:g}.")
    if may_be_later and (gaps := np.isnan(states.time)).any():
        place = states.sheet.place(int(np.argmax(gaps)), read_as.time)
        raise InputError(f"{place}: the time is missing. Fill it in, or give --at-start.")
    return np.nan_to_num(states.time - origin)


def unwanted_time(windows: Windows, options: RowOptions) -> float:
    """A shorter horizon is what is left of the fit's after this time."""
    return windows.horizon - (options.horizon or windows.horizon)


def no_time(model: Model) -> InputError:
    clock = model.design.clock
    assert clock is not None
    lack = "No column of the fit held that"
    if clock.column and clock.origin is None:
        lack = f"The fit's column '{clock.column}' is not that time"
    elif clock.column:
        lack = f"The data lack the column '{clock.column}', which holds that"
    return InputError(
        f"This model's values depend on the time since the episode's start. {lack}. Name a column "
        "with that time in --time, or give --at-start if each row is its episode's first."
    )


def _about_new_levels(
    levels: list[tuple[int, str]], rows: int, unseen: Unseen, model: Model
) -> Iterator[Caveat]:
    if not levels:
        return
    outcome = "They are left empty."
    if unseen != "empty" and model.design.has_ridge:
        outcome = "Such a level is taken to have no effect, and they get no interval."
    elif unseen == "average":
        outcome = "They get the average level's value, and no interval."
    yield Caveat("levels that the fit never saw", outcome, frozenset(levels), rows)
