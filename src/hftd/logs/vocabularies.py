"""Sites or files that may mean the same by different levels, judged from their names alone."""

import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from hftd.errors import listing
from hftd.logs import spellings
from hftd.logs.account import quoted
from hftd.logs.columns import MISSING_LEVEL

# Of a site's levels, the first so many are looked at.
COMPARED_LEVELS = 200
# A column with more levels at a site, such as destinations, is bound to differ between sites.
FEW_LEVELS = 12
# With fewer rows for each of its levels, a site may lack others by chance.
ROWS_PER_LEVEL = 5
# Where more sites have levels of their own, as with doctors, that is no slip.
MOST_VOCABULARIES = 3
_MOST_COMPARED = 50
_REMEDY = "They count as different levels. If they mean the same, spell them alike."

Levels = frozenset[str]


@dataclass(frozen=True)
class Vocabularies:
    """One column's levels at each site, or in each file.

    Attributes:
        column: Its name.
        written: By site, its levels as they are written there, or the first so many.
        rows: By site, how many rows it has.
        names: The agreed name of each level that goes by another.
        place: What the sites are called in a warning, if they are files.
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
            agreed = frozenset(self.names.get(level, level) for level in levels) - {MISSING_LEVEL}
            sites.setdefault(agreed, []).append(site)
        return sites

    def warnings(self) -> Iterator[str]:
        yield from self._joined_words()
        yield from self.unlike_levels()

    def unlike_levels(self) -> Iterator[str]:
        if pair := self._codes_and_labels() or self._look_alikes() or self._own_vocabularies():
            one, other = (f"{quoted(sorted(level))} {self._sites_with(level)}" for level in pair)
            yield f"'{self.column}' has {one}, but {other}. {_REMEDY}"

    def _joined_words(self) -> Iterator[str]:
        pairs = sorted(pair for pair in self.names.items() if spellings.differ_in_words(pair))
        if pairs:
            one, other = (f"'{level}' {self._sites_writing(level)}" for level in pairs[0])
            more = f", and likewise {len(pairs) - 1:,} more" if len(pairs) > 1 else ""
            yield (
                f"In '{self.column}', {one} and {other} count as one level{more}. If they differ, "
                "give them other names. If not, spell them alike."
            )

    def _codes_and_labels(self) -> tuple[Levels, Levels] | None:
        everyone = [levels for levels in self._sites_by_levels if levels]
        codes = [levels for levels in everyone if all(map(spellings.is_number, levels))]
        labels = [levels for levels in everyone if not any(map(spellings.is_number, levels))]
        for pair in itertools.product(codes[:_MOST_COMPARED], labels[:_MOST_COMPARED]):
            # A site with both shows that they are one vocabulary, like 1, 2 and "3 or more".
            is_mixed = any(level & pair[0] and level & pair[1] for level in everyone)
            if max(map(len, pair)) > 1 and not is_mixed:
                return pair
        return None

    def _look_alikes(self) -> tuple[Levels, Levels] | None:
        """Yield pairs such as Zürich and Zurich, that no site tells apart."""
        levels = frozenset().union(*self._sites_by_levels)
        for one, other, *_ in spellings.twins({level: _gist(level) for level in levels}):
            if not any({one, other} <= levels for levels in self._sites_by_levels):
                return frozenset([one]), frozenset([other])
        return None

    def _own_vocabularies(self) -> tuple[Levels, Levels] | None:
        """What two sites have in place of each other's levels, like M and F for male and female."""
        if len(self._sites_by_levels) > _MOST_COMPARED:
            return None
        everyone = list(self._sites_by_levels)
        fullest = [level for level in everyone if not any(level < other for other in everyone)]
        for one, other in itertools.combinations(fullest, 2):
            ours = one - other
            others = other - one
            is_judged = self._can_be_judged(one) and self._can_be_judged(other)
            # Two levels do not both abbreviate another site's by chance.
            if _abbreviates(ours, others) and (is_judged or min(len(ours), len(others)) > 1):
                return ours, others
            are_apart = len(fullest) <= MOST_VOCABULARIES and _mostly_apart(one, other)
            if is_judged and (are_apart or _shifted(one, other)):
                return ours, others
        return None

    def _can_be_judged(self, levels: Levels) -> bool:
        rows = sum(self.rows[site] for site in self._sites_by_levels[levels])
        return len(levels) <= FEW_LEVELS and rows >= ROWS_PER_LEVEL * len(levels)

    def _sites_with(self, levels: Levels) -> str:
        having = (sites for theirs, sites in self._sites_by_levels.items() if levels <= theirs)
        return self._site_names(sorted(itertools.chain.from_iterable(having)))

    def _sites_writing(self, level: str) -> str:
        return self._site_names([site for site, levels in self.written.items() if level in levels])

    def _site_names(self, sites: list[str]) -> str:
        names = listing((f"'{site}'" for site in sites), 3)
        return f"{self.place}{'s' * (len(sites) > 1)} {names}" if sites else "elsewhere"


def _gist(level: str) -> str:
    """Return a level without accents, and without what parts words."""
    letters = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", level.casefold()))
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
