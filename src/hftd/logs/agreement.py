"""Files that spell an ID or a level in different ways, brought into one table."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import polars as pl

from hftd.logs import spellings
from hftd.logs.account import Account, ReadingWarning, quoted
from hftd.logs.cells.keys import whole_if_possible
from hftd.logs.policies import ACTION
from hftd.logs.roles import KEYS, LogFormat
from hftd.logs.sheets import comparable
from hftd.logs.vocabularies import COMPARED_LEVELS, Vocabularies


class _Clash(NamedTuple):
    """Spellings of one value that stand side by side, in one site's rows of one file."""

    file: int
    site: str
    spellings: list[str]


def with_agreed_keys(table: pl.DataFrame, log_format: LogFormat, account: Account) -> pl.DataFrame:
    """An ID that is `1` in one file and `001` in another is one ID. Within a file they are two."""
    for role in KEYS:
        column = getattr(log_format.episodes, role)
        if not column or table[role].dtype != pl.String:
            continue
        distinct = table[role].unique()
        have_value = distinct.str.contains(f"{spellings.NUMBER}|{spellings.DATE}")
        values = {key: spellings.by_value(key) for key in distinct.filter(have_value).to_list()}
        if clash := next(_clashes(table, role, values), None):
            account.warnings.append(_kept_apart(clash, column, "IDs", account))
        elif spellings.twins(values):
            table = table.with_columns(
                whole_if_possible(table[role].replace(spellings.agreed_names(values)))
            )
            account.remarks.append(f"In '{column}', IDs are compared by value: {_example(values)}.")
        if role == "episode" and _a_site_has_several_files(table, account):
            account.warnings += _look_alike_episodes(table, column, account)
    return table


def levels_kept_apart(
    table: pl.DataFrame, log_format: LogFormat, account: Account
) -> frozenset[str]:
    """The columns whose levels are not compared by value, since a file tells twins apart."""
    kept_apart = set()
    compares_files = _a_site_has_several_files(table, account)
    actions = {log_format.policies.action: ACTION} if log_format.policies else {}
    for column, role in (log_format.state_roles | log_format.group_roles | actions).items():
        if table[role].dtype != pl.String:
            continue
        meanings = spellings.meanings(table[role].drop_nulls().unique().to_list())
        clashes = list(_clashes(table, role, meanings))
        # A program that appends to a file may write 1.0 where it wrote 1 before.
        real = [
            clash
            for clash in clashes
            if len({level.removesuffix(".0") for level in clash.spellings}) > 1
        ]
        if real:
            kept_apart.add(column)
            account.warnings.append(_kept_apart(real[0], column, "levels", account))
        elif clashes:
            remedy = "count as one level. If they differ, give them other names."
            account.warnings.append(_warn(clashes[0], column, remedy, account))
        if compares_files:
            names = {} if real else spellings.agreed_names(meanings)
            account.warnings += _files_of_one_site(table, column, role, names, account)
    return frozenset(kept_apart)


def _a_site_has_several_files(table: pl.DataFrame, account: Account) -> bool:
    return len(account.files) > 1 and table.n_unique(["site", "file"]) > table["site"].n_unique()


def _files_of_one_site(
    table: pl.DataFrame, column: str, role: str, names: dict[str, str], account: Account
) -> Iterator[ReadingWarning]:
    """The coordinator compares the sites, but sees all of a site's files as one."""
    levels = pl.col(role).drop_nulls().unique().sort().head(COMPARED_LEVELS)
    files = table.group_by("site", "file").agg(levels=levels, rows=pl.len())
    files = files.filter(pl.len().over("site") > 1).sort("site", "file")
    for of_site in files.partition_by("site"):
        file_names = [account.files[file].name for file in of_site["file"]]
        written = dict(zip(file_names, of_site["levels"].to_list(), strict=True))
        rows = dict(zip(file_names, of_site["rows"], strict=True))
        for warning in Vocabularies(column, written, rows, names, "in the file").unlike_levels():
            yield ReadingWarning(warning, column)
            return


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


def _kept_apart(clash: _Clash, column: str, what: str, account: Account) -> ReadingWarning:
    remedy = f"count as different {what}. If they are the same, spell them alike."
    return _warn(clash, column, remedy, account)


def _warn(clash: _Clash, column: str, remedy: str, account: Account) -> ReadingWarning:
    at_site = f", site '{clash.site}'" if clash.site else ""
    place = f"{account.files[clash.file].name}{at_site}, column '{column}'"
    return ReadingWarning(f"{place}: {quoted(clash.spellings)} {remedy}", column)


def _example(values: dict[str, str]) -> str:
    first, second, *_ = spellings.twins(values)[0]
    return f"'{first}' is '{second}'"


def _look_alike_episodes(
    table: pl.DataFrame, column: str, account: Account
) -> Iterator[ReadingWarning]:
    """Warn of episodes whose names look alike, such as P1 in one file and p001 in another."""
    episodes = table.select("site", "file", pl.col("episode").cast(pl.String)).unique()
    gist = pl.col("episode").str.to_lowercase().str.replace_all(r"(^|\D)0+(\d)", "${1}${2}")
    sets = episodes.group_by("site", gist=gist).agg(pl.col("episode", "file").unique().sort())
    sets = sets.filter(pl.col("episode").list.len() > 1, pl.col("file").list.len() > 1)
    sets = sets.sort("site", "gist")
    for site, _, names, files in sets.head(1).iter_rows():
        file_names = " and ".join(account.files[file].name for file in files[:2])
        yield ReadingWarning(
            f"{file_names}, site '{site}', column '{column}': {quoted(names)} count as different "
            "episodes. If they are the same, spell them alike.",
            column,
        )


def look_alike_sites(episodes: Mapping[str, int], column: str | None) -> Iterator[ReadingWarning]:
    """`episodes` are each site's. One with a single episode may be a slip in another's name."""
    seen: dict[str, str] = {}
    pairs = [(seen.setdefault(comparable(name).rstrip(".,;"), name), name) for name in episodes]
    larger = {comparable(name): name for name, count in episodes.items() if count > 1}
    for name in (name for name, count in episodes.items() if count == 1 and column):
        words = re.findall(r"\w+", comparable(name))
        pairs += [(larger[word], name) for word in words if word in larger]
    for twin, name in dict.fromkeys(pairs):
        if twin != name:
            text = f"'{twin}' and '{name}' count as two sites. If they are one, spell them alike."
            yield ReadingWarning(text, column)
