"""The sites' sums, pooled into equations whose solution is stable, with a solver for them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from hftd import limits
from hftd.design.building import natural_order, reference_level
from hftd.design.coding import (
    with_near_repeats_apart,
    without_redundancy,
    without_redundant_numbers,
)
from hftd.design.design import Design
from hftd.errors import InputError
from hftd.inference import site_spellings
from hftd.inference.agreement import Agreement, agree_on_design
from hftd.inference.ridge import choose_ridge, ridge_for_found_terms
from hftd.inference.search.search import with_found_terms
from hftd.inference.small_cells.negotiation import Negotiation
from hftd.inference.spread import spread_from_matrices
from hftd.inference.stability import stable
from hftd.inference.traces import choose_trace, problems_to_compare
from hftd.inference.withheld import Withheld
from hftd.logs import spellings
from hftd.options.fit import FitOptions
from hftd.protocol.query import Objection, Query
from hftd.protocol.sites import Answers, Sites
from hftd.site.calibration import Bins, CountBins
from hftd.site.description import Description
from hftd.site.episode_sets import SetSums
from hftd.site.moments import Census, Moments, MomentSums, SiteCounts, Systems, TDSums
from hftd.site.problem import Subset, TDProblem
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import CellCounts
from hftd.site.vocabulary import SiteWriting
from hftd.solvers.choice import choose_solver
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator, Solver
from hftd.storage.checkpoints import Checkpoint
from hftd.storage.files import digest
from hftd.types import Floats, Progress

# The ridge that predicts best would shrink the very effects that a policy's gain rests on.
RIDGE_FOR_POLICIES = 1.0
# A ridge that is tuned for TD(0) may shrink away the very effects that it misses.
RIDGE_FOR_TRACES = 10.0
NEARER_THE_RETURNS = 0.5
DIGITS_OF_A_DESIGN = 12


class CountedBins(NamedTuple):
    bins: Bins
    counts: CellCounts


@dataclass(frozen=True)
class Pooled:
    """What the coordinator knows before it solves for a model.

    Attributes:
        setup: Its design has the redundant features marked as dropped.
        equations: Those of the logged policy, from all episodes and with the chosen ridge
            and trace.
        untraced: In an evaluation that has chosen a trace, those without it.
        census: The counts of each site that shares them. No model depends on them.
        writing: How each site writes its columns.
        grids: With `--auto`, the quantiles of each number that may have a curve.
        currencies: By column, the currency that its amounts name.
        warnings: About the dropped features.
        withheld: What a study's small cells have changed.
        counted_bins: For a calibration, if a secure study has counted some already.
    """

    sites: Sites
    solver: Solver
    setup: Setup
    equations: Equations
    untraced: Equations | None
    description: Description
    moments: MomentSums
    census: dict[str, SiteCounts]
    writing: dict[str, SiteWriting]
    grids: dict[str, Floats]
    currencies: dict[str, str]
    warnings: list[str]
    withheld: Withheld
    counted_bins: CountedBins | None

    @property
    def options(self) -> FitOptions:
        return self.setup.options

    @property
    def design(self) -> Design:
        return self.setup.chosen_design

    @property
    def problem(self) -> TDProblem:
        return self.equations.problem

    @property
    def groups(self) -> dict[str, dict[str, SetSums]]:
        """The sums of each group, by column and level."""
        return _groups(self.moments, self.options)

    @property
    def without_sites(self) -> "Pooled":
        """The same, as if no site had shown anything of its own."""
        return replace(self, census={}, writing={})


def pool(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    time_budget: float | None = None,
    progress: Progress = lambda done, total: None,
) -> Pooled:
    """Agree on the design, add up the sites' sums, and choose the solver, ridge and trace.

    The `progress` is that of the search for terms.
    """
    sites.gather()
    problem = TDProblem(trace=options.first_trace)
    agreement, kind_of_solver, sums = _first_of_agreements(
        sites, options, checkpoint, time_budget, progress
    )
    setup = agreement.setup
    description = agreement.description
    currencies = site_spellings.currencies(agreement.writing)
    if options.has_periods:
        # Release 2 cut periods into other steps, so its checkpoints are of other equations.
        checkpoint = checkpoint.part("cells")
    if options.auto:
        # The search is done again, and a checkpoint serves only if it finds the same.
        checkpoint = checkpoint.part(digest(setup.chosen_design.to_dict())[:DIGITS_OF_A_DESIGN])
    if apart := _with_near_repeats_apart(Equations(problem, sums.moments.td, setup)):
        setup = replace(setup, design=apart)
        sums = _first_sums(sites, setup, description, kind_of_solver)
        checkpoint = checkpoint.part("apart")
    moments, census, _ = sums
    for levels in site_spellings.vocabularies(setup, description, agreement.writing, census):
        levels.require_alike()
    coordinator = Coordinator(sites, options, checkpoint, time_budget, description, moments, census)
    solver = kind_of_solver(coordinator)

    design, warnings = _without_redundancy(Equations(problem, moments.td, setup))
    if options.auto and options.policies:
        design = _with_mild_ridges(design)
    setup = replace(setup, design=design)
    first = _first_equations(problem, moments.td, setup)
    trace = choose_trace(solver, stable(first), sums.to_compare) if sums.to_compare else 0.0
    untraced = counted_bins = None
    if trace:
        # Only an evaluation goes back to the equations without a trace.
        untraced = _settled(solver, first, moments) if options.policies else None
        problem = replace(problem, trace=trace)
        bins = _early_bins(sites, stable(first), moments, sums.to_compare, trace)
        if trace == 1 and _has_compared_all(moments, sums.to_compare) and not bins:
            moments = replace(moments, td=sums.to_compare["returns"])
        else:
            counting = [CountBins(bins)] if bins else []
            moments, answers = _with_sums_of(problem, moments, sites, *counting)
            counted_bins = CountedBins(bins, answers.total(CountBins)) if bins else None
        first = _first_equations(problem, moments.td, setup)
    equations = _settled(solver, first, moments)
    return Pooled(
        sites=sites,
        solver=solver,
        setup=equations.setup,
        equations=equations,
        untraced=untraced,
        description=description,
        moments=moments,
        census=census,
        writing=agreement.writing,
        grids=agreement.grids,
        currencies=currencies,
        warnings=warnings,
        withheld=agreement.withheld,
        counted_bins=counted_bins,
    )


class _FirstSums(NamedTuple):
    """`to_compare` has those from which a trace is chosen, if one is."""

    moments: MomentSums
    census: dict[str, SiteCounts]
    to_compare: dict[str, TDSums]


def _first_of_agreements(
    sites: Sites,
    options: FitOptions,
    checkpoint: Checkpoint,
    time_budget: float | None,
    progress: Progress,
) -> tuple[Agreement, type[Solver], _FirstSums]:
    """Return the first agreement to which no site objects, with its solver and its sums."""
    with_checksum = checkpoint.path is not None
    if sites.in_study:
        agreements = Negotiation(sites, options, with_checksum).agreements()
    else:
        agreements = iter([agree_on_design(sites, options, with_checksum)])
    while True:
        agreement = next(agreements)
        if options.auto:
            try:
                agreement = with_found_terms(sites, agreement, progress)
            except Objection:
                continue
        description = agreement.description
        design = agreement.setup.chosen_design
        solver = choose_solver(options, design, has_time_budget=time_budget is not None)
        setup = replace(agreement.setup, block=solver.block(design, agreement.counts))
        if with_checksum and any(map(_joins_levels, setup.level_names.values())):
            # A checkpoint from before such levels were joined may be one of another model.
            description = replace(description, checksum=description.checksum + 1)
        with suppress(Objection):
            sums = _first_sums(sites, setup, description, solver)
            return replace(agreement, setup=setup, description=description), solver, sums


def _joins_levels(names: Mapping[str, str]) -> bool:
    """Tell whether a column's agreed names do more than drop the `.0` of a float."""
    return any(name != spellings.plain(level) for level, name in names.items())


def _first_sums(
    sites: Sites, setup: Setup, description: Description, solver: type[Solver]
) -> _FirstSums:
    options = setup.options
    sites.announce(setup)
    query = Moments(
        problem=TDProblem(trace=options.first_trace),
        with_holdout=options.holdout is not None,
        with_tuning=_tunes_ridge(setup),
        by_step=description.needs_sums_by_step(options),
        with_sizes=options.weights == "sites" or (solver.steps_by_size and not options.local_steps),
    )
    problems = problems_to_compare(setup, description)
    answers = sites.ask(query, Census(), *[Systems(problems)] * bool(problems))
    moments = answers.total(Moments)
    _check_groups(_groups(moments, options), options)
    if moments.training and not moments.training.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
    return _FirstSums(moments, answers.by_site(Census), answers.total(Systems) if problems else {})


def _early_bins(
    sites: Sites, of_td: Equations, moments: MomentSums, sums: Mapping[str, TDSums], trace: float
) -> Bins | None:
    """Return bins that a secure study can count with the trace's sums, which spares an exchange.

    They are by the nearer of the two models that the trace was chosen between.
    """
    options = of_td.setup.options
    is_settled = options.holdout is None and not options.tunes_ridge and "td" not in sums
    if not (sites.secure and is_settled) or options.policies:
        return None
    nearer = replace(of_td, sums=sums["returns"]) if trace >= NEARER_THE_RETURNS else of_td
    theta = nearer.system.solution
    return spread_from_matrices(nearer, moments, theta).bins(theta)


def _has_compared_all(moments: MomentSums, compared: Mapping[str, TDSums]) -> bool:
    """Tell whether the trace was chosen from all episodes, and no part of them is needed."""
    return not (moments.training or moments.tuning or "td" in compared)


def _with_sums_of(
    problem: TDProblem, moments: MomentSums, sites: Sites, *other_queries: Query[Any]
) -> tuple[MomentSums, Answers]:
    """Return the moments with this problem's sums in place of those of another trace."""
    needed: dict[Subset, object] = {
        "all": moments.td,
        "training": moments.training,
        "tuning": moments.tuning,
    }
    problems = {
        str(subset): replace(problem, episodes=subset) for subset in needed if needed[subset]
    }
    answers = sites.ask(Systems(problems), *other_queries)
    sums = answers.total(Systems)
    training = moments.training and replace(moments.training, td=sums["training"])
    return replace(moments, td=sums["all"], training=training, tuning=sums.get("tuning")), answers


def _tunes_ridge(setup: Setup) -> bool:
    is_narrow_evaluation = setup.options.policies is not None and setup.block is None
    can_tune = setup.coarsening is None or setup.coarsening.tunes_ridge
    return setup.options.tunes_ridge and can_tune and not is_narrow_evaluation


def _with_mild_ridges(design: Design) -> Design:
    """The user's terms may matter to a candidate, though they do not to the logged policy."""
    assert design.section_ridges is not None
    mild = np.minimum(design.section_ridges, RIDGE_FOR_POLICIES)
    ridges = np.where(design.found_sections, design.section_ridges, mild)
    return design.model_copy(update={"section_ridges": ridges.tolist()})


def _first_equations(problem: TDProblem, sums: TDSums, setup: Setup) -> Equations:
    """Return them with the ridge that holds unless one is tuned."""
    options = setup.options
    ridge = RIDGE_FOR_TRACES if options.ridge == "auto" else options.ridge
    if options.auto:
        ridge = ridge_for_found_terms(sums, setup)
    return Equations(replace(problem, ridge=ridge), sums, setup)


def _settled(solver: Solver, first: Equations, moments: MomentSums) -> Equations:
    """Return the equations with their last ridge, and with a design that keeps TD stable."""
    if not first.setup.options.tunes_ridge:
        return stable(first)
    ridge = RIDGE_FOR_POLICIES
    if moments.tuning is not None:
        tuning = Equations(replace(first.problem, episodes="tuning"), moments.tuning, first.setup)
        ridge = choose_ridge(solver, tuning)
    return stable(replace(first, problem=replace(first.problem, ridge=ridge)))


def _with_near_repeats_apart(equations: Equations) -> Design | None:
    design = equations.design
    if not (design.has_intercept and equations.setup.options.standardize):
        return None
    block = np.arange(design.size)[equations.setup.in_block]
    return with_near_repeats_apart(design, block, equations.system)


def _groups(moments: MomentSums, options: FitOptions) -> dict[str, dict[str, SetSums]]:
    return {column: moments.groups.get(column, {}) for column in options.by}


def _without_redundancy(equations: Equations) -> tuple[Design, list[str]]:
    design = equations.design
    setup = equations.setup
    if not design.has_ridge:
        return without_redundancy(design, equations.system, setup.options.reference)
    block = np.arange(design.size)[setup.in_block]
    return without_redundant_numbers(design, equations.sums.mean_squares, block, equations.system)


def _check_groups(groups: dict[str, dict[str, SetSums]], options: FitOptions) -> None:
    """Refuse a slip in the groups before training, so that it costs no time."""
    for column, levels in groups.items():
        limits.check_groups(column, len(levels))
        if levels:
            reference_level(column, sorted(levels, key=natural_order), options.reference)
