"""Signs that a file holds several sites, though no column was named for them."""

from collections.abc import Collection
from dataclasses import dataclass, field

import polars as pl

from hftd.errors import InputError
from hftd.logs.sheets import Sheet, comparable, is_listed

_PLACES = "site clinic hospital center centre facility institution airline carrier fleet"
USUAL_NAMES = [f"{place}{end}" for place in _PLACES.split() for end in ("", "_id", "id", " id")]


def likely_column(sheet: Sheet) -> str | None:
    """The first that is named like a site's, and has several values."""
    for name, cells in zip(sheet.header, sheet.frame, strict=True):
        is_plain = not (cells.dtype.is_nested() or cells.dtype == pl.Object)
        if comparable(name) in USUAL_NAMES and is_plain and cells.drop_nulls().n_unique() > 1:
            return name
    return None


@dataclass
class Search:
    """Looks at one file after another. `used` are the columns that have a role."""

    used: Collection[str]
    has_several_sources: bool
    # Where each pair of an episode and a likely site was first seen.
    _first_source: dict[tuple[str, ...], str] = field(default_factory=dict)

    def check(self, source: str, sheet: Sheet, table: pl.DataFrame) -> None:
        """Refuse a file whose episodes would be others with that column as the site, or hint at it.

        `table` is the sheet's typed table.
        """
        if not (name := likely_column(sheet)):
            return
        advice = f"If it names the sites, give --site {name.strip()!r}."
        is_used = is_listed(name, self.used)
        if "episode" in table.columns:
            cells = sheet.frame.to_series(sheet.header.index(name))
            pairs = pl.DataFrame({"episode": table["episode"], "cell": cells}).drop_nulls().unique()
            doubt = None
            if pairs.height > pairs["episode"].n_unique():
                doubt = "it changes within episodes, which may be different ones"
            elif self.has_several_sources and not is_used and self._go_on(source, pairs):
                doubt = "its episodes may go on in another file, but each file counts as one site"
            if doubt:
                raise InputError(
                    f"{sheet.name}, column '{name}': {doubt}. {advice} If not, give --site ''."
                )
        if not is_used:
            counted = "Each file is" if self.has_several_sources else "All rows are"
            sheet.account.hints.append(f"{counted} one site, though '{name}' varies. {advice}")

    def _go_on(self, source: str, pairs: pl.DataFrame) -> bool:
        """Tell whether an earlier source has one of these episodes at the same likely site."""
        rows = pairs.cast(pl.String).iter_rows()
        return any(self._first_source.setdefault(pair, source) != source for pair in rows)
