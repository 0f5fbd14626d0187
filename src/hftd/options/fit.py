"""The options of a fit, from keywords and from a TOML file."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hftd import limits
from hftd.design.building import wanted_quantiles
from hftd.design.options import DesignOptions
from hftd.errors import suggestion
from hftd.logs.columns import Kind
from hftd.logs.options import EpisodeOptions
from hftd.logs.policies import PolicyOptions, RuleOptions
from hftd.logs.reading_options import ReadingOptions
from hftd.methods import catalogue
from hftd.methods.algorithm import Algorithm
from hftd.settings.flag_text import toml_value
from hftd.settings.table import FROM_ONE, Option, Settings, Version
from hftd.types import Json

TRAINING_OPTIONS = ("rounds", "tolerance", "step_size", "local_steps")


class TrainingOptions(Settings):
    """What is learned, and how."""

    gamma: Annotated[
        float,
        Field(ge=0, le=1),
        Option("The discount, from 0 to 1.", "a discount from 0 to 1", "G"),
    ]
    trace: Annotated[
        Annotated[float, Field(ge=0, le=1)] | Literal["auto"],
        Option(
            "The λ of TD(λ): 0 relies on the features, and 1 fits the returns. auto chooses from "
            "the data, and is 0 with a named method.",
            "a number from 0 to 1, or 'auto'",
            "L|auto",
            toml_value,
        ),
    ] = "auto"
    method: Annotated[
        str,
        Option(
            "auto solves a small model at once (lstd), and trains a wide one (hftd-wide). "
            "Or hftd-cv, hftd, fedtd, scafflsa or fedhsa.",
            "the name of a method",
            "NAME",
        ),
    ] = catalogue.AUTO
    weights: Annotated[Literal["transitions", "sites"], Option("What counts equally.")] = (
        "transitions"
    )
    rounds: Annotated[int, Field(ge=1), Option("Stop here at the latest.", FROM_ONE, "N")] = 2000
    tolerance: Annotated[
        float | None,
        Field(ge=0),
        Option(
            "Stop this close to the pooled solution: 1e-4 with hftd-cv, otherwise 1e-3.",
            "a relative distance, 0 or more",
            "X",
        ),
    ] = None
    step_size: Annotated[
        Annotated[float, Field(gt=0)] | Literal["auto"],
        Option("The size of a local step.", "a positive number or 'auto'", "X", toml_value),
    ] = "auto"
    local_steps: Annotated[
        int | None,
        Field(ge=1, le=10**10),
        Option("A site's steps in a round. By default, passes over its rows.", FROM_ONE, "K"),
    ] = None
    personalize: Annotated[bool, Option("Also fit each site's personalised model.")] = False

    @property
    def algorithm(self) -> Algorithm:
        """The algorithm of a narrow fit's rounds."""
        return catalogue.algorithm_of_rounds(self.method)

    @property
    def chooses_trace(self) -> bool:
        return self.trace == "auto" and self.method == catalogue.AUTO

    @property
    def first_trace(self) -> float:
        """The trace that is given, or the one from which the choice sets out."""
        return 0.0 if self.trace == "auto" else self.trace

    @property
    def shapes_local_steps(self) -> bool:
        return self.local_steps is not None or not self.automatic_step

    @property
    def automatic_step(self) -> bool:
        return self.step_size == "auto"

    @property
    def stopping_gap(self) -> float:
        if self.tolerance is not None:
            return self.tolerance
        # Anchored steps converge geometrically, so their last digit comes cheap.
        return 1e-4 if self.algorithm.tracks else 1e-3


class WordingOptions(Settings):
    """What the summary and the report call things. They change no number."""

    reward_label: Annotated[
        str | None, Option("What a return is, like 'days alive'.", "a few words", "WORDS")
    ] = None
    episode_label: Annotated[
        str | None, Option("What one episode is, like 'patient'.", "a word or two", "WORDS")
    ] = None


class FitOptions(ReadingOptions, WordingOptions, TrainingOptions, DesignOptions, EpisodeOptions):
    """All options of a fit, in one flat table. They are listed from the last base to the first."""

    version: Version = 1

    @model_validator(mode="after")
    def _wide_fit_has_a_ridge(self) -> Self:
        if catalogue.needs_a_ridge(self.method) and not self.has_ridge:
            raise ValueError(f"--method {self.method} needs a --ridge, such as auto.")
        return self

    @model_validator(mode="after")
    def _episode_is_no_feature(self) -> Self:
        if self.episode in self.feature_columns:
            raise ValueError(
                f"'{self.episode}' is the episode's ID, not a property of a state. "
                "Leave it out of the features."
            )
        return self

    @model_validator(mode="after")
    def _model_is_possible(self) -> Self:
        has_other_purpose = self.horizon or self.has_periods or self.by or self.causes
        if not (self.feature_columns or (has_other_purpose and self.intercept)):
            raise ValueError("Name at least one feature, with --features.")
        if self.horizon and not self.intercept:
            raise ValueError("--horizon makes the intercept vary with time. Drop --no-intercept.")
        if self.stop in self.feature_columns:
            raise ValueError(
                f"'{self.stop}' says when a period ends, which is not known when it begins. "
                "Leave it out of the features."
            )
        if self.time in self.feature_columns or self.until_column in self.feature_columns:
            raise ValueError(
                "The columns of --time and --until say when things happen, and describe no state. "
                "Leave them out of the features. --history adds an episode's age."
            )
        for column in self.reference:
            if column not in (known := [*self.feature_columns, *self.by]):
                raise ValueError(
                    f"In --reference, '{column}' is neither a feature nor in --by. "
                    f"{suggestion(column, known)}"
                )
        return self

    @model_validator(mode="after")
    def _history_is_possible(self) -> Self:
        if self.history and (self.tiles or self.has_ridge):
            raise ValueError(
                "--history multiplies every feature by its own, which --auto, --tiles and --ridge "
                "do not allow for. Use --bins, and merge rare levels."
            )
        if not self.has_windows:
            return self
        given = self.changes()
        if self.method == catalogue.LSTD.name:
            del given["method"]
        for key in ("method", "trace", "holdout", "personalize", *TRAINING_OPTIONS):
            if key in given:
                raise ValueError(
                    f"--history with a --horizon solves one shared model at once, so it takes no "
                    f"{self.flag(key)}. Leave that out. To test the model, fit it --until an "
                    "earlier date."
                )
        return self

    @property
    def has_windows(self) -> bool:
        """Whether the model's horizon counts from every moment, and not only from the start."""
        return self.history and self.horizon is not None

    @property
    def has_curve(self) -> bool:
        """Whether the mean return is wanted over time, for which episodes must share a clock."""
        if self.policies or self.duration:
            return False
        has_few_steps = self.horizon is not None and self.horizon <= limits.STEPS_OF_A_RETURN
        return self.has_periods or has_few_steps or bool(self.causes)

    @property
    def chooses_trace(self) -> bool:
        return super().chooses_trace and not self.has_windows

    @property
    def first_trace(self) -> float:
        """A window's target has all the rewards that are seen in it."""
        return 1.0 if self.has_windows else super().first_trace

    def fingerprinted(self) -> Json:
        """The options that tie a checkpoint to its work.

        They are the changes from the defaults of release 2, so that its checkpoints still serve.
        """
        changes = self.changes()
        for key in ("trace", "centre", "spacing"):
            changes.pop(key, None)
        if self.chooses_trace or self.first_trace:
            changes["trace"] = self.trace
        if self.centres_factors and self.interactions:
            changes["centre"] = self.centre
        if wanted_quantiles(self):
            changes["spacing"] = self.spacing
        return changes

    @property
    def divides_by_transitions(self) -> bool:
        """Whether a row counts 1/transitions of its site, which no outcome may influence."""
        return self.weights == "sites" and self.ends == "censored"

    @property
    def divides_by_episodes(self) -> bool:
        """Whether a row counts 1/episodes of its site, so that long episodes are not slighted."""
        return self.weights == "sites" and self.ends != "censored"

    def site_weight(self, transitions: int, episodes: int) -> float:
        """A site's weight pᵢ, before it is divided by the sum over the sites."""
        if self.divides_by_episodes:
            return transitions / max(1, episodes)
        return float(min(1, transitions) if self.divides_by_transitions else transitions)

    def row_weight(self, transitions: int, episodes: int) -> float:
        """What each transition of such a site counts for."""
        return self.site_weight(transitions, episodes) / max(1, transitions)

    @property
    def state_columns(self) -> dict[str, Kind]:
        """The columns behind the features, and how each is to be read."""
        kinds: dict[str, Kind] = dict.fromkeys(self.feature_columns, "either")
        for column in kinds:
            if column in self.cut_columns:
                kinds[column] = "numbers"
            elif column in self.categorical or column == self.site:
                kinds[column] = "labels"
        return kinds

    @property
    def site_file_columns(self) -> list[str]:
        """Every column that is read from a file with one site's rows."""
        roles = self.without_site_column().role_columns
        return list(dict.fromkeys([*roles, *self.feature_columns]))

    @property
    def policies(self) -> PolicyOptions | None:
        """The options about policies, which only an evaluation has."""
        return None

    @property
    def learning(self) -> RuleOptions | None:
        """The options about the rule, if one is learned."""
        return None


class EvaluationOptions(PolicyOptions, FitOptions):
    """All options of an evaluation: a fit's, and the policies."""

    @model_validator(mode="after")
    def _state_comes_before_the_action(self) -> Self:
        for role, columns in {"the features": self.feature_columns, "--by": self.by}.items():
            if self.action in columns:
                raise ValueError(
                    f"'{self.action}' is the action, which is not known before it is chosen. "
                    f"Leave it out of {role}."
                )
        for key in ("time", "origin", "causes"):
            if getattr(self, key) is not None:
                raise ValueError(f"--{key} is for `hftd fit`. An evaluation has no use for it.")
        if self.first_trace and self.stop:
            raise ValueError("An evaluation of periods (--stop) has no traces. Drop --trace.")
        return self

    @property
    def policies(self) -> PolicyOptions:
        return self

    @property
    def site_file_columns(self) -> list[str]:
        return list(dict.fromkeys([*super().site_file_columns, *self.decision_columns.values()]))


class LearningOptions(RuleOptions, EvaluationOptions):
    """All options of `learn`: an evaluation's, and those about the rule."""

    @property
    def learning(self) -> RuleOptions:
        return self


def table_of(values: Json) -> type[FitOptions]:
    """The kind of options that these are."""
    if not values.keys().isdisjoint(
        RuleOptions.declared().keys() - PolicyOptions.declared().keys()
    ):
        return LearningOptions
    return FitOptions if values.keys().isdisjoint(PolicyOptions.declared()) else EvaluationOptions
