"""Files that spell an ID or a level in different ways, brought into one table."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from hftd.errors import InputError
from hftd.logs import spellings
from hftd.logs.account import Account, ReadingWarning, quoted
from hftd.logs.cells.keys import whole_if_possible
from hftd.logs.currencies import agreed_currencies
from hftd.logs.roles import LogFormat
from hftd.logs.sheets import comparable, is_listed
from hftd.logs.vocabularies import COMPARED_LEVELS, Vocabularies, how_to_settle


class _Clash(NamedTuple):
    """Spellings of one value that stand side by side, in one site's rows of one file."""

    file: int
    site: str
    spellings: list[str]


def agreed_keys(
    table: pl.DataFrame, role: str, log_format: LogFormat, account: Account
) -> dict[str, str]:
    """Return the new name of each ID that needs one. The table has the role, site and file.

    An ID that is `1` in one file and `001` in another is one ID. Within a file it is unclear.
    """
    column = getattr(log_format.episodes, role)
    if not column or table[role].dtype != pl.String or _is_as_written(column, log_format):
        return {}
    distinct = table[role].unique()
    have_value = distinct.str.contains(f"{spellings.NUMBER}|{spellings.DATE}")
    values = {key: spellings.by_value(key) for key in distinct.filter(have_value).to_list()}
    if clash := next(_clashes(table, role, values), None):
        if role == "episode" and _would_repeat_a_position(table, values):
            return {}
        raise _refusal(clash, column, "ID", account)
    if not spellings.twins(values):
        return {}
    account.remarks.append(f"In '{column}', IDs are compared by value: {_example(values)}.")
    return spellings.agreed_names(values)


def renamed(table: pl.DataFrame, role: str, names: Mapping[str, str]) -> pl.DataFrame:
    """Return the table with some of its IDs under new names."""
    return table.with_columns(table[role].replace(names)) if names else table


def with_agreed_episodes(
    table: pl.DataFrame, log_format: LogFormat, account: Account
) -> pl.DataFrame:
    """The table has all rows of its episodes, however they are spelled."""
    column = log_format.episodes.episode
    if not column or table["episode"].dtype != pl.String or _is_as_written(column, log_format):
        return table
    if names := agreed_keys(table, "episode", log_format, account):
        table = table.with_columns(whole_if_possible(table["episode"].replace(names)))
    if _a_site_has_several_files(table, account):
        _refuse_look_alike_episodes(table, column, account)
    return table


def gist(episodes: pl.Expr) -> pl.Expr:
    """Return what is left of an episode's name without letter case and leading zeros."""
    return episodes.str.to_lowercase().str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")


def _is_as_written(column: str, log_format: LogFormat) -> bool:
    return is_listed(column, log_format.reading.as_written)


def _would_repeat_a_position(table: pl.DataFrame, values: dict[str, str]) -> bool:
    """Episodes like 1.1 and 1.10 cannot be one if both have a row at the same time."""
    if "order" not in table.columns:
        return False
    positions = table.select("site", "episode", "order").unique()
    return positions.with_columns(pl.col("episode").replace(values)).is_duplicated().any()


def levels_kept_apart(
    levels: Mapping[str, pl.DataFrame], log_format: LogFormat, account: Account
) -> frozenset[str]:
    """Return the columns whose levels stay as written, and refuse those with unclear spellings.

    `levels` has, by role, the `rows` of each level at each site and in each file.
    """
    kept_apart = set()
    for column, role in log_format.label_roles.items():
        if (table := levels.get(role)) is None:
            continue
        if _is_as_written(column, log_format):
            kept_apart.add(column)
            continue
        meanings = spellings.meanings(table[role].drop_nulls().unique().to_list())
        for clash in _clashes(table, role, meanings):
            if not spellings.are_one_for_certain(clash.spellings):
                raise _refusal(clash, column, "level", account)
        if _a_site_has_several_files(table, account):
            names = spellings.agreed_names(meanings)
            account.warnings += _files_of_one_site(table, column, role, names, account)
    return frozenset(kept_apart)


def currencies(account: Account) -> dict[str, str]:
    """Return, by column, the one currency that the files name."""
    return agreed_currencies({f"in {file.name}": file.currencies for file in account.files})


def _a_site_has_several_files(table: pl.DataFrame, account: Account) -> bool:
    return len(account.files) > 1 and table.n_unique(["site", "file"]) > table["site"].n_unique()


def _files_of_one_site(
    table: pl.DataFrame, column: str, role: str, names: dict[str, str], account: Account
) -> Iterator[ReadingWarning]:
    """The coordinator compares the sites, but sees all of a site's files as one."""
    levels = pl.col(role).drop_nulls().unique().sort().head(COMPARED_LEVELS)
    files = table.group_by("site", "file").agg(levels=levels, rows=pl.col("rows").sum())
    files = files.filter(pl.len().over("site") > 1).sort("site", "file")
    for of_site in files.partition_by("site"):
        file_names = [account.files[file].name for file in of_site["file"]]
        written = dict(zip(file_names, of_site["levels"].to_list(), strict=True))
        rows = dict(zip(file_names, of_site["rows"], strict=True))
        vocabularies = Vocabularies(column, written, rows, names, "in the file")
        vocabularies.require_alike()
        yield from (ReadingWarning(warning, column) for warning in vocabularies.warnings())


def _clashes(table: pl.DataFrame, role: str, meanings: dict[str, str]) -> Iterator[_Clash]:
    twins = {level: meanings[level] for same in spellings.twins(meanings) for level in same}
    if not twins:
        return
    site = pl.lit("") if role == "site" else pl.col("site").cast(pl.String)
    found = table.select("file", site=site, spelling=role).filter(
        pl.col("spelling").is_in(list(twins))
    )
    found = found.unique().with_columns(meaning=pl.col("spelling").replace_strict(twins))
    sets = found.group_by("file", "site", "meaning").agg(pl.col("spelling").sort())
    sets = sets.filter(pl.col("spelling").list.len() > 1).sort("file", "site", "meaning")
    yield from map(_Clash._make, sets.drop("meaning").iter_rows())


def _refusal(clash: _Clash, column: str, what: str, account: Account) -> InputError:
    at_site = f", site '{clash.site}'" if clash.site else ""
    return InputError(
        f"{account.files[clash.file].name}{at_site}, column '{column}': {quoted(clash.spellings)} "
        f"may be one {what} or several. {how_to_settle(column, *clash.spellings[:2])}"
    )


def _example(values: dict[str, str]) -> str:
    first, second, *_ = spellings.twins(values)[0]
    return f"'{first}' is '{second}'"


def _refuse_look_alike_episodes(table: pl.DataFrame, column: str, account: Account) -> None:
    """Refuse episodes whose names look alike, such as P1 in one file and p001 in another."""
    episodes = table.select("site", "file", pl.col("episode").cast(pl.String)).unique()
    alike = episodes.group_by("site", gist=gist(pl.col("episode")))
    sets = alike.agg(pl.col("episode", "file").unique().sort())
    sets = sets.filter(pl.col("episode").list.len() > 1, pl.col("file").list.len() > 1)
    sets = sets.sort("site", "gist")
    for site, _, names, files in sets.head(1).iter_rows():
        file_names = " and ".join(account.files[file].name for file in files[:2])
        raise InputError(
            f"{file_names}, site '{site}', column '{column}': {quoted(names)} may be one episode "
            f"or several. If they are one, spell them alike. If not, give --as-written {column}."
        )


def look_alike_sites(
    episodes: Mapping[str, int], log_format: LogFormat
) -> Iterator[ReadingWarning]:
    """Refuse sites like North and north. `episodes` are each site's.

    A site with a single episode whose name holds another's may be a slip, and gets a warning.
    """
    column = log_format.episodes.site
    if not column or _is_as_written(column, log_format):
        return
    for one, other, *_ in spellings.twins(
        {name: comparable(name).rstrip(".,;") for name in episodes}
    ):
        raise InputError(
            f"In '{column}', '{one}' and '{other}' may be one site or two. "
            f"{how_to_settle(column, one, other)}"
        )
    larger = {comparable(name): name for name, count in episodes.items() if count > 1}
    for name in (name for name, count in episodes.items() if count == 1):
        for word in dict.fromkeys(re.findall(r"\w+", comparable(name))):
            if word in larger:
                sites = f"'{larger[word]}' and '{name}' count as two sites"
                yield ReadingWarning(f"{sites}. If they are one, spell them alike.", column)
