"""The options that say which terms a model has."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hftd.errors import InputError
from hftd.settings.flag_text import assignments, comma_separated, separated, toml_value, unquoted
from hftd.settings.table import Option, Settings
from hftd.types import Json

COLUMNS = "a list of column names"


class Tiles(Settings):
    """A tile code. With bounds, its tiles are evenly spaced between them."""

    columns: list[str] = Field(min_length=1)
    tiles: int = Field(default=8, ge=2, le=1000)
    tilings: int = Field(default=4, ge=1, le=256)
    low: list[float] | None = None
    high: list[float] | None = None

    @property
    def name(self) -> str:
        return f"tiles({','.join(self.columns)})"

    @property
    def is_bounded(self) -> bool:
        return self.low is not None or self.high is not None

    @property
    def size(self) -> int:
        return int(self.tiles ** len(self.columns) * self.tilings)


def _factors(text: str) -> list[str]:
    return [unquoted(name) for name in separated(text, ":")]


def _interactions(text: str) -> list[list[str]]:
    """A product has a colon, so a comma beside a part without one belongs to a column's name."""
    products: list[str] = []
    for part in separated(text, ","):
        is_piece = products and min(len(_factors(products[-1])), len(_factors(part))) < 2
        if is_piece and f", {part}" in text:
            products[-1] += f", {part}"
        else:
            products.append(part)
    return [_factors(product) for product in products]


def _bins(texts: list[str]) -> Json:
    def count_or_edges(text: str) -> Any:
        if text.strip().isdecimal():
            return int(text)
        return [toml_value(edge) for edge in comma_separated(text)]

    return {column: count_or_edges(text) for column, text in assignments("--bins", texts).items()}


def _tile_codes(texts: list[str]) -> list[Json]:
    codes = []
    for text in texts:
        if not (parts := re.fullmatch(r"([^=]+)(?:=(\d+)x(\d+))?", text)):
            raise InputError(
                f"--tiles takes COLUMNS=TILESxTILINGS, like x:y=8x4, but got '{text}'."
            )
        sizes = {"tiles": int(parts[2]), "tilings": int(parts[3])} if parts[2] else {}
        codes.append({"columns": _factors(parts[1]), **sizes})
    return codes


def _references(texts: list[str]) -> Json:
    return assignments("--reference", texts)


def _as_level(given: object) -> object:
    """Spelled as a cell with this value is read."""
    if isinstance(given, bool):
        return str(given).lower()
    if isinstance(given, int | float):
        return str(given).removesuffix(".0")
    return given.strip() if isinstance(given, str) else given


Level = Annotated[str, BeforeValidator(_as_level)]
BinCount = Annotated[int, Field(ge=2, le=1000)]
BinEdges = Annotated[list[float], Field(min_length=1)]


class DesignOptions(Settings):
    """Which columns become features, and how."""

    features: Annotated[
        list[str], Option("The columns that describe a state.", COLUMNS, "A,B,C", comma_separated)
    ] = []
    auto: Annotated[
        bool, Option("Choose curves, interactions and a ridge for each term, from the data.")
    ] = False
    categorical: Annotated[
        list[str], Option("Numbers to treat as categories.", COLUMNS, "A,B", comma_separated)
    ] = []
    interactions: Annotated[
        list[Annotated[list[str], Field(min_length=2)]],
        Option(
            "Products of columns.",
            "a list of lists of two or more column names",
            "A:B,C:D",
            _interactions,
        ),
    ] = []
    bins: Annotated[
        dict[str, BinCount | BinEdges],
        Option(
            "Cut a number into so many bins, or at these edges.",
            "a table from columns to a number of bins (2 to 1,000) or a list of edges",
            "COL=N|COL=E1,E2",
            _bins,
            repeated=True,
        ),
    ] = {}
    tiles: Annotated[
        list[Tiles],
        Option(
            "A tile code: tiles per axis x tilings.",
            "a list of tables with columns, tiles and tilings",
            "A:B=8x4",
            _tile_codes,
            repeated=True,
        ),
    ] = []
    spacing: Annotated[
        Literal["quantiles", "even"],
        Option("Where bins and tiles are cut: at quantiles, or evenly over the mean ± 2 sd."),
    ] = "quantiles"
    reference: Annotated[
        dict[str, Level],
        Option(
            "The level that a column's others are compared with. Without it, the first.",
            "a table from columns to one of their levels",
            "COL=LEVEL",
            _references,
            repeated=True,
        ),
    ] = {}
    intercept: Annotated[bool, Option("Give the model a constant term.")] = True
    standardize: Annotated[bool, Option("Centre and scale the numbers for training.")] = True
    centre: Annotated[
        bool, Option("In an interaction, measure each number from its mean before multiplying.")
    ] = True
    ridge: Annotated[
        Annotated[float, Field(ge=0, le=1e12)] | Literal["auto"],
        Option(
            "Shrink each level, bin and tile as if by so many rows without an effect, or 'auto'.",
            "a number from 0 to 1e12, or 'auto'",
            "X|auto",
            toml_value,
        ),
    ] = 0.0

    @model_validator(mode="after")
    def _terms_are_possible(self) -> Self:
        if clash := self.cut_columns & set(self.categorical):
            raise ValueError(f"'{min(clash)}' cannot be a category and be cut into bins or tiles.")
        if self.auto and self.ridge not in (0, "auto"):
            raise ValueError("--auto chooses a ridge for each term. Leave out --ridge.")
        for tiles in self.tiles:
            given_bounds = [bounds for bounds in (tiles.low, tiles.high) if bounds is not None]
            if any(len(bounds) != len(tiles.columns) for bounds in given_bounds):
                raise ValueError("The low and high of tiles need one number per column.")
        return self

    @property
    def has_ridge(self) -> bool:
        return bool(self.ridge or self.auto)

    @property
    def tunes_ridge(self) -> bool:
        """Whether one ridge is to be chosen for all terms."""
        return self.ridge == "auto" and not self.auto

    @property
    def main_effects(self) -> list[str]:
        return list(dict.fromkeys([*self.features, *self.categorical, *self.bins]))

    @property
    def feature_columns(self) -> list[str]:
        combinations = [*self.interactions, *(tiles.columns for tiles in self.tiles)]
        combined = [column for combination in combinations for column in combination]
        return list(dict.fromkeys([*self.main_effects, *combined]))

    @property
    def centres_factors(self) -> bool:
        """Whether an interaction's numbers are centred. A model without an intercept has none."""
        return self.centre and self.standardize and self.intercept

    @property
    def cut_columns(self) -> set[str]:
        """The columns that are cut into bins or tiles, and so must hold numbers."""
        return {*self.bins, *(column for tiles in self.tiles for column in tiles.columns)}
