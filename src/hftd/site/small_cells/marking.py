"""Small cells within a part of the episodes, such as the holdout, and what is done about them.

These leave the levels alone, and so the model of all episodes too, apart from `BLANKED` and
`UNTRACED`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hftd.site.learning.rule import LEARNING_FOLDS
from hftd.site.policies.ratios import FOLDS
from hftd.site.problem import SET_ASIDE_SHARE
from hftd.site.setup import Setup
from hftd.site.small_cells import coarsening as names
from hftd.site.small_cells.coarsening import CellCounts, Cells, Marks
from hftd.site.small_cells.family import Families, Family, Role
from hftd.site.small_cells.judging import Flags, Judged, as_cells, to_hide
from hftd.site.small_cells.rules import EPISODES, CellRule

# If small cells could take more of the episodes that are set aside, they are hidden instead.
LARGEST_SHARE_MOVED = 0.6


def parts_of(setup: Setup, families: Families) -> dict[str, dict[str, Family]]:
    """Return each part of the episodes that has sums of its own, with its families."""
    options = setup.options
    of_sets = {name for name, family in families.items() if family.role is Role.SETS}
    in_parts = {
        name: family
        for name, family in families.items()
        if of_sets.isdisjoint([name, family.within])
    }
    untimed = {
        name: family
        for name, family in families.items()
        if family.role not in (Role.TIMES, Role.TRACES)
    }
    in_folds = {name: family for name, family in untimed.items() if name in in_parts}
    parts = {names.ALL: dict(families)}
    if options.holdout is not None:
        parts |= dict.fromkeys([names.HELD, names.TRAINING], in_parts)
    if setup.agreed_coarsening.sets_aside:
        parts |= dict.fromkeys([names.ASIDE, names.TUNING], in_parts)
    for candidate in _candidates(setup):
        parts |= dict.fromkeys(_by_action(candidate), untimed)
        parts |= dict.fromkeys(_by_fold(candidate), in_folds)
    return parts | dict.fromkeys(_learning_folds(setup), in_folds)


def judged_parts(
    parts: Mapping[str, Families], counts: Mapping[str, CellCounts], rule: CellRule
) -> dict[str, Judged]:
    return {part: Judged(families, counts[part], rule) for part, families in parts.items()}


@dataclass(frozen=True)
class Marking:
    """What follows from the counts of all `parts`, which were taken under some `marks`."""

    setup: Setup
    parts: Mapping[str, Judged]
    marks: Marks
    episodes: int

    def further(self) -> Marks | None:
        """Return marks with more repairs, if any are needed. Cells must then be counted anew."""
        wanted = {}
        if names.HELD in self.parts:
            wanted[names.NOT_HELD] = self._unsafe([names.HELD, names.TRAINING])
        if names.ASIDE in self.parts and not self._hides_in_tuning:
            wanted[names.NOT_ASIDE] = self._unsafe([names.ASIDE, names.TUNING])
        for candidate in _candidates(self.setup):
            wanted[names.followed(candidate)] = self._unsafe(_by_action(candidate))
        everyone = self.parts[names.ALL]
        wanted[names.UNTRACED] = {
            name: np.any(
                [part.small[name] for part in self.parts.values() if name in part.families], axis=0
            )
            for name, family in everyone.families.items()
            if family.role is Role.TRACES
        }
        wanted[names.BLANKED] = _with_role(everyone.small, everyone.families, Role.NUMBERS)
        repaired = {
            repair: cells
            for repair, flags in wanted.items()
            if (cells := _joined(self.marks.repaired.get(repair, {}), as_cells(flags)))
        }
        repaired = self.marks.repaired | repaired
        return Marks(repaired) if _count(repaired) > _count(self.marks.repaired) else None

    def settled(self) -> Marks:
        """Return the marks with the cells that are hidden, once no more repairs are needed."""
        pairs = [_by_fold(candidate) for candidate in _candidates(self.setup)]
        if folds := _learning_folds(self.setup):
            pairs.append(folds)
        if names.ASIDE in self.parts and self._hides_in_tuning:
            pairs.append([names.ASIDE, names.TUNING])
        hidden: dict[str, Cells] = {}
        for pair in pairs:
            hidden |= dict.fromkeys(pair, self._hidden([self.parts[part] for part in pair]))
        return Marks(self.marks.repaired, hidden)

    @property
    def _hides_in_tuning(self) -> bool:
        """A ridge is for many rare levels, and no episode would be left without one."""
        aside = self.parts[names.ASIDE]
        unsafe = _with_role(
            self._unsafe([names.ASIDE, names.TUNING]), aside.families, Role.FEATURES
        )
        moved = sum(aside.counts.cells[name][EPISODES] @ flags for name, flags in unsafe.items())
        return bool(moved > LARGEST_SHARE_MOVED * SET_ASIDE_SHARE * self.episodes)

    def _unsafe(self, parts: Sequence[str]) -> Flags:
        """Knots are merged for the times, since moving those who leave would bias the rest."""
        families = self.parts[parts[0]].families
        return {
            name: np.any([self.parts[part].unsafe[name] for part in parts], axis=0)
            for name, family in families.items()
            if family.role not in (Role.TIMES, Role.TRACES)
        }

    @staticmethod
    def _hidden(parts: Sequence[Judged]) -> Cells:
        families = parts[0].families
        unsafe = {
            name: np.any([part.small_or_close[name] for part in parts], axis=0) for name in families
        }
        for name, family in families.items():
            if family.within and family.role is not Role.TRACES:
                unsafe[family.within] = unsafe[family.within] | unsafe[name]
        hidden = {
            name: to_hide(name, parts, flags)
            for name, flags in _with_role(unsafe, families, Role.FEATURES).items()
        }
        for name, family in families.items():
            if family.role not in (Role.FEATURES, Role.TIMES, Role.TRACES):
                hidden[name] = hidden[family.within] if family.within else unsafe[name]
        return as_cells(hidden)


def _candidates(setup: Setup) -> range:
    """Their actions are agreed on with the design."""
    return range(len(setup.policies.candidates) if setup.actions else 0)


def _by_action(candidate: int) -> list[str]:
    return [names.followed(candidate), names.not_followed(candidate)]


def _by_fold(candidate: int) -> list[str]:
    return [names.in_fold(candidate, fold) for fold in range(FOLDS)]


def _learning_folds(setup: Setup) -> list[str]:
    learns = setup.options.learning and setup.actions
    return [names.learning_fold(fold) for fold in range(LEARNING_FOLDS if learns else 0)]


def _with_role(flags: Flags, families: Families, role: Role) -> Flags:
    return {name: each for name, each in flags.items() if families[name].role is role}


def _joined(one: Cells, other: Cells) -> Cells:
    return one | {name: np.union1d(one.get(name, cells), cells) for name, cells in other.items()}


def _count(repaired: Mapping[str, Cells]) -> int:
    return sum(len(each) for cells in repaired.values() for each in cells.values())
