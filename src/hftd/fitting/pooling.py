"""The sites' sums, pooled into one linear system whose solution is stable."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd import limits
from hftd.design.building import natural_order, reference_level
from hftd.design.coding import stiffer_designs, without_redundancy
from hftd.design.design import Design
from hftd.errors import DivergenceError, InputError, listing
from hftd.fitting.describe import Description, describe
from hftd.fitting.episode_sets import SetSums
from hftd.fitting.moments import Census, Moments, SiteCounts, TrainingSums
from hftd.fitting.options import FitOptions
from hftd.fitting.setup import Setup
from hftd.protocol.sites import Regroup, Sites
from hftd.td.features import to_array
from hftd.td.linear_system import LinearSystem
from hftd.types import Floats

NEARLY_ZERO = 1e-9


@dataclass(frozen=True)
class Holdout:
    """The system of the training episodes alone, and their mean return."""

    system: LinearSystem
    mean_return: float


@dataclass(frozen=True)
class Pooled:
    """What the coordinator knows after two exchanges.

    Attributes:
        setup: Its design has the redundant features marked as dropped.
        system: Of the features that are kept.
        weight: Σ pᵢ, by which the sites' weights are divided.
        mean_transitions: A site's, under those weights.
        mean_row: The mean features of the rows, under those weights.
        start_products: With a horizon, E φφᵀ of the first rows.
        groups: By column and level.
        censored_share: Of the episodes, each counted with its discount when it is censored.
        census: Each site's own counts. The model does not depend on them.
        warnings: About the dropped features.
    """

    setup: Setup
    description: Description
    system: LinearSystem
    weight: float
    mean_transitions: float
    mean_row: Floats
    start_products: Floats | None
    everyone: SetSums
    groups: dict[str, dict[str, SetSums]]
    censored_share: float
    proposed_bounds: frozenset[float]
    holdout: Holdout | None
    census: dict[str, SiteCounts]
    warnings: list[str]

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @property
    def completes_returns(self) -> bool:
        return _completes_returns(self.options, self.description)

    def value_deviation(self, theta: Floats) -> float:
        """The standard deviation of a model's values."""
        mean = float(self.mean_row @ theta)
        return standard_deviation(mean, self.system.value_norm(theta) ** 2)


def standard_deviation(mean: float, mean_square: float) -> float:
    return math.sqrt(max(0.0, mean_square - mean**2))


def pool(sites: Sites, options: FitOptions, with_checksum: bool) -> Pooled:
    description, setup = describe(sites, options, with_checksum)
    sites.announce(setup)
    moments = Moments(options.holdout is not None, by_step=description.needs_sums_by_step)
    total, census = sites.total_and_each(moments, Census())
    if total.counted != sites.members:
        raise Regroup
    sums = total.sum
    groups = {column: sums.groups.get(column, {}) for column in options.by}
    _check_groups(groups, options)

    system = sums.td.system()
    design, warnings = without_redundancy(setup.chosen_design, system, options.reference)
    design, system = _stable(design, system, options)
    products = sums.start_products
    return Pooled(
        setup=replace(setup, design=design),
        description=description,
        system=system,
        weight=sums.td.weight,
        mean_transitions=sums.weighted_transitions / sums.td.weight,
        mean_row=sums.td.row_features / sums.td.weight,
        start_products=None if products is None else to_array(products) / description.episodes,
        everyone=sums.everyone,
        groups=groups,
        censored_share=sums.censored_weight / description.episodes,
        proposed_bounds=sums.proposed_bounds,
        holdout=_holdout(sums.training, design, options, description) if sums.training else None,
        census=census,
        warnings=warnings,
    )


def _check_groups(groups: dict[str, dict[str, SetSums]], options: FitOptions) -> None:
    """Before training, so that a slip costs no time."""
    for column, levels in groups.items():
        limits.check_groups(column, len(levels))
        if levels:
            reference_level(column, sorted(levels, key=natural_order), options.reference)


def _completes_returns(options: FitOptions, description: Description) -> bool:
    """Whether to score censored episodes too, since the others would be too few or too short."""
    censored = description.censored_episodes
    timed = bool(options.horizon or options.stop)
    return censored > (0 if timed else description.episodes / 2)


def _holdout(
    sums: TrainingSums, design: Design, options: FitOptions, description: Description
) -> Holdout:
    if not sums.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
    system = sums.td.system().keeping(design.kept)
    if _completes_returns(options, description):
        return Holdout(system, float(sums.td.row_features @ system.solution) / sums.td.weight)
    return Holdout(system, sums.returns / max(1, sums.rows_with_returns))


def _stable(design: Design, full: LinearSystem, options: FitOptions) -> tuple[Design, LinearSystem]:
    """Powers of time can run wild for a rare level, and then give way."""
    for candidate in stiffer_designs(design):
        system = full.keeping(candidate.kept)
        if system.slowest_rate >= NEARLY_ZERO:
            return candidate, system
    if system.slowest_rate < -NEARLY_ZERO:
        raise DivergenceError(
            "TD is unstable on these data: A has an eigenvalue with real part "
            f"{system.slowest_rate:.3g}, so no step size helps. Censored episodes end in states "
            "unlike those they came from. Use a smaller gamma, bounded features such as bins, or "
            "longer recordings."
        )
    never_ending = system.A.diagonal() <= NEARLY_ZERO * system.mean_squares
    features = np.flatnonzero((never_ending & design.kept)[: design.static_size])
    remedy = "Use a smaller gamma or " + ("fewer features." if options.horizon else "a --horizon.")
    if len(features) and not never_ending[0]:
        names = listing(np.array(design.names())[features])
        remedy = f"None does with {names}. Merge such levels with others, or use a smaller gamma."
    raise DivergenceError(
        f"TD is unstable on these data: with gamma = {options.gamma:g}, some values are not "
        f"determined. Without discounting, episodes must terminate. {remedy}"
    )
