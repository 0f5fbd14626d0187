"""Whether the sites write their columns alike, judged from the names that they have sent."""

from collections.abc import Iterator, Mapping

from hftd.logs.currencies import agreed_currencies
from hftd.logs.spellings import LevelNames
from hftd.logs.vocabularies import Vocabularies
from hftd.site.description import Description
from hftd.site.moments import SiteCounts
from hftd.site.setup import Setup
from hftd.site.vocabulary import SiteWriting


def agreed_names(setup: Setup) -> LevelNames:
    """Return, by column, the name of each level or action that goes by another."""
    names = dict(setup.level_names)
    if policies := setup.options.policies:
        names[policies.action] = setup.agreed_actions.spelled
    return names


def vocabularies(
    setup: Setup,
    description: Description,
    writing: Mapping[str, SiteWriting],
    census: Mapping[str, SiteCounts],
) -> Iterator[Vocabularies]:
    """Yield the sites' levels in each column that is not to be taken as it is written."""
    # A site that keeps its counts to itself is taken to be of the mean size.
    rows = dict.fromkeys(writing, description.transitions // max(1, len(writing)))
    rows |= {name: counts.transitions for name, counts in census.items()}
    names = agreed_names(setup)
    for column in dict.fromkeys(column for site in writing.values() for column in site.levels):
        if column not in description.writing.kept_apart and column != setup.options.site:
            written = {name: site.levels.get(column, frozenset()) for name, site in writing.items()}
            yield Vocabularies(column, written, rows, names.get(column, {}))


def currencies(writing: Mapping[str, SiteWriting]) -> dict[str, str]:
    """Return, by column, the one currency that the sites name, or refuse to add up several."""
    return agreed_currencies(
        {
            f"at site '{name}'": {column: min(signs) for column, signs in site.currencies.items()}
            for name, site in writing.items()
        }
    )
