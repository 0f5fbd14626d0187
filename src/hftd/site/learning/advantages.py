"""The queries of a sweep of policy iteration. Each serves the drafts of all folds at once.

A decision's contrast is x = φ(y − p), where y flags the action that was taken and p has the
propensities. It has the mean 0 in every state, so an error in the states' values is only noise to a
regression on it (Robinson's transformation).
"""

from abc import ABC
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from hftd.protocol.fields import NonNegative, Positions, Shape
from hftd.protocol.parts import Part
from hftd.protocol.query import Answer, Refusal
from hftd.site.learning.decisions import Decisions, Draft
from hftd.site.learning.rule import KEEP
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.site.small_cells.guard import NOT_COUNTED
from hftd.types import Floats

PerContrast = Annotated[Floats, Shape("features", "actions")]


@dataclass(frozen=True)
class ContrastSums(Part):
    """Sums over a draft's decisions, each with its weight u and its error e.

    Attributes:
        scores: Σ uxe.
        squares: Σ ux².
        spreads: Σ u²x².
        score_squares: Σ u²x²e².
        error_squares: Σ e².
        decisions: Their number.
    """

    scores: PerContrast
    squares: PerContrast
    spreads: PerContrast
    score_squares: PerContrast
    error_squares: NonNegative
    decisions: NonNegative


@dataclass(frozen=True)
class OverContrasts(SumOverRows[Answer], ABC):
    """A query about drafts, by name. A study gives the contrasts that are `withheld`."""

    drafts: dict[str, Draft]
    withheld: Positions | None

    def shown(self, rows: Rows) -> Floats:
        """Return 1 for each feature and action whose sums may leave, and else 0."""
        if rows.rules is not None and self.withheld is None:
            raise Refusal(NOT_COUNTED)
        shown = np.ones((rows.design.size, len(rows.setup.agreed_actions.names)))
        if self.withheld is not None:
            shown.flat[self.withheld] = 0.0
        return shown


@dataclass(frozen=True)
class Contrasts(OverContrasts[dict[str, ContrastSums]]):
    """Asks for those sums. To test a trace, they may be of the errors that come `later` alone."""

    later: bool = False

    def part(self, rows: Rows) -> dict[str, ContrastSums]:
        decisions = Decisions.of(rows)
        shown = self.shown(rows)
        sums = {}
        for name, draft in self.drafts.items():
            is_seen = decisions.seen_by(draft)
            weights = decisions.weights(draft)
            errors = decisions.later_errors(draft) if self.later else decisions.errors(draft)
            scores = decisions.along_contrasts(weights * errors)
            scores += decisions.blur("scores", draft, errors[is_seen], shown.shape)
            score_squares = decisions.along_squares((weights * errors) ** 2)
            typical = np.full(1, np.sum(errors[is_seen] ** 2) / max(1, is_seen.sum()))
            score_squares += decisions.blur("squares", draft, typical, shown.shape)
            # To the shrinkage, the blur is as much noise from further decisions.
            blurred = decisions.blur_variance(draft, errors[is_seen])
            further = blurred and blurred / float(typical[0])
            sums[name] = ContrastSums(
                scores=shown * scores,
                squares=shown * decisions.along_squares(weights),
                spreads=shown * (decisions.along_squares(weights**2) + further),
                score_squares=shown * (score_squares + blurred),
                error_squares=float(errors**2 @ is_seen),
                decisions=float(is_seen.sum()),
            )
        return sums

    def fault_in(self, part: dict[str, ContrastSums]) -> str | None:
        return lacking_draft(part, self.drafts)


@dataclass(frozen=True)
class Curvatures(OverContrasts[dict[str, PerContrast]]):
    """Asks for Σ uxxᵀ times the coefficients of each draft, which here hold a direction."""

    def part(self, rows: Rows) -> dict[str, Floats]:
        decisions = Decisions.of(rows)
        shown = self.shown(rows)
        products: dict[str, Floats] = {}
        for name, draft in self.drafts.items():
            direction = replace(draft.rule, coefficients=shown * draft.rule.coefficients)
            changes = decisions.of_taken(decisions.advantages(direction))
            weights = decisions.weights(draft)
            products[name] = shown * decisions.along_contrasts(weights * changes)
        return products

    def fault_in(self, part: dict[str, Floats]) -> str | None:
        return lacking_draft(part, self.drafts)


@dataclass(frozen=True)
class BonusSums(Part):
    """What a rule is expected to gain at each decision, as a reward of its own.

    Attributes:
        b: Σ φ·gain, weighted like the b of TD: for the rule that a draft follows, and for its own.
        gains: Σ gain, for its own.
        departures: The decisions in which it does not keep the logged behaviour.
    """

    b: Annotated[Floats, Shape("features", 2)]
    gains: float
    departures: NonNegative


@dataclass(frozen=True)
class Bonuses(SumOverRows[dict[str, BonusSums]]):
    """Asks for those sums. With them, the logged policy's A gives the values under the rule."""

    drafts: dict[str, Draft]

    def part(self, rows: Rows) -> dict[str, BonusSums]:
        decisions = Decisions.of(rows)
        situations = decisions.situations
        weight = rows.options.row_weight(len(rows.transitions), rows.log.episodes)
        sums = {}
        for name, draft in self.drafts.items():
            counts = decisions.by_situation(decisions.seen_by(draft))
            advantages = decisions.advantages(draft.rule)
            chosen = decisions.chosen(draft.rule)
            gains = decisions.gains(chosen, advantages)
            of_followed = decisions.gains(decisions.chosen(draft.followed), advantages)
            both = np.column_stack([of_followed, gains])
            b = situations.phi.T @ (counts[:, None] * both)
            b += decisions.blur("bonuses", draft, gains[counts > 0], (len(b), 1))
            shown = rows.shown_features(TDProblem(left_out=draft.left_out))
            sums[name] = BonusSums(
                b=weight * b * (1.0 if shown is None else shown[:, None]),
                gains=float(counts @ gains),
                departures=float(counts @ (chosen != KEEP)),
            )
        return sums

    def fault_in(self, part: dict[str, BonusSums]) -> str | None:
        return lacking_draft(part, self.drafts)


def lacking_draft(part: Mapping[str, object], asked: Mapping[str, object]) -> str | None:
    return None if part.keys() == asked.keys() else "it lacks the sums of a rule"
