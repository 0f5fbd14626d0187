"""A model's coefficients in the columns' own units, and what its terms amount to."""

import numpy as np

from hftd.design.design import Design
from hftd.fitting.estimands import Sandwich
from hftd.fitting.pooling import standard_deviation
from hftd.fitting.results import TermResult
from hftd.types import Floats, Ints

LARGEST_EFFECTS = 5


class Coefficients:
    """Of the features that are kept; with a clock, at the start."""

    def __init__(self, design: Design, sandwich: Sandwich) -> None:
        self._design = design
        self._sandwich = sandwich
        self._is_shown = design.kept[: design.static_size]
        self._shown = np.flatnonzero(self._is_shown)
        self._names = np.array(design.names(), object)
        self._gradients = design.to_own_units()
        self._values = self._gradients @ sandwich.theta

    def values(self) -> dict[str, float]:
        return self._by_name(self._shown, self._values[self._shown])

    def standard_errors(self) -> dict[str, float]:
        errors = self._sandwich.errors_of_combinations(self._gradients[self._shown])
        return {} if errors is None else self._by_name(self._shown, errors)

    def terms(self, contributions: Floats | None) -> list[TermResult]:
        """The most important first. `contributions` are those of a wide fit's `Resampled`."""
        if contributions is None:
            return []
        design = self._design
        terms = []
        for section, (rows, total, squares) in zip(design.sections(), contributions.T, strict=True):
            own = np.arange(section.features.start, section.features.stop)
            own = own[self._is_shown[own]]
            is_intercept = section.features.start == 0 and design.has_intercept
            if not len(own) or (is_intercept and not design.clock):
                continue
            largest = own[np.argsort(-np.abs(self._values[own]), kind="stable")[:LARGEST_EFFECTS]]
            term = TermResult(
                name="time" if is_intercept else section.name,
                features=len(own),
                importance=standard_deviation(total / rows, squares / rows),
                largest=self._by_name(largest, self._values[largest]),
            )
            terms.append(term)
        return sorted(terms, key=lambda term: -term.importance)

    def _by_name(self, features: Ints, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._names[features], numbers.tolist(), strict=True))
