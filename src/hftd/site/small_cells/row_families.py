"""The cells that the shape of TD's sums adds: those of first, last and later rows.

A sum may seem to be over all rows of a level, and yet rest on the few episodes that end in it.
"""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hftd.design.clock import Clock
from hftd.design.design import Design
from hftd.design.terms import UNKNOWN
from hftd.logs.site_log import SiteLog
from hftd.site.setup import Setup
from hftd.site.small_cells.family import (
    CENSORED,
    EVERYONE,
    Families,
    Family,
    Role,
    linked,
    term_key,
)
from hftd.types import Bools, Floats, Ints

# Only a narrow model has its matrices sent, which show numbers by first and last row.
MOST_CELLS_WITH_MATRICES = 1_000
MOST_EQUATIONS_IN_TIME = 8


def families_of_numbers(families: Families, design: Design | None) -> dict[str, Family]:
    """The matrices have each number's sum over the episodes that start or end in a cell.

    Where a term has a number by level, they have its sum by each two cells too.
    """
    plain = {name: families[name] for name in linked(families) if not families[name].wholes}
    if sum(family.size for family in plain.values()) > MOST_CELLS_WITH_MATRICES:
        plain = {EVERYONE: families[EVERYONE]}
    found = {CENSORED: Family(1, _censored, Role.NUMBERS)}
    for name, family in plain.items():
        if family.role is Role.FEATURES:
            of_numbers = replace(family, role=Role.NUMBERS, within=name)
            found[f"open ends in {name}"] = replace(of_numbers, codes=partial(_open_ends, family))
            found[f"last in {name}"] = replace(of_numbers, codes=partial(_last, family))
            if design and design.clock:
                found |= _of_numbers_in_time(name, of_numbers, design.clock)
    by_level = {term_key(term) for term in (design.terms if design else []) if term.numbers}
    for one, other in itertools.permutations(plain.keys() - {EVERYONE}, 2):
        if one in by_level:
            size = plain[one].size * plain[other].size
            codes = partial(_in_both, plain[one], plain[other])
            found[f"{one} and {other}"] = Family(size, codes, Role.NUMBERS)
    return found


def _of_numbers_in_time(name: str, family: Family, clock: Clock) -> dict[str, Family]:
    """Under the powers of time, a cell has up to eight equations for those who leave it early."""
    found = {f"first in {name}": replace(family, codes=partial(_first, family))}
    if len(clock.knots) <= MOST_EQUATIONS_IN_TIME:
        by_time = Family(len(clock.knots), partial(_knot, clock.knots))
        size = family.size * by_time.size

        def by_end(ends: Callable[[Family, SiteLog], Ints]) -> Family:
            codes = partial(_in_both, replace(family, codes=partial(ends, family)), by_time)
            return Family(size, codes, Role.NUMBERS)

        return found | {
            f"last in {name} by time": by_end(_last),
            f"lost in {name} by time": by_end(_lost),
        }
    early = replace(family, codes=partial(_before, clock.knots[-1], family))
    return found | {
        f"later in {name}": replace(family, codes=partial(_later, family)),
        f"last in {name} early": replace(family, codes=partial(_last, early), equations=2),
        f"lost in {name} early": replace(family, codes=partial(_lost, early), equations=2),
    }


def families_of_powers(families: Families, setup: Setup) -> dict[str, Family]:
    """With a horizon, each cell's rewards are summed under each power of time too."""
    clock = setup.design.clock if setup.design else None
    if clock is None or not setup.agreed_coarsening.has_amounts:
        return {}
    return {
        f"{name} times power {power}": replace(
            family,
            role=Role.POWERS,
            values=partial(_power, clock.horizon, power, family),
            within=name,
            is_optional=False,
        )
        for name, family in families.items()
        if family.role is Role.FEATURES and name != EVERYONE
        for power in range(1, clock.degree + 1)
    }


def families_of_rewards(families: Families, setup: Setup) -> dict[str, Family]:
    """A cell's rewards may be those of its last rows alone. Powers of time omit its first rows.

    Its sums under two traces differ by the rows that more rows follow. A wide model has no way to
    cut the trace in those.
    """
    options = setup.options
    coarsening = setup.agreed_coarsening
    kinds: dict[str, tuple[Callable[[Family, SiteLog], Ints], Role]] = {}
    if coarsening.pays_at_end:
        kinds["paid"] = (partial(_paid, setup), Role.REWARDS)
    if coarsening.has_amounts and setup.design and setup.design.clock:
        kinds["paid later"] = (partial(_paid_later, setup), Role.REWARDS)
    has_two_traces = options.chooses_trace or options.auto
    if coarsening.has_amounts and has_two_traces and (setup.grid or not options.has_periods):
        if coarsening.may_be_wide:
            kinds["going on"] = (going_on, Role.REWARDS)
        else:
            kinds["traced"] = (going_on, Role.TRACES)
    return {
        f"{kind} in {name}": Family(
            family.size, partial(codes, family), role, within=None if name == EVERYONE else name
        )
        for kind, (codes, role) in kinds.items()
        for name, family in families.items()
        if family.role in (Role.FEATURES, Role.SETS)
    }


def exit_stretches(setup: Setup, knots: list[float], log: SiteLog) -> Ints:
    """Return the stretch between two knots in which each row's episode has its last row.

    An episode that enters late counts where it does so too, by its first row.
    """
    stretches = np.searchsorted(knots[1:-1], log.elapsed[log.lasts])
    codes = np.where(pays(log, setup), stretches, UNKNOWN)[log.episode]
    entries = log.starts[log.elapsed[log.starts] > 0]
    codes[entries] = np.searchsorted(knots[1:-1], log.elapsed[entries])
    return codes


def families_of_history(families: Families, setup: Setup) -> dict[str, Family]:
    """A history's numbers are summed by each two cells, and over the last states in each cell.

    Two windows' sums differ by the episodes that are observed for a time between their lengths.
    """
    if not (setup.design and setup.design.history):
        return {}
    windows = setup.design.windows
    plain = {name: family for name, family in families.items() if family.role is Role.FEATURES}

    def exits(counts_all: bool, log: SiteLog) -> Ints:
        ends = log.elapsed[log.lasts]
        lags = np.minimum(ends // windows.spacing, windows.count) if windows else 0
        return np.where(counts_all | ~log.complete, lags, UNKNOWN).astype(np.int64)[log.episode]

    pairs = {
        f"{one} and {other} in a history": (plain[one], plain[other])
        for one, other in itertools.combinations(sorted(plain.keys() - {EVERYONE}), 2)
    }
    for kind, counts_all in (("leaving", True), ("censored", False)):
        by_time = Family(windows.count + 1 if windows else 1, partial(exits, counts_all))
        pairs |= {f"{kind} in {name} by time": (each, by_time) for name, each in plain.items()}
    return {
        name: Family(one.size * other.size, partial(_in_both, one, other), Role.REWARDS)
        for name, (one, other) in pairs.items()
    }


def _censored(log: SiteLog) -> Ints:
    return np.where(log.complete[log.episode], UNKNOWN, 0)


def _first(family: Family, log: SiteLog) -> Ints:
    return np.where(log.step == 0, family.codes(log), UNKNOWN)


def _open_ends(family: Family, log: SiteLog) -> Ints:
    """A's columns add up along an episode to its first state, less its last if it is censored."""
    codes = _first(family, log)
    closing = log.lasts[~log.complete & (log.lasts > log.starts + 1)]
    codes[closing - 1] = family.codes(log)[closing]
    return codes


def _last(family: Family, log: SiteLog) -> Ints:
    terminates = np.bincount(log.lasts[log.complete], minlength=log.rows) > 0
    return np.where(terminates, family.codes(log), UNKNOWN)


def pays(log: SiteLog, setup: Setup) -> Bools:
    """Tell for each episode whether it may have rewards, as far as the coordinator can know."""
    if not setup.agreed_coarsening.pays_at_end:
        return np.ones(log.episodes, bool)
    # An episode that the horizon cuts counts as complete, but has not been paid.
    return log.complete & (log.reward[log.lasts] != 0 if setup.options.horizon else True)


def _paid(setup: Setup, family: Family, log: SiteLog) -> Ints:
    codes = _last(family, log) if setup.agreed_coarsening.pays_at_end else family.codes(log)
    return np.where(pays(log, setup)[log.episode], codes, UNKNOWN)


def _lost(family: Family, log: SiteLog) -> Ints:
    is_lost = np.bincount(log.lasts[~log.complete], minlength=log.rows) > 0
    # The last row of a censored episode is no transition, so the one before stands for it.
    return np.where(np.roll(is_lost, -1), family.codes(log), UNKNOWN)


def _later(family: Family, log: SiteLog) -> Ints:
    return np.where(log.step > 0, family.codes(log), UNKNOWN)


def _paid_later(setup: Setup, family: Family, log: SiteLog) -> Ints:
    return np.where(log.step > 0, _paid(setup, family, log), UNKNOWN)


def _before(time: float, family: Family, log: SiteLog) -> Ints:
    return np.where(log.elapsed < time, family.codes(log), UNKNOWN)


def _knot(knots: list[float], log: SiteLog) -> Ints:
    return np.searchsorted(knots[1:], log.elapsed, "right")


def _power(horizon: float, power: int, family: Family, log: SiteLog) -> Floats:
    return (log.elapsed / horizon) ** power * (family.values(log) if family.values else 1.0)


def going_on(family: Family, log: SiteLog) -> Ints:
    """Return the cell of each row that another transition follows."""
    last_transitions = log.lasts - ~log.complete
    goes_on = np.arange(log.rows) < last_transitions[log.episode]
    return np.where(goes_on, family.codes(log), UNKNOWN)


def _in_both(one: Family, other: Family, log: SiteLog) -> Ints:
    first = one.codes(log)
    second = other.codes(log)
    return np.where((first < 0) | (second < 0), UNKNOWN, first * other.size + second)
