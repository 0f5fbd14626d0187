"""The sites' sums, pooled into equations whose solution is stable, with a solver for them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hftd import limits
from hftd.design.building import natural_order, reference_level
from hftd.design.coding import (
    stiffer_designs,
    with_near_repeats_apart,
    without_redundancy,
    without_redundant_numbers,
)
from hftd.design.design import Design
from hftd.errors import DivergenceError, InputError, listing
from hftd.inference.agreement import agree_on_design
from hftd.inference.ridge import choose_ridge
from hftd.inference.traces import trace_by_test, trace_by_validation
from hftd.options.fit import FitOptions
from hftd.protocol.sites import Regroup, Sites
from hftd.site.description import Description
from hftd.site.episode_sets import SetSums
from hftd.site.moments import Census, Moments, MomentSums, SiteCounts, Systems, TDSums
from hftd.site.problem import Subset, TDProblem
from hftd.site.setup import Setup
from hftd.site.vocabulary import SiteWriting
from hftd.solvers.choice import MOST_NARROW_FEATURES, choose_solver
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator, Solver
from hftd.storage.checkpoints import Checkpoint
from hftd.td.linear_system import NEARLY_ZERO

# The ridge that predicts best would shrink the very effects that a policy's gain rests on.
RIDGE_FOR_POLICIES = 1.0
# A ridge that is tuned for TD(0) may shrink away the very effects that it misses.
RIDGE_FOR_TRACES = 10.0
# Fewer cannot tell a model's misfit from its noise.
FEWEST_EPISODES_FOR_A_TRACE = 10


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
        warnings: About the dropped features.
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
    warnings: list[str]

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
    sites: Sites, options: FitOptions, checkpoint: Checkpoint, time_budget: float | None = None
) -> Pooled:
    """Agree on the design, add up the sites' sums, and choose the solver, ridge and trace."""
    agreement = agree_on_design(sites, options, with_checksum=checkpoint.path is not None)
    description = agreement.description
    design = agreement.setup.chosen_design
    kind_of_solver = choose_solver(options, design, has_time_budget=time_budget is not None)
    setup = replace(agreement.setup, block=kind_of_solver.block(design, agreement.counts))
    if options.stop:
        # Release 2 cut periods into other steps, so its checkpoints are of other equations.
        checkpoint = checkpoint.part("cells")

    problem = TDProblem(trace=options.first_trace)
    sums = _first_sums(sites, setup, problem, description)
    if apart := _with_near_repeats_apart(Equations(problem, sums.moments.td, setup)):
        setup = replace(setup, design=apart)
        sums = _first_sums(sites, setup, problem, description)
        checkpoint = checkpoint.part("apart")
    moments, census, _ = sums
    coordinator = Coordinator(sites, options, checkpoint, time_budget, description, moments, census)
    solver = kind_of_solver(coordinator)

    design, warnings = _without_redundancy(Equations(problem, moments.td, setup))
    setup = replace(setup, design=design)
    untraced = None
    if trace := _chosen_trace(solver, problem, setup, sums):
        # Only an evaluation goes back to the equations without a trace.
        untraced = _settled(solver, problem, moments, setup) if options.policies else None
        problem = replace(problem, trace=trace)
        moments = _with_sums_of(problem, moments, sites)
    equations = _settled(solver, problem, moments, setup)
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
        warnings=warnings,
    )


class _FirstSums(NamedTuple):
    """`to_compare` has those from which a trace is chosen, if one is."""

    moments: MomentSums
    census: dict[str, SiteCounts]
    to_compare: dict[str, TDSums]


def _first_sums(
    sites: Sites, setup: Setup, problem: TDProblem, description: Description
) -> _FirstSums:
    options = setup.options
    sites.announce(setup)
    query = Moments(
        problem=problem,
        with_holdout=options.holdout is not None,
        with_tuning=_tunes_ridge(setup),
        by_step=description.needs_sums_by_step,
    )
    problems = _problems_to_compare(setup, description)
    answers = sites.ask(query, Census(), *[Systems(problems)] * bool(problems))
    if answers.counted != sites.members:
        raise Regroup
    moments = answers.total(Moments)
    _check_groups(_groups(moments, options), options)
    if moments.training and not moments.training.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
    return _FirstSums(moments, answers.by_site(Census), answers.total(Systems) if problems else {})


def _problems_to_compare(setup: Setup, description: Description) -> dict[str, TDProblem]:
    options = setup.options
    has_later_steps = options.stop or description.transitions > description.episodes
    can_tell = description.episodes >= FEWEST_EPISODES_FOR_A_TRACE
    if not (options.chooses_trace and has_later_steps and options.gamma and can_tell):
        return {}
    is_narrow = setup.block is None and setup.chosen_design.size <= MOST_NARROW_FEATURES
    if not is_narrow:
        of_td = TDProblem(episodes="tuning")
        return {"td": of_td, "returns": replace(of_td, trace=1.0)}
    return {"returns": TDProblem(trace=1.0, episodes="training")}


def _chosen_trace(solver: Solver, problem: TDProblem, setup: Setup, sums: _FirstSums) -> float:
    """Return the trace to move on to. It never looks at the holdout."""
    if not (compared := sums.to_compare):
        return 0.0
    ridge = RIDGE_FOR_TRACES if setup.options.ridge == "auto" else setup.options.ridge
    first = _stable(Equations(replace(problem, ridge=ridge), sums.moments.td, setup))
    if "td" in compared:
        of_td = Equations(replace(first.problem, episodes="tuning"), compared["td"], first.setup)
    elif training := sums.moments.training:
        of_td = Equations(replace(first.problem, episodes="training"), training.td, first.setup)
    else:
        of_td = first
    of_returns = Equations(replace(of_td.problem, trace=1.0), compared["returns"], first.setup)
    choose = trace_by_validation if "td" in compared else trace_by_test
    return choose(solver, of_td, of_returns)


def _with_sums_of(problem: TDProblem, moments: MomentSums, sites: Sites) -> MomentSums:
    """Return the moments with this problem's sums in place of those of another trace."""
    needed: dict[Subset, object] = {
        "all": moments.td,
        "training": moments.training,
        "tuning": moments.tuning,
    }
    problems = {
        str(subset): replace(problem, episodes=subset) for subset in needed if needed[subset]
    }
    sums = sites.total(Systems(problems))
    training = moments.training and replace(moments.training, td=sums["training"])
    return replace(moments, td=sums["all"], training=training, tuning=sums.get("tuning"))


def _tunes_ridge(setup: Setup) -> bool:
    is_narrow_evaluation = setup.options.policies is not None and setup.block is None
    return setup.options.ridge == "auto" and not is_narrow_evaluation


def _settled(solver: Solver, problem: TDProblem, moments: MomentSums, setup: Setup) -> Equations:
    """Return the problem's equations with their ridge, and with a design that keeps TD stable."""
    ridge = setup.options.ridge
    if ridge == "auto" and moments.tuning is None:
        ridge = RIDGE_FOR_POLICIES
    elif ridge == "auto":
        assert moments.tuning is not None
        tuning = Equations(replace(problem, episodes="tuning"), moments.tuning, setup)
        ridge = choose_ridge(solver, tuning)
    return _stable(Equations(replace(problem, ridge=ridge), moments.td, setup))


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


def _stable(equations: Equations) -> Equations:
    """Drop powers of time, which can run wild for a rare level, until TD is stable."""
    setup = equations.setup
    options = setup.options
    design = equations.design
    for stiffer in stiffer_designs(design):
        candidate = replace(equations, setup=replace(setup, design=stiffer))
        system = candidate.system
        if system.slowest_rate >= NEARLY_ZERO:
            return candidate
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
