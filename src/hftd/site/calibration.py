"""Checks on a model's predictions: against realised returns, and against other models'."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from hftd.design.terms import UNKNOWN
from hftd.protocol.fields import Count, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Content, Refusal
from hftd.site.rows import Rows
from hftd.site.setup import PerFeature
from hftd.site.site import SumOverRows
from hftd.site.small_cells.coarsening import ALL, HELD, CellCounts
from hftd.site.small_cells.family import Family, Role, linked
from hftd.site.small_cells.guard import NOT_COUNTED, hidden_in_further_family
from hftd.site.small_cells.judging import Judged
from hftd.site.small_cells.membership import Membership
from hftd.site.small_cells.row_families import going_on, pays
from hftd.site.windows import WindowReturns
from hftd.types import Bools, Floats, Ints

EDGES_IN_DEVIATIONS = np.arange(-3, 3.1, 0.5) + 0.25
BINS = len(EDGES_IN_DEVIATIONS) + 1

FAMILY = "calibration bins"
PerBin = Annotated[Floats, Shape(BINS)]


@dataclass(frozen=True)
class Bins:
    """Rows are binned by their values under a model, which is the calibrated one or close to it."""

    theta: PerFeature
    edges: Annotated[Floats, Shape(BINS - 1)]

    def codes(self, rows: Rows) -> Ints:
        return np.asarray(np.searchsorted(self.edges, rows.phi @ self.theta))

    def members(self, rows: Rows) -> Membership:
        """Return the scored rows by bin, and by the cells that a bin may nearly equal."""
        families = rows.cells.parts[ALL if rows.options.holdout is None else HELD]
        families = {name: families[name] for name in linked(families)}
        # An episode without numbers or without a reward is no cover for the others'.
        covers = pays(rows.log, rows.setup) & ~rows.cells.blanked
        codes = np.where(covers[rows.log.episode], self.codes(rows), UNKNOWN)
        families[FAMILY] = Family(BINS, lambda _: codes)
        if rows.setup.agreed_coarsening.has_amounts and not rows.options.horizon:
            # A bin's returns may differ from a level's rewards by those that come later.
            later = partial(going_on, families[FAMILY])
            families[f"going on in {FAMILY}"] = Family(BINS, later, Role.REWARDS, within=FAMILY)
        return rows.cells.members(families, is_scored(rows))


def is_scored(rows: Rows) -> Bools:
    """Tell which rows have returns; with a holdout, which held-out ones."""
    scored = rows.is_transition
    if rows.options.holdout is not None:
        scored &= rows.is_held_out
    if rows.design.clock:
        # Among later rows, the time left alone would make any model look well calibrated.
        scored &= rows.log.step == 0
    return scored


def outcomes(rows: Rows, theta: Floats, values: Floats) -> Floats:
    """Return what the rows' `values` are compared with. The model completes what was not seen."""
    if rows.design.windows:
        return rows.by_row(WindowReturns.of(rows).completed(theta)[:, 0])
    return rows.completed_returns(values)


def values_and_outcomes(rows: Rows, theta: Floats) -> tuple[Floats, Floats]:
    """Return both for a model's linear values, once for all queries of an exchange."""

    def compute() -> tuple[Floats, Floats]:
        values = rows.phi @ theta
        return values, outcomes(rows, theta, values)

    return rows.once((values_and_outcomes, theta.tobytes()), compute)


@dataclass(frozen=True)
class CountBins(SumOverRows[CellCounts]):
    """Asks for the counts of the bins, which a secure study needs before their sums."""

    content = Content.COUNTS

    bins: Bins

    def part(self, rows: Rows) -> CellCounts:
        return self.bins.members(rows).counts(rows.rule)


@dataclass(frozen=True)
class CalibrationSums(Part):
    """Sums by bin, and how many sites have `withheld` some as small cells."""

    rows: PerBin
    predicted: PerBin
    realised: PerBin
    withheld: Count

    @classmethod
    def of(
        cls, bins: Ints, values: Floats, returns: Floats, withheld: int = 0
    ) -> "CalibrationSums":
        """The arrays have an entry for each row that counts."""
        rows, predicted, realised = (
            np.bincount(bins, each, BINS).astype(float) for each in (None, values, returns)
        )
        return cls(rows, predicted, realised, withheld)


@dataclass(frozen=True)
class Calibrate(SumOverRows[CalibrationSums]):
    """Asks for the calibration of a model, whose values complete censored episodes' returns.

    A secure study gives the total of `CountBins` as the `counts`.
    """

    theta: PerFeature
    bins: Bins
    counts: CellCounts | None = None

    def part(self, rows: Rows) -> CalibrationSums:
        values, returns = values_and_outcomes(rows, self.theta)
        bins = self.bins.codes(rows)
        scored = is_scored(rows)
        shown = scored & ~self._hidden_bins(rows)[bins]
        withheld = int((shown != scored).any())
        return CalibrationSums.of(bins[shown], values[shown], returns[shown], withheld)

    def _hidden_bins(self, rows: Rows) -> Bools:
        if rows.rules is None:
            return np.zeros(BINS, bool)
        members = self.bins.members(rows)
        counts = self.counts if rows.rule.masked else members.counts(rows.rule)
        if counts is None:
            raise Refusal(NOT_COUNTED)
        return hidden_in_further_family(
            FAMILY, members, Judged(members.families, counts, rows.rule)
        )


@dataclass(frozen=True)
class ValidationErrors(Part):
    """The rows that were scored, and each model's sum of squared errors."""

    rows: Count
    squares: Annotated[Floats, Shape(None)]


@dataclass(frozen=True)
class Validate(SumOverRows[ValidationErrors]):
    """Asks for the errors of trial models. Their median completes censored returns."""

    models: Annotated[Floats, Shape("features", None)]

    def part(self, rows: Rows) -> ValidationErrors:
        values = rows.phi @ self.models
        returns = rows.returns
        if not rows.log.complete.all():
            returns = rows.completed_returns(np.median(values, axis=1))
        scored = rows.is_set_aside & ~np.isnan(returns)
        errors = returns[scored, None] - values[scored]
        return ValidationErrors(int(scored.sum()), rows.row_weight * np.square(errors).sum(axis=0))

    def fault_in(self, part: ValidationErrors) -> str | None:
        return None if len(part.squares) == self.models.shape[1] else "it scores other models"
