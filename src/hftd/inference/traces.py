"""`--trace auto`: how far to move from TD(0)'s model toward the regression of the returns.

If the features hold the state, both estimate the same values, and TD(0) does so more precisely.
If they do not, only the returns are right. So the share of the way to go is the part of their
squared distance that is not noise: a Hausman test, used as James and Stein would.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from hftd.inference.small_samples import jackknifed
from hftd.site.calibration import Validate
from hftd.site.description import Description
from hftd.site.moments import TDSums
from hftd.site.problem import Accuracy, TDProblem
from hftd.site.scores import ValueModel
from hftd.site.setup import Setup
from hftd.site.traces import TRACES, TraceEvidence, TraceSums
from hftd.solvers.choice import MOST_NARROW_FEATURES
from hftd.solvers.equations import Equations
from hftd.solvers.solver import Solve, Solver
from hftd.td.linear_system import NEARLY_ZERO
from hftd.types import Floats

# Fewer cannot tell a model's misfit from its noise.
FEWEST_EPISODES = 10
# The noise counts so many times, or chance alone would often spoil TD(0)'s precision.
NOISE_FACTOR = 1.2
# In an evaluation a trace costs the candidates their predictions, so it takes clear evidence.
CLEAR_SHARE = 0.8
# Relative to the values' size, a smaller distance between two models is rounding.
ROUNDING = 1e-11


def problems_to_compare(setup: Setup, description: Description) -> dict[str, TDProblem]:
    """Return those whose sums the choice needs. There are none if there is nothing to choose."""
    options = setup.options
    has_later_steps = description.has_later_steps(options)
    can_tell = description.episodes >= FEWEST_EPISODES
    if not (options.chooses_trace and has_later_steps and options.gamma and can_tell):
        return {}
    if setup.block is None and setup.chosen_design.size <= MOST_NARROW_FEATURES:
        return {"returns": TDProblem(trace=1.0, episodes="training")}
    of_td = TDProblem(episodes="tuning")
    return {"td": of_td, "returns": replace(of_td, trace=1.0)}


def choose_trace(solver: Solver, untraced: Equations, sums: Mapping[str, TDSums]) -> float:
    """Return the trace, given the sums of `problems_to_compare`. It never sees the holdout."""
    problem = untraced.problem
    of_td = untraced
    if "td" in sums:
        of_td = replace(untraced, problem=replace(problem, episodes="tuning"), sums=sums["td"])
    elif training := solver.coordinator.moments.training:
        of_td = replace(untraced, problem=replace(problem, episodes="training"), sums=training.td)
    of_returns = replace(of_td, problem=replace(of_td.problem, trace=1.0), sums=sums["returns"])
    choose = _by_validation if "td" in sums else _by_test
    return choose(solver, of_td, of_returns)


def _by_test(solver: Solver, of_td: Equations, of_returns: Equations) -> float:
    """Return the trace for a model whose matrices are at hand."""
    systems = [of_td.system, of_returns.system]
    if min(system.least_rate for system in systems) < NEARLY_ZERO:
        return 0.0
    thetas = [system.solution for system in systems]
    distance = systems[0].value_norm(thetas[1] - thetas[0])
    if distance <= ROUNDING * systems[0].value_norm(thetas[0]):
        return 0.0
    # With this root, the length of a change of the model is the root mean square of its values.
    root = systems[0].value_root
    bases = [system.solve_transposed(root) / of_td.sums.weight for system in systems]
    models = [ValueModel(of_td.problem, thetas[0]), ValueModel(of_returns.problem, thetas[1])]
    sums = solver.coordinator.sites.total(TraceEvidence(models, bases))
    squared_distance = float(np.square((thetas[1] - thetas[0]) @ root).sum())
    return _nearest_trace(1 - NOISE_FACTOR * _noise(sums) / squared_distance, sums, of_td, thetas)


def _by_validation(solver: Solver, of_td: Equations, of_returns: Equations) -> float:
    """Return the trace for a wide model, from the errors on the episodes that are set aside."""
    if not of_td.sums.weight:
        return 0.0
    both = {"td": of_td, "returns": of_returns}
    solves = {name: Solve.models([each], Accuracy.COMPARISON) for name, each in both.items()}
    solutions = solver.solve("traces", solves)
    if not solutions["returns"].is_sound:
        return 0.0
    if not solutions["td"].is_sound:
        return 1.0
    thetas = [solutions[name].theta for name in both]
    models = [ValueModel(of_td.problem, thetas[0]), ValueModel(of_returns.problem, thetas[1])]
    blends = np.column_stack([thetas[0], (thetas[0] + thetas[1]) / 2, thetas[1]])
    sites = solver.coordinator.sites
    answers = sites.ask(Validate(blends), TraceEvidence(models, []))
    at_td, halfway, at_returns = answers.total(Validate).squares
    curvature = at_td - 2 * halfway + at_returns
    if curvature <= ROUNDING * at_td:
        return 0.0
    share = 0.5 + (at_td - at_returns) / curvature / 4
    return _nearest_trace(share, answers.total(TraceEvidence), of_td, thetas)


def _noise(sums: TraceSums) -> float:
    if sums.by_cluster is None:
        return sums.noise
    moves = sums.by_cluster.sums
    return float(np.square(jackknifed(moves, np.ones(len(moves)))).sum()) or np.inf


def _nearest_trace(share: float, sums: TraceSums, of_td: Equations, thetas: list[Floats]) -> float:
    """Return the trace whose model lies about this share of the way from one model to the other.

    On the line between them, a trace settles where its pull along that line is 0.
    """
    if share <= (CLEAR_SHARE if of_td.setup.options.policies else 0.0):
        return 0.0
    shrinking = of_td.ridges * (thetas[1] - thetas[0]) @ np.transpose(thetas)
    at_td, at_returns = (sums.pulls - shrinking).T
    with np.errstate(all="ignore"):
        shares = np.nan_to_num(at_td / (at_td - at_returns))
    shares[[0, -1]] = [0.0, 1.0]
    return TRACES[int(np.argmin(abs(shares - share)))]
