"""The options of a fit: which column is what, how to build features, and how to train."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from hftd.core.settings import Settings

COLUMN, COLUMNS = "the name of a column", "a list of column names"
FLAG, COUNT = "true or false", "a whole number of at least 1"
HOLDOUT_RULE = re.compile(r"\s*(.+?)\s*(>=|<=|!=|==|=|>|<)\s*(.+?)\s*")


class Tiles(Settings):
    """Without bounds, the tiles span the pooled mean ± 2 standard deviations."""

    columns: list[str] = Field(min_length=1)
    tiles: int = Field(default=8, ge=2, le=1000)
    tilings: int = Field(default=4, ge=1, le=256)
    low: list[float] | None = None
    high: list[float] | None = None


class ReadingOptions(Settings):
    """How a file was written, for the cases in which the file itself cannot tell."""

    decimal: Literal[".", ","] | None = Field(default=None, description="'.' or ','")
    date_format: str | None = Field(default=None, description="a pattern such as '%d/%m/%Y'")
    sheet: str | None = Field(default=None, description="the name of an Excel sheet")


class FitOptions(ReadingOptions):
    version: Literal[1] = Field(default=1, description="1; a later version needs a newer hftd")

    reward: str = Field(description=COLUMN)
    gamma: float = Field(ge=0, le=1, description="a discount from 0 to 1")
    site: str | None = Field(default=None, description=COLUMN)
    episode: str | None = Field(default=None, description=COLUMN)
    order: str | None = Field(default=None, description=COLUMN)
    ends: Literal["terminal", "censored"] | None = Field(
        None, description="'terminal' or 'censored'"
    )
    terminal: str | None = Field(default=None, description=COLUMN)
    truncated: str | None = Field(default=None, description=COLUMN)
    duration: str | None = Field(default=None, description=COLUMN)
    missing: Literal["error", "drop-episodes", "impute"] = Field(
        "error", description="'error', 'drop-episodes' or 'impute'"
    )

    features: list[str] = Field(default=[], description=COLUMNS)
    categorical: list[str] = Field(default=[], description=COLUMNS)
    interactions: list[Annotated[list[str], Field(min_length=2)]] = Field(
        [], description="a list of lists of two or more column names"
    )
    bins: dict[
        str, Annotated[int, Field(ge=2, le=1000)] | Annotated[list[float], Field(min_length=1)]
    ] = Field(
        {}, description="a table from columns to a number of bins (2 to 1,000) or a list of edges"
    )
    tiles: list[Tiles] = Field(
        default=[], description="a list of tables with columns, tiles and tilings"
    )
    intercept: bool = Field(default=True, description=FLAG)
    standardize: bool = Field(default=True, description=FLAG)

    method: str = Field(default="hftd-cv", description="the name of a method")
    weights: Literal["transitions", "sites"] = Field(
        "transitions", description="'transitions' or 'sites'"
    )
    rounds: int = Field(default=2000, ge=1, description=COUNT)
    tolerance: float | None = Field(
        default=None, ge=0, description="a relative distance, 0 or more"
    )
    step_size: Annotated[float, Field(gt=0)] | Literal["auto"] = Field(
        "auto", description="a positive number or 'auto'"
    )
    local_steps: int | None = Field(default=None, ge=1, le=10**10, description=COUNT)
    seed: int = Field(default=0, ge=0, description="a whole number, 0 or more")

    cluster: str | None = Field(default=None, description=COLUMN)
    holdout: Annotated[float, Field(gt=0, lt=1)] | str | None = Field(
        None, description="a share between 0 and 1, a flag column, or a rule like 'day>7'"
    )
    personalize: bool = Field(default=False, description=FLAG)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.ends is None) == (self.terminal is None):
            raise ValueError(
                "Say how episodes end, in one way: --ends terminal (nothing follows the last row), "
                "--ends censored (the recording stopped), or --terminal COLUMN."
            )
        if not self.feature_columns:
            raise ValueError("Name at least one feature, with --features.")
        if self.episode in self.feature_columns:
            raise ValueError(
                f"'{self.episode}' is the episode's ID, not a property of a state. "
                "Leave it out of the features."
            )
        if clash := self.cut_columns & set(self.categorical):
            raise ValueError(f"'{min(clash)}' cannot be a category and be cut into bins or tiles.")
        for tiles in self.tiles:
            if any(b is not None and len(b) != len(tiles.columns) for b in (tiles.low, tiles.high)):
                raise ValueError("The low and high of tiles need one number per column.")
        return self

    def at_one_site(self) -> Self:
        """For a file that is one site's throughout, and so needs no site column."""
        as_feature = [self.site] if self.site in self.features else []
        return self.model_copy(
            update={"site": None, "categorical": [*self.categorical, *as_feature]}
        )

    @property
    def main_effects(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.categorical, *self.bins]))

    @property
    def feature_columns(self) -> list[str]:
        combined = [*self.interactions, *(tiles.columns for tiles in self.tiles)]
        return list(dict.fromkeys([*self.main_effects, *(c for group in combined for c in group)]))

    @property
    def cut_columns(self) -> set[str]:
        return {*self.bins, *(column for tiles in self.tiles for column in tiles.columns)}

    @property
    def number_columns(self) -> list[str]:
        """Those that may hold numbers, and so show a file's decimal mark."""
        return [
            name for name in (self.reward, self.duration, self.order, *self.feature_columns) if name
        ]

    @property
    def holdout_rule(self) -> tuple[str, str, str] | None:
        """Column, comparison and value. A bare column is a flag, and has neither of the last."""
        if not isinstance(self.holdout, str):
            return None
        rule = HOLDOUT_RULE.fullmatch(self.holdout)
        return (rule[1], rule[2], rule[3]) if rule else (self.holdout, "", "")

    @property
    def columns(self) -> list[str]:
        """Every column that a fit reads."""
        roles = [self.site, self.episode, self.order, self.reward, self.terminal, self.truncated]
        roles += [self.duration, self.cluster, self.holdout_rule and self.holdout_rule[0]]
        return list(dict.fromkeys(name for name in [*roles, *self.feature_columns] if name))
