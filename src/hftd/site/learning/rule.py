"""`DecisionRule`: from a state's columns to an action, or to keeping the logged behaviour.

Sites apply it to their logs, and `predict` to a table.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse

from hftd import limits
from hftd.design.design import Design
from hftd.logs.allowed import allowed_actions
from hftd.logs.columns import Columns, Labels, distinct_rows
from hftd.protocol.fields import Count, NonNegative, Positions, Shape
from hftd.types import Bools, Floats, Ints

LEARNING_FOLDS = 5
# In place of an action: whatever the logged policy would do.
KEEP = -1
# Among the columns of cells, the time since the episode's start.
TIME = "(time)"
# A rarer action is not supported. With many actions, the limit is a share of an even chance.
LEAST_PROPENSITY = 0.02
LEAST_SHARE_OF_EVEN = 0.25
# What an action that is not on offer has taken off its logit.
IMPOSSIBLE = 100.0

ByFeatureAndAction = Annotated[Floats, Shape(None, None)]


def seen_folds(left_out: int | None) -> Bools:
    return np.array([fold != left_out for fold in range(LEARNING_FOLDS)])


def least_propensity(actions: int) -> float:
    return min(LEAST_PROPENSITY, LEAST_SHARE_OF_EVEN / actions)


def log_shares(logits: Floats, allowed: Bools | None, binding: Ints | None) -> Floats:
    """Return log p by row and action. The `binding` actions occur only where they are allowed."""
    logits = logits.copy()
    if allowed is not None and binding is not None:
        logits[:, binding] -= IMPOSSIBLE * ~allowed[:, binding]
    logits -= logits.max(axis=1, keepdims=True)
    return np.asarray(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))


@dataclass(frozen=True)
class Condition:
    """That a state is, or unless it `holds` is not, in one of the cells from `first` to `end`."""

    first: Count
    end: Count
    holds: bool = True


@dataclass(frozen=True)
class Leaf:
    """One line of a simple rule: the action, or `KEEP`, where all its conditions are met."""

    conditions: list[Condition]
    action: int


@dataclass(frozen=True, eq=False)
class Situations:
    """The distinct states among some rows. All arrays but the first have a row for each.

    Attributes:
        of_row: Each row's situation.
        phi: The features.
        cells: A sparse matrix with 1 for each of its cells.
        allowed: Whether a rule may pick each action.
        propensities: Each action's chance under the logged policy of all sites together.
    """

    of_row: Ints
    phi: Any
    cells: Any
    allowed: Bools
    propensities: Floats

    def __len__(self) -> int:
        return len(self.allowed)

    def meeting(self, conditions: Sequence[Condition]) -> Bools:
        meets = np.ones(len(self), bool)
        for condition in conditions:
            is_among = np.zeros(self.cells.shape[1])
            is_among[condition.first : condition.end] = 1.0
            meets &= (self.cells @ is_among > 0) == condition.holds
        return meets


@dataclass(frozen=True, eq=False)
class RuleBasis:
    """What all rules of one `learn` have in common.

    Attributes:
        actions: Their names.
        cells: Its features are the levels and bins of each column, and then of some pairs.
        propensities: The coefficients of their model.
        binding: The actions that the logged policy takes only where they are allowed.
    """

    actions: list[str]
    cells: Design
    propensities: ByFeatureAndAction
    binding: Positions | None

    def situations(
        self, design: Design, columns: Columns, time: Floats, lists: Labels | None
    ) -> Situations:
        """Return those of some rows. `lists` has the actions that are allowed, if not all are."""
        own = {name: columns[name] for name in design.column_kinds}
        own |= {TIME: time} if design.clock else {}
        firsts, of_row = distinct_rows([*own.values(), *filter(None, [lists])], len(time))
        count = len(firsts)
        remedy = "Merge actions, or round the numbers."
        choices = count * len(self.actions)
        limits.check("distinct states times actions", choices, limits.WEIGHED_CHOICES, remedy)

        own = {name: _taking(values, firsts) for name, values in own.items()}
        phi = design.encode(own, count, time[firsts]).matrix()
        cells = sparse.csr_array(self.cells.encode_sparse(own, count).matrix())
        listed = np.ones((count, len(self.actions)), bool)
        if lists:
            listed = allowed_actions(lists, self.actions)[lists.codes[firsts]]
        propensities = np.exp(log_shares(phi @ self.propensities, listed, self.binding))
        # A level that the logs never had is in no cell.
        is_covered = cells.sum(axis=1) == len(self.cells.terms)
        if design.clock:
            is_covered &= time[firsts] < design.clock.horizon
        return Situations(of_row, phi, cells, listed & is_covered[:, None], propensities)


class Chosen(NamedTuple):
    """Each situation's action or `KEEP`, and what that decision is expected to gain."""

    actions: Ints
    gains: Floats


@dataclass(frozen=True, eq=False)
class DecisionRule:
    """The supported action with the largest advantage, or that of a simple rule's leaf.

    Attributes:
        coefficients: Times the features, they give each action's value, up to a term of the state.
        vetoes: Among cells by actions, those in which the logs do not support the action.
        least_gain: For no more than this, the logged behaviour is kept.
        leaves: Those of a simple rule.
    """

    coefficients: ByFeatureAndAction
    vetoes: Positions
    least_gain: NonNegative = 0.0
    leaves: list[Leaf] | None = None

    def advantages(self, situations: Situations, propensities: Floats | None = None) -> Floats:
        """Return how much more each action gives than the logged policy does on average."""
        shares = situations.propensities if propensities is None else propensities
        values: Floats = situations.phi @ self.coefficients
        values -= np.einsum("sa,sa->s", shares, values)[:, None]
        return values

    def veto_table(self, cells: int) -> Floats:
        """Return the vetoes as 1s among cells by actions."""
        table = np.zeros((cells, self.coefficients.shape[1]))
        table.flat[self.vetoes] = 1.0
        return table

    def supported(self, situations: Situations) -> Bools:
        is_vetoed = situations.cells @ self.veto_table(situations.cells.shape[1]) > 0
        is_likely = situations.propensities >= least_propensity(self.coefficients.shape[1])
        return np.asarray(is_likely & ~is_vetoed)

    def choices(self, situations: Situations) -> Chosen:
        advantages = self.advantages(situations)
        permitted = self.supported(situations) & situations.allowed
        each = np.arange(len(situations))
        if self.leaves is None:
            actions = np.where(permitted, advantages, -np.inf).argmax(axis=1)
            departs = advantages[each, actions] > self.least_gain
        else:
            actions = np.full(len(situations), KEEP)
            for leaf in self.leaves:
                actions[situations.meeting(leaf.conditions)] = leaf.action
            departs = actions != KEEP
        departs &= permitted[each, actions]
        return Chosen(
            np.where(departs, actions, KEEP), np.where(departs, advantages[each, actions], 0.0)
        )


def _taking(values: Floats | Labels, rows: Ints) -> Floats | Labels:
    return values.taking(rows) if isinstance(values, Labels) else values[rows]
