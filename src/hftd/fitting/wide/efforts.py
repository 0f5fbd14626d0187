"""How hard each solve of a wide fit tries. A tolerance is on a gap that is seldom underrated."""

from dataclasses import replace

from hftd.fitting.options import FitOptions
from hftd.fitting.wide.workload import Workload
from hftd.td.wide_solver import Effort

DEFAULT_TOLERANCE = 1e-3
# A variance or a squared error changes far less than the solution behind it.
SETS_TOLERANCE = 0.025
SETS_FALL = 1.5
COMPARISON_TOLERANCE = 0.02
# The replicates' own noise is larger than what this leaves.
REPLICATES_TOLERANCE = 0.4
# A tolerance below the default tightens those of the intervals too, by up to this factor.
LARGEST_TIGHTENING = 30

MOST_INTERVAL_EXCHANGES = 300
MOST_COMPARISON_EXCHANGES = 100
MODEL_WINDOW = 48
SHORT_WINDOW = 4
LONG_WINDOW = 12


def for_model(options: FitOptions) -> Effort:
    tolerance = DEFAULT_TOLERANCE if options.tolerance is None else options.tolerance
    return Effort(tolerance, options.rounds, MODEL_WINDOW, local_steps=True, confirms=True)


def for_sets(options: FitOptions, workload: Workload) -> Effort:
    """A mean over episodes hardly feels the slow details, which keep the residual up."""
    return replace(_for_intervals(options, workload, SETS_TOLERANCE), fall=SETS_FALL)


def for_replicates(options: FitOptions, workload: Workload) -> Effort:
    return _for_intervals(options, workload, REPLICATES_TOLERANCE)


def _for_intervals(options: FitOptions, workload: Workload, usual_tolerance: float) -> Effort:
    factor = min(1.0, max(for_model(options).tolerance / DEFAULT_TOLERANCE, 1 / LARGEST_TIGHTENING))
    return _for_lanes(factor * usual_tolerance, MOST_INTERVAL_EXCHANGES, workload)


def for_comparison(workload: Workload) -> Effort:
    """For models that are only to be scored against each other."""
    return _for_lanes(COMPARISON_TOLERANCE, MOST_COMPARISON_EXCHANGES, workload)


def _for_lanes(tolerance: float, most_exchanges: int, workload: Workload) -> Effort:
    """Many lanes make local steps and a long window costly, and short episodes need neither."""
    window = LONG_WINDOW if workload.looks_far_ahead else SHORT_WINDOW
    return Effort(tolerance, most_exchanges, window, local_steps=workload.looks_far_ahead)
