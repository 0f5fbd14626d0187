"""Limits on size. They lie well above real use and turn a slip into a quick refusal."""

import os

from hftd.errors import InputError

AGENTS = 1_000_000
STATES = 5_000_000
FEATURES = 20_000_000
TRANSITIONS = 200_000_000
STORED_NUMBERS = 1_000_000_000
# They go into a result's JSON.
RECORDED_NUMBERS = 20_000_000
# A larger final state of servers or agents is left out of a result.
RETURNED_STATE = 1_000_000
# Of one array that a configuration holds itself.
CONFIGURED_NUMBERS = 50_000_000
# A live episode without a time limit of its own is cut off here.
EPISODE_STEPS = 10_000
# Each action is code of its own in a compiled step.
SIMULATED_ACTIONS = 100
# Of a graph of agents.
LINKS = 10_000_000
EXACT_FEATURES = 3_000
LOG_FEATURES = 1_000_000
CATEGORY_LEVELS = 1_000_000
# Of a fit's features, so many can be solved for at once.
SOLVED_FEATURES = 5_000
# Of a model in SQL.
EXPORTED_COEFFICIENTS = 100_000
# Each has a 64-bit code, whether it occurs or not.
POSSIBLE_COMBINATIONS = 10**18
GROUP_LEVELS = 200
CAUSES = 20
# A mean return under censoring takes no later steps.
STEPS_OF_A_RETURN = 10_000
CANDIDATES = 50
ACTIONS = 1_000
# Propensities are estimated for so many actions, and with so many features times actions.
ESTIMATED_ACTIONS = 100
PROPENSITY_COEFFICIENTS = 10_000_000
# Of a simple rule.
CONDITIONS = 20
# At one site, the distinct states times the actions for which a rule is learned.
WEIGHED_CHOICES = 100_000_000
TRACED_NUMBERS = 100_000_000
SITES = 10_000
# Of one file, and of one that is read whole.
FILE_ROWS = 2_000_000_000
ROWS_AT_ONCE = 200_000_000
# Of a cell that names a site, an episode or a level.
LABEL_CHARACTERS = 131_072
# A table of more cells than this must have a character for each so many of them.
SPARSE_CELLS = 20_000_000
CELLS_PER_CHARACTER = 20
# A packed file may unpack to so many bytes, or to so many times its size.
UNPACKED_BYTES = 200_000_000
PACKING_RATIO = 400
# Likewise for the memory that a sheet of a workbook takes, but the two add.
WORKBOOK_BYTES = 500_000_000
WORKBOOK_RATIO = 100
# Of JSON and TOML.
NESTING = 100
REHEARSED_SITES = 30
# In one reply of a secure study. Each takes 32 bytes.
MASKED_NUMBERS = 60_000_000
SWEEP_POINTS = 100_000
SIMULATION_GB = 6.0
MEMORY_VARIABLE = "HFTD_MEMORY_GB"
# The peak of a whole run, as measured on the built-in environments.
BYTES_PER_TRANSITION = 150


def check(what: str, count: float, limit: int, remedy: str) -> None:
    """Refuse `count` of `what` if that is above `limit`."""
    if count > limit:
        raise InputError(f"{count:,.0f} {what} are more than the limit of {limit:,}. {remedy}")


def check_transitions(count: int, remedy: str, numbers_each: int = 0) -> None:
    """Refuse a federation of `count` transitions, before it is made, if it is too large.

    `numbers_each` are those that a transition holds besides, such as its own features.
    """
    needed = count * (BYTES_PER_TRANSITION + 8 * numbers_each) / 1e9
    allowed = _allowed_gigabytes()
    need = f"They would take about {needed:,.1f} GB of memory"
    check("transitions", count, TRANSITIONS, f"{need}. {remedy}")
    if needed > allowed:
        raise InputError(
            f"The agents have {count:,} transitions. {need}, and {allowed:g} GB are allowed. "
            f"{remedy} If the machine has the memory, set {MEMORY_VARIABLE}={needed + 1:.0f}."
        )


def _allowed_gigabytes() -> float:
    text = os.environ.get(MEMORY_VARIABLE)
    try:
        return float(text) if text else SIMULATION_GB
    except ValueError:
        raise InputError(f"{MEMORY_VARIABLE} must be a number, such as 16, not '{text}'.") from None


def check_sites(count: int) -> None:
    check("sites", count, SITES, "Is --site the right column?")


def check_actions(column: str, actions: int) -> None:
    remedy = "An action is one of a few choices. Cut amounts into classes."
    check(f"actions in '{column}'", actions, ACTIONS, remedy)


def check_groups(column: str, levels: int) -> None:
    remedy = "--by takes a column with a few levels. Merge them, or cut a number into classes."
    check(f"levels of '{column}'", levels, GROUP_LEVELS, remedy)
