"""`Draft`: the model that the search has so far, term by term."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hftd.design.design import Design
from hftd.design.terms import Term
from hftd.site.search import Trial
from hftd.types import Floats, Ints

FIRST_RIDGE = 10.0
# Of the levels, bins and tiles that the user named, the search sees so many, the commonest first.
MOST_GIVEN_FEATURES = 600
FEW_LEVELS = 12
LARGEST_SHRINKAGE_OF_FEW_LEVELS = 0.01


@dataclass(frozen=True)
class Piece:
    """A term, or with None a tile code. The arrays have an entry for each of its features.

    Attributes:
        codes: The combinations that are features. The clock multiplies them.
        counts: Their rows.
        theta: Their coefficients, once it has been fitted.
        round_number: When it was found.
    """

    term: Term | None
    codes: Ints
    counts: Floats
    ridge: float = FIRST_RIDGE
    theta: Floats | None = None
    round_number: int | None = None

    @property
    def is_found(self) -> bool:
        return self.round_number is not None

    @property
    def largest_ridge(self) -> float:
        """A few levels that the user named, such as a trial's arms, cost little to estimate."""
        if self.is_found or not 0 < len(self.codes) <= FEW_LEVELS:
            return math.inf
        return LARGEST_SHRINKAGE_OF_FEW_LEVELS * float(self.counts.mean())

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.term.columns) if self.term else ()


@dataclass(frozen=True)
class Draft:
    """The `given` design's sections and the found terms, in the order of the sections."""

    given: Design
    pieces: list[Piece]

    @classmethod
    def of(cls, given: Design, counts: Floats) -> "Draft":
        terms = [*given.terms, *[None] * len(given.tiles)]
        sections = zip(terms, given.codes_of_features(), given.sections(), strict=True)
        pieces = [Piece(term, codes, counts[own.features]) for term, codes, own in sections]
        return cls(given, pieces)

    def with_pieces(self, found: Iterable[Piece]) -> "Draft":
        first_tiles = len(self.pieces) - len(self.given.tiles)
        return replace(
            self, pieces=[*self.pieces[:first_tiles], *found, *self.pieces[first_tiles:]]
        )

    def without(self, positions: Iterable[int]) -> "Draft":
        gone = set(positions)
        return replace(self, pieces=[p for at, p in enumerate(self.pieces) if at not in gone])

    def fitted(self, on_block: Floats, ridges: Mapping[int, float]) -> "Draft":
        """Return it with this model among its `block`, and these ridges by position."""
        theta = np.zeros(self.design.size)
        theta[self.block] = on_block
        section = self.design.section_of_features
        pieces = [
            replace(
                piece,
                theta=theta[section == at],
                ridge=min(ridges.get(at, piece.ridge), piece.largest_ridge),
            )
            for at, piece in enumerate(self.pieces)
        ]
        return replace(self, pieces=pieces)

    @cached_property
    def design(self) -> Design:
        terms = [piece.term for piece in self.pieces if piece.term]
        sizes = [*(term.size for term in terms), *(tiles.size for tiles in self.given.tiles)]
        firsts = np.cumsum([0, *sizes[:-1]])
        positions = [first + piece.codes for first, piece in zip(firsts, self.pieces, strict=True)]
        changes = {
            "terms": terms,
            "occurring": np.concatenate(positions),
            "section_ridges": [piece.ridge for piece in self.pieces],
        }
        return self.given.model_copy(update=changes)

    @cached_property
    def counts(self) -> Floats:
        """The rows of each of the design's features."""
        return self.design.for_all_features(np.concatenate([p.counts for p in self.pieces]))

    @cached_property
    def block(self) -> Ints:
        """The features that the search fits."""
        design = self.design
        is_found = design.found_features
        optional = np.flatnonzero(design.penalized & ~is_found)
        rarest = optional[np.argsort(-self.counts[optional], kind="stable")[MOST_GIVEN_FEATURES:]]
        return np.delete(np.arange(design.size), rarest)

    @cached_property
    def trial(self) -> Trial:
        theta = np.zeros(self.design.size)
        section = self.design.section_of_features
        for at, piece in enumerate(self.pieces):
            if piece.theta is not None:
                theta[section == at] = piece.theta
        return Trial(self.design, theta)
