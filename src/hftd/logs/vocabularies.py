"""Sites or files that may mean the same by different levels, judged from their names alone."""

import itertools
import re
import shlex
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from hftd.errors import InputError, listing
from hftd.logs import spellings
from hftd.logs.account import quoted
from hftd.logs.columns import MISSING_LEVEL, RARE_LEVEL

# Of a site's levels, the first so many are looked at.
COMPARED_LEVELS = 200
# A column with more levels at a site, such as destinations, is bound to differ between sites.
FEW_LEVELS = 12
# With fewer rows for each of its levels, a site may lack others by chance.
ROWS_PER_LEVEL = 5
# Where more sites have levels of their own, as with doctors, that is no slip.
MOST_VOCABULARIES = 3
_MOST_COMPARED = 50

Levels = frozenset[str]


@dataclass(frozen=True)
class Vocabularies:
    """One column's levels at each site, or in each file.

    Attributes:
        column: Its name.
        written: By site, its levels as they are written there, or the first so many.
        rows: By site, how many rows it has.
        names: The agreed name of each level that goes by another.
        place: What the sites are called in a message, if they are files.
    """

    column: str
    written: Mapping[str, Collection[str]]
    rows: Mapping[str, int]
    names: Mapping[str, str]
    place: str = "at site"

    @cached_property
    def _sites_by_levels(self) -> dict[Levels, list[str]]:
        sites: dict[Levels, list[str]] = {}
        for site, levels in self.written.items():
            agreed = frozenset(self.names.get(level, level) for level in levels)
            sites.setdefault(agreed - {MISSING_LEVEL, RARE_LEVEL}, []).append(site)
        return sites

    def require_alike(self) -> None:
        """Refuse levels that look like other spellings of each other."""
        if pair := self._codes_and_labels() or self._look_alikes() or self._recoded():
            raise InputError(f"{self._describe(pair)} {self._how_to_settle(pair)}")

    def warnings(self) -> Iterator[str]:
        """Warn of wholly different words, which only a reader can tell to mean the same."""
        if len(self._fullest) <= MOST_VOCABULARIES:
            for one, other in itertools.combinations(self._fullest, 2):
                if self._can_be_judged(one, other) and _mostly_apart(one, other):
                    yield (
                        f"{self._describe((one - other, other - one))} They count as different "
                        "levels. If they mean the same, spell them alike, or give --recode."
                    )
                    return

    def _describe(self, pair: tuple[Levels, Levels]) -> str:
        one, other = (f"{quoted(sorted(levels))} {self._sites_with(levels)}" for levels in pair)
        return f"'{self.column}' has {one}, but {other}."

    def _how_to_settle(self, pair: tuple[Levels, Levels]) -> str:
        one, other = pair
        if all(map(spellings.is_number, one | other)):
            return (
                "If they are counted from 0 and from 1, give --recode at one site, or correct its "
                f"file. If each code means the same everywhere, give --as-written {self.column}."
            )
        example = (min(one), min(other)) if len(one | other) == 2 else ("OLD", "NEW,OLD:NEW")
        return how_to_settle(self.column, *example)

    @cached_property
    def _fullest(self) -> list[Levels]:
        """The sets of levels that are not part of another site's."""
        everyone = list(self._sites_by_levels)
        if len(everyone) > _MOST_COMPARED:
            return []
        return [levels for levels in everyone if not any(levels < other for other in everyone)]

    def _codes_and_labels(self) -> tuple[Levels, Levels] | None:
        everyone = [levels for levels in self._sites_by_levels if levels]
        codes = [levels for levels in everyone if _are_codes(levels)]
        labels = [levels for levels in everyone if _are_labels(levels)]
        for pair in itertools.product(codes[:_MOST_COMPARED], labels[:_MOST_COMPARED]):
            # A site with both shows that they are one vocabulary, like 1, 2 and "3 or more".
            is_mixed = any(level & pair[0] and level & pair[1] for level in everyone)
            if max(map(len, pair)) > 1 and not is_mixed:
                return pair
        return None

    def _look_alikes(self) -> tuple[Levels, Levels] | None:
        """Return a pair such as Zürich and Zurich."""
        levels = frozenset().union(*self._sites_by_levels)
        # Among very many levels, such as towns, some are bound to look alike.
        is_long_list = len(levels) >= COMPARED_LEVELS
        for one, other, *_ in spellings.twins({level: _gist(level) for level in levels}):
            if not (is_long_list and any({one, other} <= of for of in self._sites_by_levels)):
                return frozenset([one]), frozenset([other])
        return None

    def _recoded(self) -> tuple[Levels, Levels] | None:
        """What two sites have in place of each other's levels, like M and F for male and female."""
        for one, other in itertools.combinations(self._fullest, 2):
            ours = one - other
            others = other - one
            # Two levels do not both stand in for another site's by chance.
            are_several = min(len(ours), len(others)) > 1
            is_judged = self._can_be_judged(one, other)
            if _abbreviates(ours, others) and (is_judged or are_several):
                return ours, others
            if are_several and are_codes_and_labels(ours, others):
                return ours, others
            if is_judged and _shifted(one, other):
                return ours, others
        return None

    def _can_be_judged(self, *vocabularies: Levels) -> bool:
        def has_rows_enough(levels: Levels) -> bool:
            rows = sum(self.rows[site] for site in self._sites_by_levels[levels])
            return len(levels) <= FEW_LEVELS and rows >= ROWS_PER_LEVEL * len(levels)

        return all(map(has_rows_enough, vocabularies))

    def _sites_with(self, levels: Levels) -> str:
        having = (sites for theirs, sites in self._sites_by_levels.items() if levels <= theirs)
        return self._site_names(sorted(itertools.chain.from_iterable(having)))

    def _site_names(self, sites: list[str]) -> str:
        names = listing((f"'{site}'" for site in sites), 3)
        return f"{self.place}{'s' * (len(sites) > 1)} {names}" if sites else "elsewhere"


def how_to_settle(column: str, old: str, new: str) -> str:
    """Return the options that say whether two spellings mean the same."""
    return (
        f"If they mean the same, give --recode {shlex.quote(f'{column}={old}:{new}')}. If they "
        f"differ, give --as-written {shlex.quote(column)}."
    )


def are_codes_and_labels(one: Collection[str], other: Collection[str]) -> bool:
    """Tell whether one set of levels has nothing but numbers, and the other none."""
    pairs = itertools.permutations([one, other])
    return any(_are_codes(codes) and _are_labels(labels) for codes, labels in pairs)


def _are_codes(levels: Collection[str]) -> bool:
    return all(map(spellings.is_number, levels))


def _are_labels(levels: Collection[str]) -> bool:
    return not any(map(spellings.is_number, levels))


def _gist(level: str) -> str:
    """Return a level without accents, and without what parts words."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", level.casefold()))
    return re.sub(r"(?<=[^\W\d_])[\s_.-]+(?=[^\W\d_]|$)(?<!-$)", "", letters)


def _mostly_apart(one: Levels, other: Levels) -> bool:
    shared = len(one & other)
    unshared = min(len(one), len(other)) - shared
    return unshared >= 2 and (not shared or (shared < unshared and len(one) == len(other)))


def _abbreviates(one: Levels, other: Levels) -> bool:
    """Tell whether each level of the smaller set begins or continues a word of the other."""

    def alike(level: str, rival: str) -> bool:
        short, long = sorted((name.casefold().rstrip(".") for name in (level, rival)), key=len)
        return short.isalpha() and long.startswith(short) and long[len(short) :][:1].isalpha()

    smaller, larger = sorted([one, other], key=len)
    return all(any(alike(level, rival) for rival in larger) for level in smaller)


def _shifted(one: Levels, other: Levels) -> bool:
    """Tell whether one site counts its codes from 0, and the other from 1."""
    from_zero = frozenset(map(str, range(len(one))))
    from_one = frozenset(map(str, range(1, len(one) + 1)))
    return len(one) > 1 and {one, other} == {from_zero, from_one}
