"""Signs that a file holds several sites, though no column was named for them."""

from collections.abc import Collection, Sequence

import polars as pl

from hftd.errors import InputError
from hftd.logs.sheets import Sheet, comparable, is_listed

_PLACES = "site clinic hospital center centre facility institution airline carrier fleet"
USUAL_NAMES = [f"{place}{end}" for place in _PLACES.split() for end in ("", "_id", "id", " id")]
COMPARED_EPISODES = 100_000


def likely_column(sheet: Sheet) -> str | None:
    """The first that is named like a site's, and has several values."""
    for name, cells in zip(sheet.header, sheet.frame, strict=True):
        is_plain = not (cells.dtype.is_nested() or cells.dtype == pl.Object)
        if comparable(name) in USUAL_NAMES and is_plain and cells.drop_nulls().n_unique() > 1:
            return name
    return None


def likely_sites(
    sheet: Sheet, table: pl.DataFrame, used: Collection[str], has_several_sources: bool
) -> pl.DataFrame | None:
    """Refuse a file whose episodes would be others with that column as the site, or hint at it.

    `table` is the sheet's typed table, and `used` are the columns that have a role. Return what
    `require_episodes_apart` needs of the file, if anything.
    """
    if not (name := likely_column(sheet)):
        return None
    is_used = is_listed(name, used)
    if not is_used:
        counted = "Each file is" if has_several_sources else "All rows are"
        sheet.account.hints.append(f"{counted} one site, though '{name}' varies. {_advice(name)}")
    if "episode" not in table.columns:
        return None
    cells = sheet.frame.to_series(sheet.header.index(name))
    pairs = pl.DataFrame({"episode": table["episode"], "cell": cells}).drop_nulls().unique()
    if pairs.height > pairs["episode"].n_unique():
        raise _refusal(sheet.name, name, "it changes within episodes, which may be different ones")
    if is_used or not has_several_sources:
        return None
    return pairs.cast(pl.String).with_columns(site=pl.lit(table["site"][0]), column=pl.lit(name))


def sampled(pairs: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of some episodes, which are the same in all files."""
    hashes = pairs["episode"].hash()
    highest = hashes.unique().bottom_k(COMPARED_EPISODES).max()
    return pairs.filter(hashes <= highest).unique() if pairs.height else pairs


def require_episodes_apart(pairs: pl.DataFrame, file_names: Sequence[str]) -> None:
    """Refuse an episode that two sources have at the same likely site."""
    first_site = pl.col("site").first().over("episode", "cell")
    for found in pairs.sort("file").filter(pl.col("site") != first_site).head(1).to_dicts():
        doubt = "its episodes may go on in another file, but each file counts as one site"
        raise _refusal(file_names[found["file"]], found["column"], doubt)


def _advice(column: str) -> str:
    return f"If it names the sites, give --site {column.strip()!r}."


def _refusal(file: str, column: str, doubt: str) -> InputError:
    return InputError(
        f"{file}, column '{column}': {doubt}. {_advice(column)} If not, give --site ''."
    )
