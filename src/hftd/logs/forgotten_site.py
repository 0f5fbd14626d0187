"""Signs that a file holds several sites, though no column was named for them."""

from collections.abc import Collection

import polars as pl

from hftd.logs.sheets import Sheet, comparable

_PLACES = "site clinic hospital center centre facility institution airline carrier fleet"
USUAL_NAMES = [f"{place}{end}" for place in _PLACES.split() for end in ("", "_id", "id", " id")]


def likely_column(sheet: Sheet) -> str | None:
    """The first that is named like a site's, and has several values."""
    for name, cells in zip(sheet.header, sheet.frame, strict=True):
        is_plain = not (cells.dtype.is_nested() or cells.dtype == pl.Object)
        if comparable(name) in USUAL_NAMES and is_plain and cells.drop_nulls().n_unique() > 1:
            return name
    return None


def check(sheet: Sheet, table: pl.DataFrame, used: Collection[str], is_one_of_many: bool) -> None:
    """A warning where the result may be wrong for it, and otherwise a hint.

    `table` is the sheet's typed table, and `used` are the columns that have a role.
    """
    if not (name := likely_column(sheet)):
        return
    advice = f"If it names the sites, give --site {name.strip()!r}."
    cells = sheet.frame.to_series(sheet.header.index(name))
    if "episode" in table.columns and _spans(table["episode"], cells):
        sheet.account.warn(
            name, f"it changes within episodes, which may be different ones. {advice}"
        )
    elif comparable(name) in map(comparable, used):
        return
    elif is_one_of_many:
        sheet.account.warn(
            name, f"it has several values, but each file counts as one site. {advice}"
        )
    else:
        sheet.account.hints.append(f"All rows are one site, though '{name}' varies. {advice}")


def _spans(episodes: pl.Series, cells: pl.Series) -> bool:
    pairs = pl.DataFrame({"episode": episodes, "cell": cells}).drop_nulls().unique()
    return pairs.height > pairs["episode"].n_unique()
