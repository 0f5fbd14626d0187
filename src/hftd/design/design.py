"""`Design`: the terms of a model. It turns typed columns into features, alike at every site."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hftd.design.clock import Clock
from hftd.design.history import History
from hftd.design.terms import UNKNOWN, Entry, OnKnots, Term
from hftd.design.tiles import TileCode
from hftd.design.windows import Windows
from hftd.logs.columns import Columns, Kind, Labels
from hftd.td.features import Features
from hftd.types import Bools, Floats, Ints
from hftd.types.result import IntArray, Result, if_recorded

ALWAYS_DENSE = 32


class Section(NamedTuple):
    """A term or a tile code, and its features without the clock's."""

    name: str
    features: range


class Design(Result):
    """The features are those of each term in turn, then of each tile code, then of the clock.

    Attributes:
        terms: The intercept, if there is one, comes first.
        tiles: The tile codes.
        means: The numeric columns, each with what stands in for a missing value.
        dropped: The features that have no data or repeat others. Their coefficients are 0.
        clock: With a horizon, how the features vary with time.
        history: What makes some of the numeric columns from an episode's past.
        windows: With that and a horizon, they take the place of the clock.
        occurring: Under a ridge, only the combinations and tiles that occur are features. These
            are their positions among all possible ones, in order. Any other counts as 0.
        section_ridges: With `--auto`, the multiple of a problem's ridge that each section gets.
    """

    terms: list[Term]
    tiles: list[TileCode]
    means: dict[str, float]
    dropped: list[int] = []
    clock: Clock | None = None
    history: History | None = None
    windows: Windows | None = None
    occurring: IntArray | None = None
    section_ridges: list[float] | None = if_recorded()

    @property
    def timing(self) -> Clock | Windows | None:
        """What makes the features vary with time, if there is a horizon."""
        return self.clock or self.windows

    @property
    def given_numbers(self) -> list[str]:
        """The numeric columns that come from the user's files."""
        made = self.history.names if self.history else []
        return [column for column in self.means if column not in made]

    @property
    def has_intercept(self) -> bool:
        return bool(self.terms) and not self.terms[0].factors

    @property
    def has_ridge(self) -> bool:
        return self.occurring is not None

    @property
    def static_size(self) -> int:
        """The number of features without the clock's."""
        return self._first_possible[-1] if self.occurring is None else len(self.occurring)

    @property
    def _first_possible(self) -> list[int]:
        """Return where the possible features of each term and tile code begin and end."""
        sizes = [*(term.size for term in self.terms), *(tiles.size for tiles in self.tiles)]
        return [0, *itertools.accumulate(sizes)]

    @property
    def size(self) -> int:
        return self.timing.size(self.static_size) if self.timing else self.static_size

    @property
    def non_zeros(self) -> int:
        """The number of non-zero features in each row."""
        return self.timing.non_zeros(self._static_slots) if self.timing else self._static_slots

    @property
    def _static_slots(self) -> int:
        return sum(self._slots_by_section)

    @property
    def _slots_by_section(self) -> list[int]:
        return [*(term.slots for term in self.terms), *(tiles.tilings for tiles in self.tiles)]

    @property
    def sparse(self) -> bool:
        return self.size > max(ALWAYS_DENSE, 2 * self.non_zeros)

    @property
    def levels(self) -> dict[str, list[str]]:
        """The levels of each categorical column."""
        groups = (group for term in self.terms for group in term.groups)
        return {group.column: group.levels for group in groups if group.is_category}

    @property
    def column_kinds(self) -> dict[str, Kind]:
        """How to read each column of other logs, so that it is what it was in the fit."""
        kinds: dict[str, Kind] = dict.fromkeys(self.given_numbers, "numbers")
        kinds |= dict.fromkeys(self.levels, "labels")
        return kinds

    @property
    def kept(self) -> Bools:
        kept = np.ones(self.size, bool)
        kept[self.dropped] = False
        return kept

    @property
    def penalized(self) -> Bools:
        """The features that a ridge is for: those that involve a level, a bin or a tile."""
        penalized = np.ones(self.static_size, bool)
        for term, features in self.features_by_term():
            penalized[features.start : features.stop] = bool(term.groups)
        return self.for_all_features(penalized)

    @property
    def ridges(self) -> Floats:
        """The multiple of a problem's ridge that each feature gets."""
        if self.section_ridges is None:
            return self.penalized.astype(float)
        return np.asarray(self.penalized * np.take(self.section_ridges, self.section_of_features))

    @property
    def found_sections(self) -> Bools:
        """Whether `--auto` added each section."""
        return np.array([term.found for term in self.terms] + [False] * len(self.tiles), bool)

    @property
    def found_features(self) -> Bools:
        """Likewise for each feature."""
        return self.found_sections[self.section_of_features]

    @property
    def section_of_features(self) -> Ints:
        """Each feature's section. The clock's levels belong to the intercept."""
        sizes = [len(section.features) for section in self.sections()]
        return self.for_all_features(np.repeat(np.arange(len(sizes)), sizes))

    def for_all_features(self, static: NDArray[Any]) -> NDArray[Any]:
        """A property of each static feature, given to the clock's features that derive from it."""
        return self.timing.spread(static) if self.timing else static

    def sections(self) -> list[Section]:
        """The terms, and then the tile codes."""
        names = [*(term.name for term in self.terms), *(tiles.name for tiles in self.tiles)]
        firsts = self._first_possible
        if self.occurring is not None:
            firsts = np.searchsorted(self.occurring, firsts).tolist()
        return list(map(Section, names, map(range, firsts[:-1], firsts[1:])))

    def features_by_term(self) -> Iterator[tuple[Term, range]]:
        return zip(self.terms, (section.features for section in self.sections()), strict=False)

    def codes_of_features(self) -> Iterator[Ints]:
        """Return, by section, the combination or the tile that each feature stands for."""
        for section, first in zip(self.sections(), self._first_possible, strict=False):
            positions = np.arange(section.features.start, section.features.stop)
            yield (positions if self.occurring is None else self.occurring[positions]) - first

    def names(self) -> list[str]:
        """Return the name of every feature. A name that would repeat gets a number."""
        codes = self.codes_of_features()
        names = [name for term in self.terms for name in term.names(next(codes))]
        for tiles in self.tiles:
            names += [f"{tiles.name}[{tile}]" for tile in next(codes).tolist()]
        if self.timing:
            names = self.timing.names(names)
        if len(set(names)) == len(names):
            return names
        seen: Counter[str] = Counter()
        for index, name in enumerate(names):
            seen[name] += 1
            if seen[name] > 1:
                names[index] = f"{name} ({seen[name]})"
        return names

    def encode(self, columns: Columns, rows: int, time: Floats | None = None) -> Features:
        """Dense or sparse, whichever is faster. Without a `time`, rows are at their start."""
        if self.size == self._static_slots and not (self.timing or self.has_ridge):
            return Features.dense(self._values(self.numbers(columns), rows))
        features = self.encode_sparse(columns, rows, time)
        return features if self.sparse else Features.dense(features.to_array())

    def encode_sparse(self, columns: Columns, rows: int, time: Floats | None = None) -> Features:
        """Encode the rows with each section's non-zeros in its slots."""
        values = self._values(self.numbers(columns), rows)
        places = np.empty(values.shape[::-1], np.int32)
        for slot, (positions, shares) in enumerate(self.entries(columns, rows)):
            places[slot], is_feature = self._features_at(positions)
            if np.ndim(shares) or not is_feature.all():
                values[:, slot] = np.where(is_feature, shares * values[:, slot], 0.0)
        features = Features(values, np.ascontiguousarray(places.T), self.static_size)
        if self.timing:
            return self.timing.applied(features, np.zeros(rows) if time is None else time)
        return features

    def entries(self, columns: Columns, rows: int) -> Iterator[Entry]:
        """Yield, for each static slot, where each row's non-zero is among all features."""
        numbers = self.numbers(columns)
        firsts = iter(self._first_possible)
        known: OnKnots = {}
        for term, first in zip(self.terms, firsts, strict=False):
            for codes, shares in term.entries({**columns, **numbers}, rows, known):
                yield Entry(np.where(codes == UNKNOWN, UNKNOWN, first + codes), shares)
        for tiles, first in zip(self.tiles, firsts, strict=False):
            yield from map(Entry, first + tiles.active(numbers).T)

    def _features_at(self, positions: Ints) -> tuple[Ints, Bools]:
        """The feature at each position, and whether there is one."""
        if self.occurring is None or not len(positions):
            return np.maximum(positions, 0), positions != UNKNOWN
        low = positions.min()
        high = positions.max()
        if high - low < len(positions):
            # Looking up each position of the range once is cheaper than searching for each row.
            features, is_feature = _found(self.occurring, np.arange(low, high + 1))
            return features[positions - low], is_feature[positions - low]
        return _found(self.occurring, positions)

    def _values(self, numbers: dict[str, Floats], rows: int) -> Floats:
        values = np.ones((self._static_slots, rows))
        first_slots = itertools.accumulate(self._slots_by_section, initial=0)
        for term, slot in zip(self.terms, first_slots, strict=False):
            if term.numbers:
                values[slot] = term.values(numbers)
        # Turning them all at once is several times as fast as writing each column.
        return np.ascontiguousarray(values.T)

    def numbers(self, columns: Columns) -> dict[str, Floats]:
        """The numeric columns, with their gaps filled."""
        return {name: self._filled(name, columns[name]) for name in self.means}

    def _filled(self, name: str, values: Floats | Labels) -> Floats:
        assert not isinstance(values, Labels)
        gaps = np.isnan(values)
        return np.where(gaps, self.means[name], values) if gaps.any() else values


def _found(ordered: Ints, wanted: Ints) -> tuple[Ints, Bools]:
    places = np.minimum(np.searchsorted(ordered, wanted), len(ordered) - 1)
    return places, ordered[places] == wanted
