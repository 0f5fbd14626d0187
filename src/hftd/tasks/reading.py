"""What a fit says about how the sites' columns were read."""

from collections.abc import Iterator, Mapping

from hftd.design.design import Design
from hftd.errors import listing
from hftd.logs import spellings
from hftd.logs.spellings import LevelNames
from hftd.logs.vocabularies import Vocabularies
from hftd.protocol.fields import Names
from hftd.site.vocabulary import SiteWriting

AT_A_SITE = "A site's file may have been misread"


def spelling_warnings(
    by_site: Mapping[str, SiteWriting], rows: Mapping[str, int], names: LevelNames
) -> Iterator[str]:
    for column in dict.fromkeys(column for site in by_site.values() for column in site.levels):
        written = {name: site.levels.get(column, frozenset()) for name, site in by_site.items()}
        yield from Vocabularies(column, written, rows, names.get(column, {})).warnings()
    misread = [
        f"column '{column}' at site '{site}'" if column else f"site '{site}'"
        for site, writing in by_site.items()
        for column in sorted(writing.doubted)
    ]
    if misread:
        yield f"{AT_A_SITE}: {listing(misread)}. Its operator was shown why. Ask them."


def column_sentences(
    design: Design, written: Mapping[str, Names], names: LevelNames
) -> Iterator[str]:
    """Yield which columns are numbers and which categories, and the levels that were joined."""
    categories = [
        f"{column} ({len(levels):,} level{'s' * (len(levels) != 1)})"
        for column, levels in design.levels.items()
    ]
    kinds = {"Numbers": list(design.means), "Categories": categories}
    if sentences := [
        f"{kind}: {listing(columns, 12)}." for kind, columns in kinds.items() if columns
    ]:
        yield " ".join(sentences)
    for column, renamed in names.items():
        twins = spellings.twins({level: renamed.get(level, level) for level in written[column]})
        if joined := [" = ".join(f"'{level}'" for level in same) for same in twins]:
            yield f"One level in '{column}': {listing(joined, 3)}."
