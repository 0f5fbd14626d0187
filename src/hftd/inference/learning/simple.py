"""A simple rule: a small tree of conditions, with the action that gains most in each leaf.

It is fitted to the shrunk advantages of the full rule. Trees grow one condition at a time, in two
ways, and the better one is kept. One takes the condition that gains most now. The other takes the
one that parts the advantages most, which finds pairs of conditions that gain only together.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hftd.design.design import Design
from hftd.protocol.sites import Sites
from hftd.site.learning.branches import Branches
from hftd.site.learning.decisions import Draft
from hftd.site.learning.rule import KEEP, Condition, Leaf
from hftd.types import Floats

# A leaf's action may lack support in this share of its decisions, which keep the logged behaviour.
MOST_UNSUPPORTED = 0.01
# Of all decisions, a leaf has at least this share. Of all gain, a condition adds at least this.
SMALLEST_LEAF = 0.005
SMALLEST_IMPROVEMENT = 0.01
# The places in the sums of some decisions, which are by action in their last axis.
DECISIONS, ADVANTAGES, UNSUPPORTED = range(3)


class Split(NamedTuple):
    """A condition, the sums where it holds and where it does not, and how promising that is."""

    condition: Condition
    sides: tuple[Floats, Floats]
    promise: float


@dataclass(eq=False)
class Branch:
    """Its `sums` are by kind and action. Once sites have answered, it has them `by_cell` too."""

    conditions: list[Condition]
    sums: Floats | None = None
    by_cell: Floats | None = None
    children: tuple["Branch", ...] = ()

    def tips(self) -> Iterator["Branch"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.tips()


class Tree:
    """It takes conditions for their gain if it `is_greedy`, and always for its last one."""

    def __init__(self, cells: Design, least_gain: float, is_greedy: bool) -> None:
        self.root = Branch([])
        self._cells = cells
        self._least_gain = least_gain
        self._is_greedy = is_greedy

    def absorb(self, branch: Branch, by_cell: Floats) -> None:
        branch.by_cell = by_cell
        if branch.sums is None:
            branch.sums = by_cell[:, self._cells.sections()[0].features].sum(axis=1)

    def grow(self, is_last: bool) -> None:
        """Add the most promising condition, if any can be added."""
        for by_gain in (True, False) if self._is_greedy or is_last else (False,):
            splits = [
                (split, tip) for tip in self.root.tips() for split in self._splits(tip, by_gain)
            ]
            if splits:
                split, tip = max(splits, key=lambda pair: pair[0].promise)
                conditions = (split.condition, replace(split.condition, holds=False))
                pairs = zip(conditions, split.sides, strict=True)
                tip.children = tuple(Branch([*tip.conditions, each], sums) for each, sums in pairs)
                return

    def pruned(self) -> tuple[float, list[Leaf]]:
        """Return its gain less a price for each condition, and its leaves."""
        gain, _ = self._pruned(self.root, price=0.0)
        return self._pruned(self.root, SMALLEST_IMPROVEMENT * gain)

    def _pruned(self, branch: Branch, price: float) -> tuple[float, list[Leaf]]:
        assert branch.sums is not None
        gains = self._gains(branch.sums)
        action = int(gains.argmax()) if gains.max() > 0 else KEEP
        alone = float(gains.max()), [Leaf(branch.conditions, action)]
        below = [self._pruned(child, price) for child in branch.children]
        gain = sum(each for each, _ in below) - price
        leaves = [leaf for _, own in below for leaf in own]
        differs = len({leaf.action for leaf in leaves}) > 1
        return (gain, leaves) if differs and gain > alone[0] else alone

    def _gains(self, sums: Floats) -> Floats:
        """Return what each action would gain as a leaf's, or 0 if it cannot be one."""
        is_supported = sums[UNSUPPORTED] <= MOST_UNSUPPORTED * sums[DECISIONS]
        is_worth_it = sums[ADVANTAGES] > self._least_gain * sums[DECISIONS]
        return np.asarray(sums[ADVANTAGES] * (is_supported & is_worth_it))

    def _splits(self, tip: Branch, by_gain: bool) -> Iterator[Split]:
        """Yield the best condition on each column: a level, or a number below an edge."""
        assert tip.by_cell is not None
        assert self.root.sums is not None
        fewest = max(1.0, SMALLEST_LEAF * self.root.sums[DECISIONS, 0])

        def worth(sums: Floats) -> Floats:
            if by_gain:
                return np.asarray(self._gains(sums).max(axis=-1))
            return np.asarray((sums[ADVANTAGES] ** 2 / np.maximum(1, sums[DECISIONS])).sum(axis=-1))

        for term, span in self._cells.features_by_term():
            if len(term.groups) != 1:
                continue
            is_category = term.groups[0].is_category
            by_cell = tip.by_cell[:, span]
            whole = by_cell.sum(axis=1, keepdims=True)
            inside = by_cell if is_category else by_cell.cumsum(axis=1)
            outside = whole - inside
            is_large = np.minimum(inside, outside)[DECISIONS, :, 0] >= fewest
            promises = is_large * (worth(inside) + worth(outside) - worth(whole))
            best = int(promises.argmax())
            if promises[best] > SMALLEST_IMPROVEMENT * worth(whole)[0]:
                condition = Condition(span[best] if is_category else span.start, span[best] + 1)
                yield Split(condition, (inside[:, best], outside[:, best]), float(promises[best]))


def simplified(
    sites: Sites, cells: Design, drafts: Mapping[str, Draft], conditions: int
) -> dict[str, Draft]:
    """Return each draft with the best simple rule that is found, of at most so many conditions."""
    trees = {
        name: [Tree(cells, draft.rule.least_gain, is_greedy) for is_greedy in (True, False)]
        for name, draft in drafts.items()
    }
    _look_into_tips(sites, drafts, trees)
    for left in reversed(range(conditions)):
        for pair in trees.values():
            for tree in pair:
                tree.grow(is_last=not left)
        if left:
            _look_into_tips(sites, drafts, trees)
    simple = {}
    for name, draft in drafts.items():
        _, leaves = max((tree.pruned() for tree in trees[name]), key=lambda found: found[0])
        simple[name] = replace(draft, rule=replace(draft.rule, leaves=leaves))
    return simple


def _look_into_tips(
    sites: Sites, drafts: Mapping[str, Draft], trees: Mapping[str, list[Tree]]
) -> None:
    """Ask for the sums by cell of the branches that lack them."""
    wanted = {
        name: [(tree, tip) for tree in pair for tip in tree.root.tips() if tip.by_cell is None]
        for name, pair in trees.items()
    }
    branches = {name: [tip.conditions for _, tip in tips] for name, tips in wanted.items() if tips}
    if not branches:
        return
    answer = sites.total(Branches({name: drafts[name] for name in branches}, branches))
    for name, sums in answer.items():
        by_branch = np.stack([sums.decisions, sums.advantages, sums.unsupported], axis=1)
        for (tree, tip), by_cell in zip(wanted[name], by_branch, strict=True):
            tree.absorb(tip, by_cell)
