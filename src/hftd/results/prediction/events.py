"""An event table as states to predict for: one for each episode, as of the end of observation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hftd.errors import InputError
from hftd.logs.latest_states import LatestStates
from hftd.logs.options import EpisodeOptions
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.roles import LogFormat
from hftd.logs.states import StateFormat, States, states_in
from hftd.options.fit import FitOptions
from hftd.results.model import Model
from hftd.types import Bools, Json

EPISODE_KEYS = ("site", "episode", "time", "start", "reward", "rate", "terminal", "causes")
READING_KEYS = ("date_format", "time_zone", "as_written")


class EpisodeStates(NamedTuple):
    """The `states` have the columns of the history too.

    Attributes:
        names: The episodes, as they are written.
        has_ended: Whether each has terminated.
        remarks: Sentences on what was left out.
    """

    states: States
    names: list[str]
    has_ended: Bools
    remarks: list[str]


def event_options(options: FitOptions) -> Json:
    """Return what a model keeps of them, to read another table of the same events."""
    given = options.changes()
    return {key: given[key] for key in (*EPISODE_KEYS, *READING_KEYS) if key in given}


def event_format(model: Model, until: object, reading: ReadingOptions) -> LogFormat:
    """Return how the model reads another table of the same events."""
    assert model.event_options is not None
    roles = {key: value for key, value in model.event_options.items() if key in EPISODE_KEYS}
    roles |= {"until": until, "missing": "impute" if model.imputes else "error"}
    return LogFormat(
        EpisodeOptions.checked(roles),
        model.design.column_kinds,
        reading,
        one_site=True,
        for_predictions=True,
        earlier_marks=model.decimal_marks,
    )


def episode_states(
    model: Model, latest: LatestStates, reading: ReadingOptions, wanted: StateFormat
) -> EpisodeStates:
    design = model.design
    assert design.history is not None
    if latest.dated and not reading.time_unit:
        raise InputError(
            "This table has dates, but the fit had numbers. Say what those counted, with "
            "--time-unit."
        )
    states = states_in(latest.sheet, wanted)
    made = design.history.columns(latest.past, is_at_start=np.zeros(states.rows, bool))
    states = replace(states, columns=states.columns | made)
    remarks = latest.left_out.sentences("events")
    return EpisodeStates(states, latest.names, latest.has_ended, remarks)
