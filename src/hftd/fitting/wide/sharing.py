"""A site's own and personalised models in a wide fit. It solves for them alone, among its features.

The personalised model is θ + (Aᵢ + ρ + κD̄)⁻¹(bᵢ − Aᵢθ). In place of κ transitions of the pooled
data, which no site has, it takes their diagonal D̄.
"""

import math
from dataclasses import dataclass

import numpy as np

from hftd.fitting.holdout import HeldOutErrors
from hftd.fitting.occurring import most_frequent
from hftd.fitting.personalization import SHRINKAGES, best_shrinkage, has_enough_episodes
from hftd.fitting.pooling import Pooled
from hftd.fitting.setup import PerFeature
from hftd.fitting.sharing import OwnResults
from hftd.fitting.site import Site
from hftd.fitting.subsets import Subset
from hftd.fitting.wide import efforts
from hftd.fitting.wide.workload import Workload
from hftd.protocol.parts import Scattered
from hftd.td.wide_solver import Effort, WideSolver
from hftd.td.wide_system import WideSystem
from hftd.types import Floats

TRIED_SHRINKAGES = SHRINKAGES[::2]


@dataclass(frozen=True)
class WideSharing:
    """What a site needs of the shared fit.

    Attributes:
        training: With a holdout, the model of the training episodes.
        mean_squares: D̄.
        constant: With a holdout, the training episodes' mean return.
        completes: Whether censored episodes are scored too, with a value for what is not seen.
    """

    theta: PerFeature
    training: PerFeature | None
    mean_squares: PerFeature
    ridge: float
    constant: float
    completes: bool

    @classmethod
    def of(cls, pooled: Pooled, theta: Floats, training: Floats | None) -> "WideSharing":
        constant = pooled.training_mean_return(training)
        mean_squares = pooled.sums.mean_squares
        return cls(theta, training, mean_squares, pooled.ridge, constant, pooled.completes_returns)

    def results_at(self, site: Site) -> OwnResults:
        shared = self.theta if self.training is None else self.training
        shrinkage = self._chosen_shrinkage(site, shared)
        held_out = None
        if self.training is not None:
            training = _OwnRows(site, "training", self)
            change = training.change(shared, shrinkage)
            own = training.change(np.zeros(len(shared)), shrinkage=0.0)
            models = (shared, own.to_array(), shared + change.to_array())
            has_own_model = training.system.transitions > 0
            held_out = HeldOutErrors.of(site, models, has_own_model, self.constant, self.completes)
        if shrinkage == math.inf:
            return OwnResults(held_out=held_out)
        change = _OwnRows(site, "all", self).change(self.theta, shrinkage)
        return OwnResults(change=change, shrinkage=shrinkage, held_out=held_out)

    def _chosen_shrinkage(self, site: Site, shared: Floats) -> float:
        if not has_enough_episodes(site, self.completes):
            return math.inf
        tuning = _OwnRows(site, "tuning", self)
        effort = efforts.for_comparison(tuning.workload)
        changes = tuning.changes(shared, TRIED_SHRINKAGES, effort)
        values = site.phi @ shared
        predicted = values[:, None] + site.phi @ tuning.in_design(changes.T).to_array()
        judging = site.rows_set_aside
        return best_shrinkage(site, judging, values, predicted, TRIED_SHRINKAGES, self.completes)


class _OwnRows:
    """Those of a subset of the site's episodes."""

    def __init__(self, site: Site, subset: Subset, sharing: WideSharing) -> None:
        self.site = site
        self.system = site.local_system(subset)
        self.features = self.system.rows.features
        self.workload = Workload.of(site.options, self.system.transitions, self.system.episodes)
        self.mean_squares = sharing.mean_squares[self.features]
        self.penalized = site.design.penalized[self.features]
        self.ridge = sharing.ridge * self.penalized
        self.block = most_frequent(self.system.squares, self.penalized)
        self.block_A, _ = self.system.block_sums(self.block)

    def change(self, theta: Floats, shrinkage: float) -> Scattered:
        """From this model to the one that these rows call for."""
        if shrinkage == math.inf:
            return self.in_design(np.zeros(len(self.features)))
        effort = efforts.for_model(self.site.options)
        return self.in_design(self.changes(theta, np.array([shrinkage]), effort)[0])

    def changes(self, theta: Floats, shrinkages: Floats, effort: Effort) -> Floats:
        """A row for each shrinkage. One that diverges leaves the model as it is."""
        site = self.site
        errors = site.transitions.td_errors(site.phi @ theta)
        residual = self.system.totals(site.by_row(errors)).b
        kept = site.design.kept[self.features]
        ridges = [self.ridge + shrinkage * self.mean_squares for shrinkage in shrinkages]
        systems = [
            WideSystem(self.system.squares, ridge, kept, self.block, self.block_A)
            for ridge in ridges
        ]
        solver = WideSolver(systems, [residual] * len(systems), effort)
        every_row = np.arange(self.system.size)
        while self.system.transitions and not solver.finished:
            solver.absorb(self.system.respond(solver.request(), self.workload, every_row))
        return np.zeros(solver.solutions.shape) if solver.diverged else solver.solutions

    def in_design(self, values: Floats) -> Scattered:
        return Scattered.at(self.site.design.size, self.features, values)
