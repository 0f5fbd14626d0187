"""Policy iteration for the rule and for those of all folds, which share their exchanges.

A sweep regresses the errors on the actions, and finds the values under the rule that a `Learner`
follows. Those are the logged policy's, with the rule's gain at each decision as a further reward.
So no ratio enters them, and A stays the same.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from hftd.errors import InputError
from hftd.inference.learning.learner import Learner
from hftd.inference.learning.mixing import Metric
from hftd.inference.learning.regression import Regression
from hftd.inference.learning.shrinkage import Shrinkage
from hftd.inference.learning.support import vetoes
from hftd.inference.pooling import Pooled
from hftd.inference.small_cells.rules_learned import withheld_contrasts
from hftd.protocol.parts import Scattered
from hftd.site.learning.advantages import Bonuses, Contrasts, Curvatures
from hftd.site.learning.counts import CountDecisions, DecisionCounts
from hftd.site.learning.decisions import Draft
from hftd.site.learning.rule import LEARNING_FOLDS, DecisionRule
from hftd.site.moments import Systems
from hftd.site.policies.choices import Choices
from hftd.site.problem import Accuracy, TDProblem
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solve
from hftd.types import Progress

# The name of the draft that sees every episode. The others are named by their folds.
EVERYTHING = "all"
LEFT_OUT = {EVERYTHING: None} | {str(fold): fold for fold in range(LEARNING_FOLDS)}
LEAST_SURPRISE = 1.0
MOST_SWEEPS = 40
# Most take about so many.
USUAL_SWEEPS = 6
MOST_STEPS_IN_A_SWEEP = 4
# A fold may lack a level. This counts in rows.
SMALLEST_RIDGE = 1.0
# Later errors are tested with this trace, and with the one that would then be used.
NEAR_TRACE = 0.7
# Episodes of more steps are followed about so far, and not to their end.
LONGEST_REACH = 25
# A needless trace costs much, so it takes this much more evidence than an effect does.
EVIDENCE_FOR_A_TRACE = 8.0


@dataclass(frozen=True)
class Learned:
    """The drafts by name, the counts behind their vetoes, and whether a study `withholds` sums."""

    drafts: dict[str, Draft]
    counts: DecisionCounts
    withholds: bool


class PolicyIteration:
    """The sites must have been told the model of the propensities, and the rules' basis."""

    def __init__(self, pooled: Pooled) -> None:
        self._pooled = pooled
        self._sites = pooled.sites
        basis = pooled.setup.agreed_actions.basis
        assert basis is not None
        self._basis = basis
        answers = self._sites.ask(Choices(basis.propensities), CountDecisions())
        self._choices = answers.total(Choices)
        self._counts = answers.total(CountDecisions)
        if np.count_nonzero(self._counts.taken.sum(axis=(1, 2))) < 2:
            raise InputError(
                "All decisions fall into one fold, so a rule could not be tried on any that it has "
                "not seen. Choose a --cluster with more clusters."
            )
        self._withheld = withheld_contrasts(self._sites, pooled.setup)
        description = pooled.description
        ending = description.episodes / description.transitions
        self._steps = 1 / (1 - pooled.options.gamma * (1 - min(1.0, ending)))
        self._shrinkage = Shrinkage.of(
            pooled.design, pooled.moments.td.mean_squares, self._choices.squares.to_array()
        )

    def run(self, progress: Progress) -> Learned:
        learners = self._first_learners()
        self._choose_traces(learners)
        for sweep in range(MOST_SWEEPS):
            self._regress(_unfinished(learners))
            self._evaluate(_unfinished(learners), sweep)
            progress(sweep + 1, sweep + 1 + USUAL_SWEEPS)
            if not _unfinished(learners):
                break
        withholds = self._withheld is not None and len(self._withheld) > 0
        return Learned(
            {name: each.best for name, each in learners.items()}, self._counts, withholds
        )

    def _first_learners(self) -> dict[str, Learner]:
        """Each begins with the logged policy."""
        pooled = self._pooled
        ridge = pooled.problem.ridge if pooled.design.has_ridge else SMALLEST_RIDGE
        equations = {}
        for name, left_out in LEFT_OUT.items():
            problem = TDProblem(ridge=ridge, left_out=left_out)
            # One at a time, since masked matrices are large.
            sums = self._sites.total(Systems({name: problem}))[name]
            equations[name] = Equations(problem, sums, pooled.setup)
        solves = {
            name: Solve.models([each], Accuracy.COMPARISON) for name, each in equations.items()
        }
        solutions = pooled.solver.solve("learning", solves)
        # Weights add noise, so they are used only where the model clearly misses something.
        reweighs = self._counts.surprise > LEAST_SURPRISE
        taken = self._counts.taken.sum(axis=(0, 1))
        metric = Metric(pooled.moments.td, pooled.setup, taken / taken.sum(), self._steps)
        learners = {}
        for name, left_out in LEFT_OUT.items():
            vetoed = vetoes(self._basis.cells, self._counts, left_out, pooled.setup)
            rule = DecisionRule(np.zeros_like(self._basis.propensities), vetoed)
            theta = solutions[name].theta
            draft = Draft(left_out, rule, theta, pooled.options.first_trace, reweighs)
            learners[name] = Learner(draft, equations[name], self._shrinkage, metric)
        return learners

    def _choose_traces(self, learners: Mapping[str, Learner]) -> None:
        """Follow a decision further if it shows in later errors, which the features then miss."""
        pooled = self._pooled
        if pooled.options.trace != "auto" or not pooled.description.has_several_rows:
            return
        far = 1.0 if self._steps <= LONGEST_REACH else 1 - 1 / LONGEST_REACH
        least = self._shrinkage.least_evidence + EVIDENCE_FOR_A_TRACE
        first = _drafts(learners)
        for trace in (NEAR_TRACE, far):
            drafts = {name: replace(draft, trace=trace) for name, draft in first.items()}
            found = self._sites.total(Contrasts(drafts, self._withheld, later=True))
            for name, sums in found.items():
                finding = self._shrinkage.finding(sums, first[name].rule.coefficients)
                if finding.evidence.max() > least:
                    learners[name].draft = replace(first[name], trace=far)

    def _regress(self, learners: Mapping[str, Learner]) -> None:
        self._sites.begin_round()
        found = self._sites.total(Contrasts(_drafts(learners), self._withheld))
        decisions = self._counts.taken.sum() / len(self._basis.cells.terms)
        regressions = {
            name: Regression(
                self._pooled.setup,
                self._choices,
                found[name].decisions / decisions,
                learner.ridges(found[name]),
                learner.draft.rule.coefficients,
                found[name].scores,
            )
            for name, learner in learners.items()
        }
        for _ in range(MOST_STEPS_IN_A_SWEEP):
            directions = {
                name: replace(draft, rule=replace(draft.rule, coefficients=each.direction))
                for name, draft in _drafts(learners).items()
                if not (each := regressions[name]).finished
            }
            if not directions:
                break
            for name, product in self._sites.total(Curvatures(directions, self._withheld)).items():
                regressions[name].absorb(product)
        for name, learner in learners.items():
            learner.take(regressions[name].coefficients)

    def _evaluate(self, learners: Mapping[str, Learner], sweep: int) -> None:
        if not learners:
            return
        bonuses = self._sites.total(Bonuses(_drafts(learners)))
        solves = {
            name: Solve.replicates(learner.equations, list(map(Scattered.whole, bonuses[name].b.T)))
            for name, learner in learners.items()
        }
        for name, solution in self._pooled.solver.solve(f"sweep-{sweep}", solves).items():
            learners[name].end_sweep(bonuses[name], solution.columns)


def _unfinished(learners: Mapping[str, Learner]) -> dict[str, Learner]:
    return {name: learner for name, learner in learners.items() if not learner.finished}


def _drafts(learners: Mapping[str, Learner]) -> dict[str, Draft]:
    return {name: learner.draft for name, learner in learners.items()}
