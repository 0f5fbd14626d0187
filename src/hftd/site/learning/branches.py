"""The query from which a simple rule grows: advantages by cell, within some of its leaves."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Shape
from hftd.protocol.parts import Part
from hftd.site.learning.advantages import lacking_draft
from hftd.site.learning.decisions import Decisions, Draft
from hftd.site.learning.rule import Condition
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.types import Floats

ByBranchAndCell = Annotated[Floats, Shape(None, None, "actions")]


@dataclass(frozen=True)
class BranchSums(Part):
    """Sums over a draft's decisions, by branch, cell and action.

    Attributes:
        decisions: Their number, which is the same for each action.
        advantages: Those of the action, where it is allowed and supported.
        unsupported: The decisions in which it is allowed, but not supported.
    """

    decisions: ByBranchAndCell
    advantages: ByBranchAndCell
    unsupported: ByBranchAndCell


@dataclass(frozen=True)
class Branches(SumOverRows[dict[str, BranchSums]]):
    """Asks for those sums. By a draft's name, each of its `branches` is some conditions."""

    drafts: dict[str, Draft]
    branches: dict[str, list[list[Condition]]]

    def part(self, rows: Rows) -> dict[str, BranchSums]:
        decisions = Decisions.of(rows)
        return {name: self._of_draft(decisions, name) for name in self.drafts}

    def _of_draft(self, decisions: Decisions, name: str) -> BranchSums:
        draft = self.drafts[name]
        situations = decisions.situations
        counts = decisions.by_situation(decisions.seen_by(draft))
        is_supported = draft.rule.supported(situations)
        advantages = draft.rule.advantages(situations) * (is_supported & situations.allowed)
        tables = (np.ones_like(advantages), advantages, situations.allowed & ~is_supported)
        sums = []
        for conditions in self.branches[name]:
            within = (counts * situations.meeting(conditions))[:, None]
            own = np.array([situations.cells.T @ (within * table) for table in tables])
            own[1] += decisions.blur(str(conditions), draft, advantages[counts > 0], own[1].shape)
            sums.append(own)
        return BranchSums(*np.stack(sums, axis=1))

    def fault_in(self, part: dict[str, BranchSums]) -> str | None:
        return lacking_draft(part, self.drafts)
