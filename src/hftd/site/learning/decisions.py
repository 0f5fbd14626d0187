"""A site's decisions, as the queries of `learn` need them: by situation, action and fold."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hftd.logs.policies import PROPENSITY
from hftd.protocol.fields import Count
from hftd.site.learning.rule import KEEP, LEARNING_FOLDS, DecisionRule, log_shares, seen_folds
from hftd.site.policies.own_choices import own_coefficients
from hftd.site.policies.ratios import SMALLEST_PROPENSITY
from hftd.site.rows import Rows
from hftd.site.screening import BLUR
from hftd.site.setup import PerFeature
from hftd.td.traces import carried_shares, discounted_sums
from hftd.types import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Draft:
    """A rule that is being learned.

    Attributes:
        left_out: The fold that it never sees, or None if it is the one that is stored.
        rule: It has the advantages so far, and picks by them.
        theta: The model of the states' values.
        trace: The λ with which later errors count towards a decision.
        reweighs: Whether the column of propensities knows of something that their model lacks.
        followed: The rule that those values and advantages are of, or None for the logged policy.
    """

    left_out: Count | None
    rule: DecisionRule
    theta: PerFeature
    trace: float = 0.0
    reweighs: bool = False
    followed: DecisionRule | None = None


class Decisions:
    """The rows in which an action was chosen.

    Attributes:
        row: Each decision's row.
        situations: The distinct states of all rows.
        situation: Each decision's.
        taken: Its action.
        fold: Its fold.
        propensities: By situation and action, under the model with the site's own coefficients.
    """

    def __init__(self, rows: Rows) -> None:
        log = rows.log
        actions = rows.setup.agreed_actions
        basis = actions.basis
        assert basis is not None
        taken, decides = actions.decisions(log)
        self._rows = rows
        self.row = np.flatnonzero(decides)
        self.situations = basis.situations(
            rows.design, rows.cells.columns, log.elapsed, log.allowed
        )
        self.situation = self.situations.of_row[self.row]
        self.taken = taken[self.row]
        self.fold = rows.learning_folds[self.row]
        self.propensities = self.situations.propensities
        if actions.own_variances is not None:
            own = own_coefficients(log, rows.phi, actions)
            logits = actions.logits(self.situations.phi, basis.propensities, own)
            self.propensities = np.exp(log_shares(logits, self.situations.allowed, basis.binding))
        self._pair = self.situation * len(actions.names) + self.taken

    @classmethod
    def of(cls, rows: Rows) -> "Decisions":
        return rows.once_per_design((cls, rows.setup.agreed_actions.basis), lambda: cls(rows))

    @cached_property
    def chances(self) -> Floats:
        """μ of each decision: from the column if there is one, and else from the model."""
        given = self._rows.log.decisions.get(PROPENSITY)
        chances = given[self.row] if isinstance(given, np.ndarray) else self._modelled
        return np.asarray(np.maximum(chances, SMALLEST_PROPENSITY))

    @cached_property
    def to_model(self) -> Floats:
        """With these weights, actions are spread as in the model, whatever else drove them."""
        return np.maximum(self._modelled, SMALLEST_PROPENSITY) / self.chances

    @property
    def _modelled(self) -> Floats:
        return self.of_taken(self.propensities)

    def weights(self, draft: Draft) -> Floats:
        """Return what each decision counts for in the draft's regression."""
        is_seen = self.seen_by(draft)
        return is_seen * self.to_model if draft.reweighs else is_seen.astype(float)

    def seen_by(self, draft: Draft) -> Bools:
        return seen_folds(draft.left_out)[self.fold]

    def of_taken(self, table: Floats) -> Floats:
        """Return each decision's entry in a table of situations by actions."""
        return table.take(self._pair)

    def by_situation(self, values: Floats | Bools) -> Floats:
        return np.bincount(self.situation, values, len(self.situations)).astype(float)

    def by_pair(self, values: Floats | Bools) -> Floats:
        """Add up the decisions' values by situation and action."""
        shape = self.propensities.shape
        return np.bincount(self._pair, values, math.prod(shape)).astype(float).reshape(shape)

    def along_contrasts(self, values: Floats) -> Floats:
        """Return Σ x·value by feature and action, where x = φ(y − p) and y flags the taken one."""
        sums = self.by_pair(values)
        sums -= self.propensities * sums.sum(axis=1, keepdims=True)
        return np.asarray(self.situations.phi.T @ sums)

    def along_squares(self, values: Floats) -> Floats:
        """Return Σ x²·value likewise."""
        sums = self.by_pair(values)
        shares = self.propensities
        sums = sums * (1 - 2 * shares) + shares**2 * sums.sum(axis=1, keepdims=True)
        return np.asarray(np.maximum(0.0, self._squared_phi.T @ sums))

    @cached_property
    def _squared_phi(self) -> Any:
        return self.situations.phi * self.situations.phi

    def advantages(self, rule: DecisionRule) -> Floats:
        """Return them by situation and action, against the practice of this site."""
        return rule.advantages(self.situations, self.propensities)

    def chosen(self, rule: DecisionRule | None) -> Ints:
        """Return each situation's action or `KEEP`. The logged policy has no rule."""
        if rule is None:
            return np.full(len(self.situations), KEEP)
        return rule.choices(self.situations).actions

    @staticmethod
    def gains(chosen: Ints, advantages: Floats) -> Floats:
        """Return what those choices gain in each situation, given these advantages."""
        return np.where(chosen == KEEP, 0.0, advantages[np.arange(len(chosen)), chosen])

    def errors(self, draft: Draft) -> Floats:
        """Return what the draft leaves unexplained of each decision's outcome."""
        return self._traced(self._errors_by_row(draft), draft.trace)

    def later_errors(self, draft: Draft) -> Floats:
        """Return the part of those that its trace adds."""
        errors = self._errors_by_row(draft)
        return self._traced(errors, draft.trace) - self._traced(errors, 0.0)

    def _errors_by_row(self, draft: Draft) -> Floats:
        """Its values hold the gain of the rule that it follows, and the logs the taken action's."""
        rows = self._rows
        values = (self.situations.phi @ draft.theta)[self.situations.of_row]
        errors = rows.by_row(rows.transitions.td_errors(values))
        advantages = self.advantages(draft.rule)
        errors[self.row] += self.gains(self.chosen(draft.followed), advantages)[self.situation]
        errors[self.row] -= self.of_taken(advantages)
        return errors

    def _traced(self, errors: Floats, trace: float) -> Floats:
        """Return each decision's error with the later ones, given those of all rows."""
        rows = self._rows
        transitions = rows.transitions
        traces: Floats | float = trace
        if rows.log.continues is not None:
            # The later pieces of a period belong to its decision.
            traces = np.where(rows.log.continues[transitions.next_state], 1.0, trace)
        if np.any(traces):
            carried = carried_shares(transitions, traces)
            errors = rows.by_row(discounted_sums(errors[transitions.state], carried))
        return errors[self.row]

    def blur(self, purpose: str, draft: Draft, values: Floats, shape: tuple[int, ...]) -> Floats:
        """Return the noise that a study adds to sums of such values.

        Each fold has its draws for good, so that neither repeats nor differences get rid of them.
        """
        if not (size := self._blur_size(values)):
            return np.zeros(shape)
        draws = self._rows.secret_draws(purpose).standard_normal((LEARNING_FOLDS, *shape))
        return np.asarray(size * draws[seen_folds(draft.left_out)].sum(axis=0))

    def blur_variance(self, draft: Draft, values: Floats) -> float:
        return self._blur_size(values) ** 2 * int(seen_folds(draft.left_out).sum())

    def _blur_size(self, values: Floats) -> float:
        rule = self._rows.rule
        if rule.min_cell == 1 or not values.any():
            return 0.0
        sites = self._rows.setup.agreed_coarsening.sites if rule.masked else 1
        # In powers of two, it stays the same from one sweep to the next.
        typical = 2.0 ** round(math.log2(np.mean(values**2)) / 2)
        return BLUR * typical / math.sqrt(sites)
