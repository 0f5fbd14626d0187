"""The queries for how far a model's values are from the returns, where it is scored."""

from dataclasses import dataclass

import numpy as np

from hftd.protocol.fields import Count, NonNegative
from hftd.protocol.parts import Part
from hftd.protocol.query import Content
from hftd.site.calibration import is_scored, values_and_outcomes
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature
from hftd.site.site import SumBySite, SumOverRows
from hftd.types import Floats


@dataclass(frozen=True)
class ErrorSums(Part):
    """Σ 1, Σ e and Σ e², where e is a row's value less its return."""

    rows: Count
    total: float
    squares: NonNegative

    @classmethod
    def of(cls, errors: Floats) -> "ErrorSums":
        return cls(len(errors), float(errors.sum()), float(errors @ errors))


@dataclass(frozen=True)
class Errors(SumOverRows[ErrorSums]):
    """Asks for those sums."""

    theta: PerFeature

    def part(self, rows: Rows) -> ErrorSums:
        values, returns = values_and_outcomes(rows, self.theta)
        return ErrorSums.of((values - returns)[is_scored(rows)])


@dataclass(frozen=True)
class SiteErrors(SumBySite[ErrorSums]):
    """Asks for a site's own."""

    content = Content.OWN_RESULTS

    theta: PerFeature

    def parts(self, rows: Rows) -> list[ErrorSums]:
        values, returns = values_and_outcomes(rows, self.theta)
        scored = is_scored(rows)
        site = rows.log.site_of_episode[rows.log.episode[scored]]
        ends = np.searchsorted(site, np.arange(1, len(rows.site_names)))
        return list(map(ErrorSums.of, np.split((values - returns)[scored], ends)))
