"""A model's coefficients in the columns' own units, and what its terms amount to."""

import numpy as np

from hftd.results.fit.rows import TermResult
from hftd.results.model import Model
from hftd.solvers.solver import standard_deviation
from hftd.types import Floats, Ints

LARGEST_EFFECTS = 5


class Coefficients:
    """The coefficients of the features that are kept. With a clock, they are those at the start."""

    def __init__(self, model: Model) -> None:
        design = model.design
        self._model = model
        self._is_shown = design.kept[: design.static_size]
        self._shown = np.flatnonzero(self._is_shown)
        self._names = np.array(design.names(), object)
        self._gradients = design.to_own_units()
        self._values = self._gradients @ model.theta

    def values(self) -> dict[str, float]:
        return self._by_name(self._shown, self._values[self._shown])

    def standard_errors(self) -> dict[str, float]:
        errors = self._model.standard_errors(self._gradients[self._shown])
        return {} if errors is None else self._by_name(self._shown, errors)

    def terms(self, contributions: Floats | None) -> list[TermResult]:
        """Return the terms, the most important first, from the `contributions` of `ValueSums`."""
        if contributions is None:
            return []
        design = self._model.design
        terms = []
        for section, (rows, total, squares) in zip(design.sections(), contributions.T, strict=True):
            features = np.arange(section.features.start, section.features.stop)
            features = features[self._is_shown[features]]
            is_intercept = section.features.start == 0 and design.has_intercept
            if not len(features) or (is_intercept and not design.clock):
                continue
            largest = features[
                np.argsort(-np.abs(self._values[features]), kind="stable")[:LARGEST_EFFECTS]
            ]
            term = TermResult(
                name="time" if is_intercept else section.name,
                features=len(features),
                importance=standard_deviation(total / rows, squares / rows),
                largest=self._by_name(largest, self._values[largest]),
            )
            terms.append(term)
        return sorted(terms, key=lambda term: -term.importance)

    def _by_name(self, features: Ints, numbers: Floats) -> dict[str, float]:
        return dict(zip(self._names[features], numbers.tolist(), strict=True))
