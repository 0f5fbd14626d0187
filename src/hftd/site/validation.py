"""The query that scores trial models on the episodes that were set aside for it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.types import Floats


@dataclass(frozen=True)
class ValidationErrors(Part):
    """The rows that were scored, and each model's sum of squared errors."""

    rows: Count
    squares: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Validate(SumOverRows[ValidationErrors]):
    """If it `completes` censored returns, then by the median model, which favours no extreme."""

    models: Annotated[Floats, Shape("features", None)]
    completes: bool

    def part(self, rows: Rows) -> ValidationErrors:
        values = rows.phi @ self.models
        returns = rows.returns
        if self.completes:
            returns = rows.completed_returns(np.median(values, axis=1))
        scored = rows.is_set_aside & ~np.isnan(returns)
        weight = rows.options.row_weight(len(rows.transitions), rows.log.episodes)
        errors = returns[scored, None] - values[scored]
        return ValidationErrors(int(scored.sum()), weight * np.square(errors).sum(axis=0))

    def fault_in(self, part: ValidationErrors) -> str | None:
        return None if len(part.squares) == self.models.shape[1] else "it scores other models"
