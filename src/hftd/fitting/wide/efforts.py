"""How hard each solve of a wide fit tries. A tolerance is on a gap that is seldom underrated."""

from hftd.fitting.options import FitOptions
from hftd.fitting.wide.workload import Workload
from hftd.td.wide_solver import Effort

DEFAULT_TOLERANCE = 1e-3
MODEL_WINDOW = 48
# The error of a variance, or of a squared error, is of second order in the solve's.
SETS_TOLERANCE = 0.15
REPLICATES_TOLERANCE = 0.4
COMPARISON_TOLERANCE = 0.02
MOST_SIDE_EXCHANGES = 100
SHORT_WINDOW = 4
LONG_WINDOW = 12


def for_model(options: FitOptions) -> Effort:
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    return Effort(tolerance, options.rounds, MODEL_WINDOW, local_steps=True)


def for_sets(workload: Workload) -> Effort:
    return _for_lanes(SETS_TOLERANCE, workload)


def for_replicates(workload: Workload) -> Effort:
    """Their own noise is larger than what this leaves."""
    return _for_lanes(REPLICATES_TOLERANCE, workload)


def for_comparison(workload: Workload) -> Effort:
    """For models that are only to be scored against each other."""
    return _for_lanes(COMPARISON_TOLERANCE, workload)


def _for_lanes(tolerance: float, workload: Workload) -> Effort:
    """Each lane's local steps cost as much as eight products, so they must be worth it."""
    window = LONG_WINDOW if workload.looks_far_ahead else SHORT_WINDOW
    return Effort(tolerance, MOST_SIDE_EXCHANGES, window, workload.looks_far_ahead)
