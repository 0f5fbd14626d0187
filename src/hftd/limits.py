"""Limits on size. They lie well above real use and turn a slip into a quick refusal."""

from hftd.errors import InputError

AGENTS = 1_000_000
STATES = 5_000_000
FEATURES = 20_000_000
TRANSITIONS = 200_000_000
STORED_NUMBERS = 1_000_000_000
# They go into a result's JSON.
RECORDED_NUMBERS = 20_000_000
EXACT_FEATURES = 3_000
LOG_FEATURES = 1_000_000
CATEGORY_LEVELS = 1_000_000
# Of a fit's features, so many can be solved for at once.
SOLVED_FEATURES = 5_000
# Each has a 64-bit code, whether it occurs or not.
POSSIBLE_COMBINATIONS = 10**18
GROUP_LEVELS = 200
TRACED_NUMBERS = 100_000_000
SITES = 10_000
REHEARSED_SITES = 30
SWEEP_POINTS = 100_000


def check(what: str, count: float, limit: int, remedy: str) -> None:
    """Refuse `count` of `what` if that is above `limit`."""
    if count > limit:
        raise InputError(f"{count:,.0f} {what} are more than the limit of {limit:,}. {remedy}")


def check_groups(column: str, levels: int) -> None:
    remedy = "--by takes a column with a few levels. Merge them, or cut a number into classes."
    check(f"levels of '{column}'", levels, GROUP_LEVELS, remedy)
