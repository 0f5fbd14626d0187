"""The options that say what a log's columns are, and how its rows make episodes."""

import re
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from hftd import limits
from hftd.logs.reading_options import as_cells
from hftd.logs.spellings import by_value
from hftd.settings.flag_text import comma_separated, toml_value
from hftd.settings.table import FROM_ZERO, Option, Seed, Settings

_HOLDOUT_RULE = re.compile(r"\s*(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+?)\s*")


class HoldoutRule(NamedTuple):
    """A bare column is a flag, and has neither a comparison nor a value."""

    column: str
    comparison: str = ""
    value: str = ""


def _column(purpose: str) -> Option:
    return Option(purpose, "the name of a column", "COL")


def _number_or_text(given: object) -> object:
    number = toml_value(given) if isinstance(given, str) else given
    return number if isinstance(number, int | float) else given


# A number or a date. Either is a moment on the clock of a log's times.
Moment = Annotated[float | str | None, BeforeValidator(_number_or_text)]


class EpisodeOptions(Settings):
    """Which column plays which role, and how rows make episodes."""

    reward: Annotated[str | None, _column("The reward for leaving a row's state.")] = None
    site: Annotated[
        str | None, _column("Names a row's site. Without it, or with '', each file is one.")
    ] = None
    episode: Annotated[str | None, _column("Tells a site's episodes apart.")] = None
    order: Annotated[
        str | None, _column("A number, date or time. Without it, the file's order.")
    ] = None
    ends: Annotated[Literal["terminal", "censored"] | None, Option("How every episode ends.")] = (
        None
    )
    terminal: Annotated[
        str | None, _column("Flags the episodes that terminate; others are censored.")
    ] = None
    causes: Annotated[
        Annotated[list[str], Field(min_length=1, max_length=limits.CAUSES)] | None,
        BeforeValidator(as_cells),
        Option(
            "The values of --terminal that end an episode, each by a cause. Others censor it.",
            f"a list of 1 to {limits.CAUSES} cells",
            "A,B",
            comma_separated,
        ),
    ] = None
    truncated: Annotated[str | None, _column("Flags the episodes that were cut off.")] = None
    duration: Annotated[str | None, _column("Discount a step by gamma to this power.")] = None
    stop: Annotated[str | None, _column("Makes a row a period, which ends at this time.")] = None
    start: Annotated[
        str | None,
        _column("When a period begins, if not at the previous stop; with --time, an episode."),
    ] = None
    time: Annotated[str | None, _column("Makes a row an event, at this date or time.")] = None
    until: Annotated[
        Moment,
        Option(
            "When observation ended. What comes later is left out.",
            "a date, a number or the name of a column",
            "DATE|COL",
            _number_or_text,
        ),
    ] = None
    history: Annotated[
        bool, Option("With --time, add each episode's age, recency, count and total so far.")
    ] = False
    origin: Annotated[
        Moment,
        Option(
            "Count time from here, on the clock of --start and --stop. Episodes may enter later.",
            "a number or a date",
            "T",
            _number_or_text,
        ),
    ] = None
    rate: Annotated[
        float | str | None,
        BeforeValidator(_number_or_text),
        Option(
            "A reward that accrues per unit of time. With 1, a return is the time survived.",
            "a number or the name of a column",
            "COL|NUMBER",
            _number_or_text,
        ),
    ] = None
    horizon: Annotated[
        float | None,
        Field(gt=0),
        Option("Count only the first so many steps, or units of time.", "a positive number", "H"),
    ] = None
    by: Annotated[
        list[str],
        Option(
            "Compare groups of episodes, by this column's level in their first row.",
            "a list of column names",
            "COL",
            list,
            repeated=True,
        ),
    ] = []
    missing: Annotated[
        Literal["error", "drop-episodes", "impute"], Option("What a missing value leads to.")
    ] = "error"
    cluster: Annotated[str | None, _column("Cluster standard errors by this, not by episode.")] = (
        None
    )
    holdout: Annotated[
        Annotated[float, Field(gt=0, lt=1)] | str | None,
        Option(
            "Hold out episodes, to test whether sharing helps: 0.25, or 'day>7'.",
            "a share between 0 and 1, a flag column, or a rule like 'day>7'",
            "SHARE|RULE",
            _number_or_text,
        ),
    ] = None
    seed: Annotated[Seed, Option("For a random holdout, and for shuffling.", FROM_ZERO, "N")] = 0

    @model_validator(mode="after")
    def _ends_are_stated(self) -> Self:
        ways = (self.ends is not None) + (self.terminal is not None)
        if ways > 1 or not (ways or self.time):
            raise ValueError(
                "Say how episodes end, in one way: --ends terminal (nothing follows the last row), "
                "--ends censored (the recording stopped), or --terminal COLUMN."
            )
        return self

    @model_validator(mode="after")
    def _rewards_and_times_are_stated(self) -> Self:
        if not (self.names_reward or self.time or self.causes):
            raise ValueError(
                "'reward' is missing. It must be the name of a column, unless there is a --rate."
            )
        for key in ("start", "until"):
            if getattr(self, key) is not None and not self.has_periods:
                raise ValueError(
                    f"--{key} needs --stop, the column with the time at which a row ends, or "
                    "--time if rows are events."
                )
        if self.origin is not None and not self.stop:
            raise ValueError("--origin needs --stop, and --start for when each episode enters.")
        if self.stop and self.duration:
            raise ValueError("--stop and --duration both say how long a row lasts. Give one.")
        if self.horizon and self.counts_steps and not self.horizon.is_integer():
            raise ValueError(
                f"--horizon {self.horizon:g} is not a whole number of steps. For units of time, "
                "give --time, --stop or --duration."
            )
        return self

    @model_validator(mode="after")
    def _events_are_possible(self) -> Self:
        if self.history and not self.time:
            raise ValueError("--history is made from events. Name their column of dates in --time.")
        if not self.time:
            return self
        for key in ("order", "duration", "stop", "truncated"):
            if getattr(self, key):
                raise ValueError(f"With --time, a row is an event, which has no --{key}. Drop one.")
        if not self.episode:
            raise ValueError("--time needs --episode, the column that says whose event a row is.")
        if self.until is None:
            raise ValueError(
                "--time needs --until, the date on which observation ended, or a column with it. "
                "An episode's last event does not tell how long it was quiet afterwards."
            )
        return self

    @model_validator(mode="after")
    def _causes_are_possible(self) -> Self:
        if not self.causes:
            return self
        if not self.terminal:
            raise ValueError("--causes needs --terminal, the column that holds them.")
        if self.duration:
            raise ValueError(
                "--causes needs times that episodes share. Give --stop, not --duration."
            )
        if len(set(map(by_value, self.causes))) < len(self.causes):
            raise ValueError("--causes names one cause twice.")
        return self

    @property
    def names_reward(self) -> bool:
        """Whether a reward or a rate is given. If not, the first cause counts 1, or each event."""
        return self.reward is not None or self.rate is not None

    @property
    def has_periods(self) -> bool:
        """Whether the log is one of periods. Those of an event table lie between its events."""
        return bool(self.stop or self.time)

    @property
    def until_column(self) -> str | None:
        """The column with the end of observation. A date or a number begins with a digit."""
        return self.until if isinstance(self.until, str) and not self.until[:1].isdigit() else None

    @property
    def counts_steps(self) -> bool:
        """Whether every row lasts one unit of time."""
        return not (self.has_periods or self.duration)

    @property
    def rate_column(self) -> str | None:
        return self.rate if isinstance(self.rate, str) else None

    @property
    def time_column(self) -> str | None:
        """The column that may hold the time since the start of a row's episode."""
        if self.origin is not None:
            return None
        return self.start if self.stop else self.order

    @property
    def ordering_column(self) -> str | None:
        """The column that puts an episode's rows in order."""
        return self.order or self.stop or self.time

    def without_site_column(self) -> Self:
        """Return the options for a file that is one site's throughout."""
        return self.model_copy(update={"site": None})

    @property
    def holdout_rule(self) -> HoldoutRule | None:
        if not isinstance(self.holdout, str):
            return None
        rule = _HOLDOUT_RULE.fullmatch(self.holdout)
        return HoldoutRule(*rule.groups()) if rule else HoldoutRule(self.holdout)

    @property
    def role_columns(self) -> list[str]:
        roles = [self.site, self.episode, self.order, self.reward, self.terminal, self.truncated]
        roles += [self.duration, self.cluster, self.holdout_rule and self.holdout_rule.column]
        roles += [self.start, self.stop, self.time, self.until_column, self.rate_column, *self.by]
        return [name for name in roles if name]
