"""The sites' sums, pooled into one linear system whose solution is stable."""

import math
from dataclasses import dataclass, replace

import numpy as np

from hftd import limits
from hftd.design.building import natural_order, reference_level
from hftd.design.coding import stiffer_designs, without_redundancy, without_redundant_numbers
from hftd.design.design import Design
from hftd.errors import DivergenceError, InputError, listing
from hftd.fitting.agreement import SiteWriting
from hftd.fitting.describe import Description, describe
from hftd.fitting.episode_sets import SetSums
from hftd.fitting.moments import Census, Moments, SiteCounts, TDSums, TrainingSums
from hftd.fitting.occurring import settled
from hftd.fitting.options import FitOptions
from hftd.fitting.ridge import chosen_ridge
from hftd.fitting.setup import Setup
from hftd.fitting.wide.exchanges import Exchanges
from hftd.protocol.sites import Regroup, Sites
from hftd.storage.checkpoints import Checkpoint
from hftd.td.features import to_array
from hftd.td.linear_system import NEARLY_ZERO, LinearSystem
from hftd.types import Floats


@dataclass(frozen=True)
class Pooled:
    """What the coordinator knows before training.

    Attributes:
        setup: Its design has the redundant features marked as dropped.
        method: The one that is named, or that `auto` stands for.
        ridge: Likewise.
        sums: Of all episodes.
        system: Of the features that are kept. In a wide fit, it is the block's alone.
        mean_transitions: A site's, under the sites' weights.
        start_products: In a narrow fit with a horizon, E φφᵀ of the first rows.
        groups: By column and level.
        censored_share: Of the episodes, each counted with its discount when it is censored.
        training: With a holdout, the sums of the other episodes.
        census: The own counts of each site that shares them. The model does not depend on them.
        writing: How each site writes its columns.
        withheld: By kind of small cell, at most so many episodes were changed.
        warnings: About the dropped features.
    """

    setup: Setup
    description: Description
    method: str
    ridge: float
    sums: TDSums
    system: LinearSystem
    mean_transitions: float
    start_products: Floats | None
    everyone: SetSums
    groups: dict[str, dict[str, SetSums]]
    censored_share: float
    proposed_bounds: frozenset[float]
    training: TrainingSums | None
    census: dict[str, SiteCounts]
    writing: dict[str, SiteWriting]
    withheld: dict[str, int]
    warnings: list[str]

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @property
    def without_sites(self) -> "Pooled":
        """As if no site had shown anything of its own."""
        return replace(self, census={}, writing={})

    @property
    def completes_returns(self) -> bool:
        return _completes_returns(self.options, self.description)

    @property
    def is_wide(self) -> bool:
        return self.setup.is_wide

    @property
    def weight(self) -> float:
        """Σ pᵢ, by which the sites' weights are divided."""
        return self.sums.weight

    @property
    def mean_row(self) -> Floats:
        """The mean features of the rows, under those weights."""
        return self.sums.row_features / self.weight

    @property
    def personalizes(self) -> bool:
        return self.training is not None or self.options.personalize

    def training_mean_return(self, training_model: Floats | None) -> float:
        """Of the training episodes, by their model if returns must be completed."""
        if self.training is None or training_model is None:
            return 0.0
        if self.completes_returns:
            return float(self.training.td.row_features @ training_model) / self.training.td.weight
        return self.training.returns / max(1, self.training.rows_with_returns)


def standard_deviation(mean: float, mean_square: float) -> float:
    return math.sqrt(max(0.0, mean_square - mean**2))


def pool(
    sites: Sites, options: FitOptions, checkpoint: Checkpoint, seconds: float | None
) -> tuple[Pooled, Exchanges]:
    """With the exchanges that a wide fit goes on with."""
    description, writing, setup = describe(
        sites, options, with_checksum=checkpoint.path is not None
    )
    setup, method = settled(sites, setup, timed=seconds is not None)
    sites.announce(setup)
    moments = Moments(
        with_holdout=options.holdout is not None,
        with_tuning=options.ridge == "auto",
        by_step=description.needs_sums_by_step,
    )
    total, census = sites.total_and_each(moments, Census())
    if total.counted != sites.members:
        raise Regroup
    sums = total.sum
    groups = {column: sums.groups.get(column, {}) for column in options.by}
    _check_groups(groups, options)
    if sums.training and not sums.training.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")

    design, warnings = _without_redundancy(setup, sums.td)
    setup = replace(setup, design=design)
    exchanges = Exchanges(sites, options, description, sums.td.transitions, checkpoint, seconds)
    if options.ridge == "auto":
        assert sums.tuning is not None
        completes = _completes_returns(options, description)
        ridge = chosen_ridge(exchanges, setup, sums.tuning, completes)
    else:
        ridge = options.ridge
    setup, system = _stable(setup, sums.td.system(setup, ridge))
    products = sums.start_products
    pooled = Pooled(
        setup=setup,
        description=description,
        method=method,
        ridge=ridge,
        sums=sums.td,
        system=system,
        mean_transitions=sums.weighted_transitions / sums.td.weight,
        start_products=None if products is None else to_array(products) / description.episodes,
        everyone=sums.everyone,
        groups=groups,
        censored_share=sums.censored_weight / description.episodes,
        proposed_bounds=sums.proposed_bounds,
        training=sums.training,
        census=census,
        writing=writing,
        withheld=sums.withheld,
        warnings=warnings,
    )
    return pooled, exchanges


def _without_redundancy(setup: Setup, sums: TDSums) -> tuple[Design, list[str]]:
    design = setup.chosen_design
    system = sums.system(setup)
    if not design.has_ridge:
        return without_redundancy(design, system, setup.options.reference)
    block = np.arange(design.size)[setup.in_block]
    return without_redundant_numbers(design, sums.mean_squares, block, system)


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


def _stable(setup: Setup, full: LinearSystem) -> tuple[Setup, LinearSystem]:
    """Powers of time can run wild for a rare level, and then give way."""
    options = setup.options
    design = setup.chosen_design
    for candidate in stiffer_designs(design):
        system = full.keeping(candidate.kept[setup.in_block])
        if system.slowest_rate >= NEARLY_ZERO:
            return replace(setup, design=candidate), system
    if system.slowest_rate < -NEARLY_ZERO:
        raise DivergenceError(
            "TD is unstable on these data: A has an eigenvalue with real part "
            f"{system.slowest_rate:.3g}, so no step size helps. Censored episodes end in states "
            "unlike those they came from. Use a smaller gamma, bounded features such as bins, or "
            "longer recordings."
        )
    never_ending = np.zeros(design.size, bool)
    never_ending[setup.in_block] = system.never_ending
    features = np.flatnonzero((never_ending & design.kept)[: design.static_size])
    remedy = "Use a smaller gamma or " + ("fewer features." if options.horizon else "a --horizon.")
    if len(features) and not never_ending[0]:
        names = listing(np.array(design.names())[features])
        remedy = f"None does with {names}. Merge such levels with others, or use a smaller gamma."
    raise DivergenceError(
        f"TD is unstable on these data: with gamma = {options.gamma:g}, some values are not "
        f"determined. Without discounting, episodes must terminate. {remedy}"
    )
