"""The cells of a study, in families. No row is in two cells of one family."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial

import numpy as np

from hftd.design.clock import Clock
from hftd.design.design import Design
from hftd.design.terms import UNKNOWN, Group, Term
from hftd.logs.columns import RARE_LEVEL, Columns
from hftd.logs.site_log import SiteLog
from hftd.site.setup import Setup
from hftd.site.small_cells.coarsening import Cells, feature_key, group_key
from hftd.types import Bools, Floats, Ints

EVERYONE = "everyone"
EXITS = "exits"
CENSORED = "censored"
# The pairs of cells, and the cells, among which differences are looked for.
MOST_LINKED_PAIRS = 500_000
MOST_LINKED_CELLS = 3_000
# Only a narrow model has its matrices sent, which show numbers by first and last row.
MOST_CELLS_WITH_MATRICES = 1_000
MOST_EQUATIONS_IN_TIME = 8


class Role(Enum):
    """What is summed over a family's cells."""

    FEATURES = auto()  # Everything, in every part of the episodes.
    SETS = auto()  # Everything, but not by part.
    NUMBERS = auto()  # Numeric features alone.
    REWARDS = auto()  # Rewards alone.
    TRACES = auto()  # Later rewards, under a trace.
    POWERS = auto()  # Everything, weighted by a power of time. Its cells are another family's.
    TIMES = auto()  # Everything, as the difference between two times.


@dataclass(frozen=True)
class Family:
    """Some cells.

    Attributes:
        codes: Gives each row's cell, or `UNKNOWN` for none.
        wholes: For each family whose cells it divides, the cell there of each of its own.
        is_optional: Whether a model with a ridge can do without a cell's feature.
        values: Gives each row's weight in the sums, if that is not 1.
        equations: How many times `min_cell` episodes a cell needs, for the sums that it has.
        within: The family that has each cell's other rows too.
    """

    size: int
    codes: Callable[[SiteLog], Ints]
    role: Role = Role.FEATURES
    wholes: Sequence[Ints] = field(default_factory=tuple)
    is_optional: bool = False
    values: Callable[[SiteLog], Floats] | None = None
    equations: int = 1
    within: str | None = None


Families = Mapping[str, Family]


def families_of(setup: Setup) -> dict[str, Family]:
    """Return all that this setup has. Those of bins and the like come with its design."""
    coarsening = setup.agreed_coarsening
    families = {EVERYONE: Family(1, lambda log: np.zeros(log.rows, np.int64))}
    for column in setup.options.feature_columns:
        if (kept := coarsening.levels.get(feature_key(column))) is not None:
            levels = Group(column=column, levels=with_rare(kept))
            families[feature_key(column)] = Family(len(levels.levels), partial(_levels, levels))
    for column in setup.options.by:
        levels = Group(column=column, levels=with_rare(coarsening.levels[group_key(column)]))
        families[group_key(column)] = Family(
            len(levels.levels), partial(_groups, levels), Role.SETS
        )
    for column, values in coarsening.values.items():
        for value in values:
            families[value_key(column, value)] = Family(2, partial(_is_at, column, float(value)))
    if setup.design:
        families |= _of_design(setup.design)
        if setup.design.clock and (coarsening.has_amounts or coarsening.blankable):
            knots = setup.design.clock.knots
            families[EXITS] = Family(
                max(1, len(knots) - 1), partial(_exits, setup, knots), Role.TIMES
            )
    of_numbers = _of_numbers(families, setup.design) if coarsening.blankable else {}
    return families | of_numbers | _of_rewards(families, setup) | _of_powers(families, setup)


def linked(families: Families) -> list[str]:
    """Return the families among whose cells differences are looked for: all, if that can be."""
    roles = (Role.FEATURES, Role.SETS, Role.POWERS)
    names = [name for name, family in families.items() if family.role in roles]
    chosen = []
    cells = pairs = 0
    for name in sorted(
        names, key=lambda name: (families[name].role is Role.POWERS, families[name].size, name)
    ):
        pairs += cells * families[name].size
        cells += families[name].size
        if pairs <= MOST_LINKED_PAIRS and cells <= MOST_LINKED_CELLS:
            chosen.append(name)
    return chosen


def with_rare(kept: Sequence[str]) -> list[str]:
    """Return a column's cells: the levels that are kept, and last the one for all others."""
    return [*kept, RARE_LEVEL]


def value_key(column: str, value: str) -> str:
    return f"value {value} of {column}"


def term_key(term: Term) -> str:
    """Name the family of a term's levels, bins or combinations."""
    columns = [group.column for group in term.groups]
    if len(columns) > 1:
        return f"combinations of {columns}"
    return feature_key(columns[0]) if columns else EVERYONE


def features_in(cells: Cells, setup: Setup) -> Bools:
    """Tell for each feature, without the clock's, whether its cell is among these."""
    design = setup.chosen_design
    coarsening = setup.agreed_coarsening
    if len(cells.get(EVERYONE, ())):
        return np.ones(design.static_size, bool)
    flags = {
        column
        for column, values in coarsening.values.items()
        if any(len(cells.get(value_key(column, value), ())) for value in values)
    }
    is_in = np.zeros(design.static_size, bool)
    for (term, span), codes in zip(
        design.features_by_term(), design.codes_of_features(), strict=False
    ):
        own = np.arange(len(codes)) if len(term.groups) > 1 else codes
        if len(term.groups) == 1 and term.groups[0].edges is None:
            place = {
                name: at for at, name in enumerate(with_rare(coarsening.levels[term_key(term)]))
            }
            own = np.array([place[name] for name in term.groups[0].levels])[codes]
        is_in[span] = np.isin(own, cells.get(term_key(term), [])) | bool(flags & set(term.numbers))
    for name, span, _ in _tilings(design):
        is_in[span.start + cells.get(name, np.zeros(0, np.int64))] = True
    return is_in


def _of_design(design: Design) -> dict[str, Family]:
    families = {}
    for term, codes in zip(design.terms, design.codes_of_features(), strict=False):
        for group in term.groups:
            if group.edges is not None:
                of_bins = partial(_term_codes, design, Term(groups=[group]), None)
                families[feature_key(group.column)] = Family(len(group.levels), of_bins)
        if len(term.groups) > 1:
            wholes = np.unravel_index(codes, term.shape)
            of_term = partial(_term_codes, design, term, codes)
            families[term_key(term)] = Family(len(codes), of_term, wholes=wholes, is_optional=True)
    for name, span, of_tiling in _tilings(design):
        families[name] = Family(len(span), of_tiling, is_optional=True)
    return families


def _tilings(design: Design) -> Iterator[tuple[str, range, Callable[[SiteLog], Ints]]]:
    """Yield each tiling's name, its features, and what gives each row's among those."""

    def codes_of(code: int, tiling: int, known: Ints, log: SiteLog) -> Ints:
        return _among(design.tiles[code].active(design.numbers(log.columns))[:, tiling], known)

    sections = list(zip(design.sections(), design.codes_of_features(), strict=True))
    for code, (section, tiles) in enumerate(sections[len(design.terms) :]):
        tile_code = design.tiles[code]
        firsts = np.searchsorted(tiles, np.linspace(0, tile_code.size, tile_code.tilings + 1))
        for tiling, (first, end) in enumerate(itertools.pairwise(firsts.tolist())):
            of_tiling = partial(codes_of, code, tiling, tiles[first:end])
            yield f"tiling {tiling} of code {code}", section.features[first:end], of_tiling


def _of_numbers(families: Families, design: Design | None) -> dict[str, Family]:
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


def _of_powers(families: Families, setup: Setup) -> dict[str, Family]:
    """With a horizon, each cell's rewards are summed under each power of time too."""
    clock = setup.design.clock if setup.design else None
    if clock is None or not setup.agreed_coarsening.has_amounts:
        return {}
    return {
        f"{name} times power {power}": replace(
            family,
            role=Role.POWERS,
            values=partial(_power, clock.horizon, power),
            within=name,
            is_optional=False,
        )
        for name, family in families.items()
        if family.role is Role.FEATURES and name != EVERYONE
        for power in range(1, clock.degree + 1)
    }


def _of_rewards(families: Families, setup: Setup) -> dict[str, Family]:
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
    if coarsening.has_amounts and options.chooses_trace and (setup.grid or not options.stop):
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


def _levels(levels: Group, log: SiteLog) -> Ints:
    return levels.codes(log.columns[levels.column])


def _groups(levels: Group, log: SiteLog) -> Ints:
    return levels.codes(log.groups[levels.column])[log.episode]


def is_at(values: Floats, value: float) -> Bools:
    """A missing number is a value like any other."""
    return np.asarray(np.isnan(values) if np.isnan(value) else values == value)


def _is_at(column: str, value: float, log: SiteLog) -> Ints:
    return is_at(np.asarray(log.columns[column]), value).astype(np.int64)


def _term_codes(design: Design, term: Term, known: Ints | None, log: SiteLog) -> Ints:
    columns: Columns = log.columns | design.numbers(log.columns)
    codes = term.codes(columns, log.rows)
    return codes if known is None else _among(codes, known)


def _among(codes: Ints, known: Ints) -> Ints:
    return np.where(np.isin(codes, known), np.searchsorted(known, codes), UNKNOWN)


def _exits(setup: Setup, knots: list[float], log: SiteLog) -> Ints:
    """Return the stretch between two knots in which each row's episode has its last row."""
    stretches = np.searchsorted(knots[1:-1], log.elapsed[log.lasts])
    return np.where(pays(log, setup), stretches, UNKNOWN)[log.episode]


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


def _power(horizon: float, power: int, log: SiteLog) -> Floats:
    return (log.elapsed / horizon) ** power


def going_on(family: Family, log: SiteLog) -> Ints:
    """Return the cell of each row that another transition follows."""
    last_transitions = log.lasts - ~log.complete
    goes_on = np.arange(log.rows) < last_transitions[log.episode]
    return np.where(goes_on, family.codes(log), UNKNOWN)


def _in_both(one: Family, other: Family, log: SiteLog) -> Ints:
    first = one.codes(log)
    second = other.codes(log)
    return np.where((first < 0) | (second < 0), UNKNOWN, first * other.size + second)
