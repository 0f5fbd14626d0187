"""The sites' sums, pooled into equations whose solution is stable, with a solver for them."""

from dataclasses import dataclass, replace

import numpy as np

from hftd import limits
from hftd.design.building import natural_order, reference_level
from hftd.design.coding import stiffer_designs, without_redundancy, without_redundant_numbers
from hftd.design.design import Design
from hftd.errors import DivergenceError, InputError, listing
from hftd.inference.agreement import agree_on_design
from hftd.inference.ridge import choose_ridge
from hftd.options.fit import FitOptions
from hftd.protocol.sites import Regroup, Sites
from hftd.site.description import Description
from hftd.site.episode_sets import SetSums
from hftd.site.moments import Census, Moments, MomentSums, SiteCounts
from hftd.site.problem import TDProblem
from hftd.site.setup import Setup
from hftd.site.vocabulary import SiteWriting
from hftd.solvers.choice import choose_solver
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Coordinator, Solver
from hftd.storage.checkpoints import Checkpoint
from hftd.td.linear_system import NEARLY_ZERO


@dataclass(frozen=True)
class Pooled:
    """What the coordinator knows before it solves for a model.

    Attributes:
        setup: Its design has the redundant features marked as dropped.
        equations: Those of the logged policy, from all episodes and with the chosen ridge.
        census: The counts of each site that shares them. No model depends on them.
        writing: How each site writes its columns.
        warnings: About the dropped features.
    """

    sites: Sites
    solver: Solver
    setup: Setup
    equations: Equations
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
    def completes_returns(self) -> bool:
        return _completes_returns(self.options, self.description)

    @property
    def without_sites(self) -> "Pooled":
        """The same, as if no site had shown anything of its own."""
        return replace(self, census={}, writing={})


def pool(
    sites: Sites, options: FitOptions, checkpoint: Checkpoint, time_budget: float | None = None
) -> Pooled:
    """Agree on the design, choose the solver, add up the sites' sums, and choose the ridge."""
    agreement = agree_on_design(sites, options, with_checksum=checkpoint.path is not None)
    description = agreement.description
    design = agreement.setup.chosen_design
    kind_of_solver = choose_solver(options, design, has_time_budget=time_budget is not None)
    setup = replace(agreement.setup, block=kind_of_solver.block(design, agreement.counts))

    problem = TDProblem(trace=options.trace)
    moments, census = _moments(sites, setup, problem, description)
    coordinator = Coordinator(sites, options, checkpoint, time_budget, description, moments, census)
    solver = kind_of_solver(coordinator)

    design, warnings = _without_redundancy(Equations(problem, moments.td, setup))
    setup = replace(setup, design=design)
    if options.ridge == "auto":
        assert moments.tuning is not None
        tuning = Equations(replace(problem, episodes="tuning"), moments.tuning, setup)
        ridge = choose_ridge(solver, tuning, _completes_returns(options, description))
    else:
        ridge = options.ridge
    equations = _stable(Equations(replace(problem, ridge=ridge), moments.td, setup))
    return Pooled(
        sites=sites,
        solver=solver,
        setup=equations.setup,
        equations=equations,
        description=description,
        moments=moments,
        census=census,
        writing=agreement.writing,
        warnings=warnings,
    )


def _moments(
    sites: Sites, setup: Setup, problem: TDProblem, description: Description
) -> tuple[MomentSums, dict[str, SiteCounts]]:
    options = setup.options
    sites.announce(setup)
    query = Moments(
        problem=problem,
        with_holdout=options.holdout is not None,
        with_tuning=options.ridge == "auto",
        by_step=description.needs_sums_by_step,
    )
    answers = sites.ask(query, Census())
    if answers.counted != sites.members:
        raise Regroup
    moments = answers.total(Moments)
    _check_groups(_groups(moments, options), options)
    if moments.training and not moments.training.td.weight:
        raise InputError(f"--holdout {options.holdout} leaves no transitions to train on.")
    return moments, answers.by_site(Census)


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


def _completes_returns(options: FitOptions, description: Description) -> bool:
    """Tell whether to score censored episodes too, since the others would be too few or short."""
    censored = description.censored_episodes
    timed = bool(options.horizon or options.stop)
    return censored > (0 if timed else description.episodes / 2)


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
