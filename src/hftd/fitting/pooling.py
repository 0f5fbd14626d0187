"""The second exchange: the sums A, b and C, pooled into one linear system."""

from dataclasses import dataclass

import numpy as np

from hftd.design.building import without_redundancy
from hftd.design.design import Design
from hftd.errors import DivergenceError, InputError
from hftd.fitting.describe import Description, describe
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import FeatureMatrix, PerFeature, Setup
from hftd.fitting.site import Site
from hftd.protocol.fields import Count
from hftd.protocol.parts import Part
from hftd.protocol.query import Query
from hftd.protocol.sites import Regroup, Sites
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.td.sums import td_sums
from hftd.td.transitions import Transitions
from hftd.types import Floats

NEARLY_ZERO = 1e-9


@dataclass(frozen=True)
class TDSums(Part):
    """Σ pᵢAᵢ, Σ pᵢbᵢ, Σ pᵢCᵢ and Σ pᵢ."""

    A: FeatureMatrix
    b: PerFeature
    C: FeatureMatrix
    weight: Count

    @classmethod
    def of(cls, site: Site, transitions: Transitions) -> "TDSums":
        A, b, C = td_sums(site.features, transitions)
        weight = site.options.site_weight(len(transitions))
        factor = weight / max(1, len(transitions))
        return cls(factor * A, factor * b, factor * C, weight)

    def system(self) -> LinearSystem:
        A = to_array(self.A) / self.weight
        C = to_array(self.C) / self.weight
        return LinearSystem(A, self.b / self.weight, C)


@dataclass(frozen=True)
class TrainingSums(Part):
    """Of the episodes that are not held out. Only rows of terminated episodes have returns."""

    td: TDSums
    returns: float
    rows_with_returns: Count


@dataclass(frozen=True)
class MomentSums(Part):
    """`start_features` is Σ φ over first rows, and `row_features` is Σ pᵢ E φ."""

    td: TDSums
    start_features: PerFeature
    row_features: PerFeature
    training: TrainingSums | None


@dataclass(frozen=True)
class Moments(Query[MomentSums]):
    with_holdout: bool

    def answer(self, site: Site) -> MomentSums:
        phi = site.features.matrix()
        visits = np.bincount(site.transitions.state, site.transitions.weight, site.log.rows)
        return MomentSums(
            td=TDSums.of(site, site.counted_transitions()),
            start_features=_start_features(site),
            row_features=site.weight * (phi.T @ visits),
            training=self._training_sums(site) if self.with_holdout else None,
        )

    def fault_in(self, part: MomentSums) -> str | None:
        return "it lacks the holdout's sums" if self.with_holdout and not part.training else None

    def _training_sums(self, site: Site) -> TrainingSums:
        rows = ~site.held_rows
        returns = site.returns[rows & ~np.isnan(site.returns)]
        td = TDSums.of(site, site.counted_transitions(rows))
        return TrainingSums(td, float(returns.sum()), len(returns))


@dataclass(frozen=True)
class SiteCounts:
    episodes: Count
    transitions: Count
    start_features: PerFeature


@dataclass(frozen=True)
class Census(Query[SiteCounts]):
    """For the table of sites. It is asked early, so that a site that drops out keeps its row."""

    def answer(self, site: Site) -> SiteCounts:
        return SiteCounts(site.log.episodes, len(site.transitions), _start_features(site))


def _start_features(site: Site) -> Floats:
    return np.asarray(site.features.matrix()[site.log.starts].sum(axis=0))


@dataclass(frozen=True)
class Holdout:
    """The system of the training episodes alone, and their mean return."""

    system: LinearSystem
    mean_return: float


@dataclass(frozen=True)
class Pooled:
    """What the coordinator knows after two exchanges.

    Attributes:
        design: With its redundant features marked as dropped.
        system: Of the features that are kept.
        mean_start: The mean features of the episodes' first rows.
        mean_row: The mean features of the rows, under the sites' weights.
        census: Each site's own counts. The model does not depend on them.
        warnings: About the dropped features.
    """

    options: FitOptions
    description: Description
    design: Design
    system: LinearSystem
    mean_start: Floats
    mean_row: Floats
    holdout: Holdout | None
    census: dict[str, SiteCounts]
    warnings: list[str]


def pool(sites: Sites, options: FitOptions, with_checksum: bool) -> Pooled:
    description, design = describe(sites, options, with_checksum)
    sites.announce(Setup(options, design))
    total, census = sites.total_and_each(Moments(options.holdout is not None), Census())
    if total.counted != sites.members:
        raise Regroup
    sums = total.sum
    system = sums.td.system()
    design, warnings = without_redundancy(design, system)
    system = system.keeping(design.kept)
    _require_stable(system, options.gamma)
    return Pooled(
        options=options,
        description=description,
        design=design,
        system=system,
        mean_start=sums.start_features / description.episodes,
        mean_row=sums.row_features / description.weight,
        holdout=_holdout(sums.training, design, options) if sums.training else None,
        census=census,
        warnings=warnings,
    )


def _holdout(sums: TrainingSums, design: Design, options: FitOptions) -> Holdout:
    if not sums.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
    mean_return = sums.returns / max(1, sums.rows_with_returns)
    return Holdout(sums.td.system().keeping(design.kept), mean_return)


def _require_stable(system: LinearSystem, gamma: float) -> None:
    if system.slowest_rate < -NEARLY_ZERO:
        raise DivergenceError(
            "TD is unstable on these data: A has an eigenvalue with real part "
            f"{system.slowest_rate:.3g}, so no step size helps. Censored episodes end in states "
            "unlike those they came from. Use a smaller gamma, bounded features such as bins, or "
            "longer recordings."
        )
    if system.slowest_rate < NEARLY_ZERO:
        raise DivergenceError(
            f"TD is unstable on these data: with gamma = {gamma:g}, some values are not "
            "determined. Without discounting, episodes must terminate. Use a smaller gamma."
        )
