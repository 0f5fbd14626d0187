"""The first exchange for candidates: their weighted sums, and how well the logs cover them."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from hftd.protocol.fields import Count, NonNegative, Shape
from hftd.protocol.parts import Part, sum_of
from hftd.site.episode_sets import ALL_EPISODES, pooled_sets
from hftd.site.moments import TDSums
from hftd.site.policies.ratios import FOLDS, HIGHEST_LOGARITHM
from hftd.site.problem import TDProblem
from hftd.site.rows import Rows
from hftd.site.site import SumOverRows
from hftd.types import Floats

# The upper ends of the classes of propensity in which overlap is shown.
OVERLAP_EDGES = (0.001, 0.01, 0.03, 0.1, 0.3, 1.0)

ByPropensity = Annotated[Floats, Shape(len(OVERLAP_EDGES))]


@dataclass(frozen=True)
class Support(Part):
    """How well the logs cover a candidate. w is an episode's product of the clipped ρ.

    Attributes:
        decisions: Their number in each class of propensity.
        ratios: Σ ρ in each.
        deviations: Σ (ρ − 1)².
        weights: Σ ρ after clipping.
        weight_squares: Σ ρ² after clipping.
        departures: The decisions in which it does not simply act as was logged.
        clipped: The decisions whose ρ is above the clip.
        withheld: In a study, by set of episodes: the decisions that it would have made otherwise
            where small cells have it act as was logged, and all decisions.
        products: Σ w over the episodes.
        product_squares: Σ w².
        peak_squares: Σ of the square of each episode's largest product so far.
        expected_squares: What Σ w² would be on average, given how many decisions each episode has.
    """

    decisions: ByPropensity
    ratios: ByPropensity
    deviations: NonNegative
    weights: NonNegative
    weight_squares: NonNegative
    departures: Count
    clipped: Count
    withheld: dict[str, Annotated[Floats, Shape(2)]]
    products: NonNegative
    product_squares: NonNegative
    peak_squares: NonNegative
    expected_squares: NonNegative

    @classmethod
    def of(cls, rows: Rows, candidate: int) -> "Support":
        decides = rows.ratios.decides
        ratios = rows.ratios.unclipped[candidate][decides]
        weights = np.minimum(ratios, rows.ratios.clip)
        classes = np.searchsorted(OVERLAP_EDGES[:-1], rows.ratios.propensities[decides])
        so_far = rows.ratios.products(candidate, rows.log)
        products = so_far[rows.log.lasts]
        peaks = np.maximum.reduceat(so_far, rows.log.starts)
        growth = math.log(max(1.0, float(weights @ weights) / max(1, len(weights))))
        lengths = np.add.reduceat(decides.astype(float), rows.log.starts)
        return cls(
            decisions=np.bincount(classes, minlength=len(OVERLAP_EDGES)).astype(float),
            ratios=np.bincount(classes, ratios, len(OVERLAP_EDGES)).astype(float),
            deviations=float(np.square(ratios - 1).sum()),
            weights=float(weights.sum()),
            weight_squares=float(weights @ weights),
            departures=int((ratios != 1).sum()),
            clipped=int((ratios > rows.ratios.clip).sum()),
            withheld=_withheld(rows, candidate) if rows.rules else {},
            products=float(products.sum()),
            product_squares=float(products @ products),
            peak_squares=float(peaks @ peaks),
            expected_squares=float(np.exp(np.minimum(growth * lengths, HIGHEST_LOGARITHM)).sum()),
        )

    @property
    def count(self) -> float:
        return float(self.decisions.sum())

    def withheld_share(self, label: str = ALL_EPISODES) -> float:
        withheld, decisions = self.withheld.get(label, np.zeros(2))
        return float(withheld / max(1, decisions))

    @property
    def unsupported_share(self) -> float:
        return 1 - float(self.ratios.sum()) / self.count

    @property
    def unsupported_share_se(self) -> float:
        """Its standard error. Each ρ has the mean 1 given the past, so they are uncorrelated."""
        variance = self.deviations / self.count - self.unsupported_share**2
        return math.sqrt(max(0.0, variance) / self.count)

    @property
    def effective_decisions(self) -> float:
        return self.weights**2 / self.weight_squares if self.weight_squares else 0.0

    @property
    def effective_episodes(self) -> float:
        return self.products**2 / self.product_squares if self.product_squares else 0.0


def _withheld(rows: Rows, candidate: int) -> dict[str, Floats]:
    decides = rows.ratios.decides.astype(float)
    withheld = rows.ratios.withheld[candidate]
    by_row = [withheld * decides if len(withheld) else 0 * decides, decides]
    by_episode = np.add.reduceat(by_row, rows.log.starts, axis=1)
    return {
        label: by_episode[:, members].sum(axis=1) for label, members in pooled_sets(rows).items()
    }


@dataclass(frozen=True)
class WeightedSums(Part):
    """One candidate's sums. The sums of each fold are divided by the weight of all episodes.

    In a study the folds may lack some features, so the sums of `all_episodes` come with them.
    """

    folds: dict[str, TDSums]
    all_episodes: TDSums | None
    support: Support

    def of_fold(self, fold: int) -> TDSums:
        return self.folds[str(fold)]

    @property
    def whole(self) -> TDSums:
        if self.all_episodes:
            return self.all_episodes
        first = self.of_fold(0)
        total = sum_of(self.folds.values())
        return replace(total, weight=first.weight, transitions=first.transitions)


@dataclass(frozen=True)
class Weigh(SumOverRows[dict[str, WeightedSums]]):
    """Asks for the sums of each candidate's problem, by the candidate's name."""

    problems: dict[str, TDProblem]

    def part(self, rows: Rows) -> dict[str, WeightedSums]:
        return {name: _sums(rows, problem) for name, problem in self.problems.items()}

    def fault_in(self, part: dict[str, WeightedSums]) -> str | None:
        folds = set(map(str, range(FOLDS)))
        has_folds = all(sums.folds.keys() == folds for sums in part.values())
        is_complete = has_folds and part.keys() == self.problems.keys()
        return None if is_complete else "it lacks the sums of a candidate"


def _sums(rows: Rows, problem: TDProblem) -> WeightedSums:
    assert problem.policy is not None
    folds = {str(fold): TDSums.of(rows, replace(problem, fold=fold)) for fold in range(FOLDS)}
    support = Support.of(rows, problem.policy)
    if rows.rules is None:
        return WeightedSums(folds, None, support)
    # A fold's model needs no C, and a masked matrix is large.
    folds = {fold: replace(sums, C=None) for fold, sums in folds.items()}
    return WeightedSums(folds, TDSums.of(rows, problem), support)
