"""`inspect`: every column of some files, read as a fit would read it."""

from collections.abc import Sequence
from typing import Any

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs import forgotten_site, survey
from hftd.logs.account import Account
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sheets import Sheet, Wanted, comparable
from hftd.logs.sources import Data, is_path, named_sources, read_sheets, require_rows
from hftd.results.inspection import InspectedFile, Inspection
from hftd.tasks.configuration import configured
from hftd.tasks.inspect import suggestions
from hftd.tasks.inspect.columns import Column
from hftd.types import Json, PathLike

NO_SITE = "(missing)"


def inspect(
    data: Data = None,
    *,
    config: PathLike | None = None,
    site: str | None = None,
    episode: str | None = None,
    order: str | None = None,
    **reading: Any,
) -> Inspection:
    """Show how files are read, what each site has in them, and the options that they suggest.

    A column that cannot be read is reported, and stops nothing.

    Args:
        data: As for `hftd.fit`. Without it, the data that `config` names.
        config: A fit's TOML file. Only its data and the options below count.
        site: The column that names a row's site. Without it, one that is named like that.
        episode: The column that tells episodes apart. Likewise.
        order: The column that puts rows in order. Likewise.
        **reading: The options of a fit that say how files are written, such as `decimal`.

    Returns:
        The files and the columns, with levels and ranges by site; a command to start from; and
        warnings. It prints as tables.

    Raises:
        InputError: A file cannot be read at all, or lacks a column that is named.

    Examples:
        >>> import polars as pl
        >>> north = pl.DataFrame({"patient": [1, 2], "smoker": ["Y", "N"], "cost": ["2", "NA"]})
        >>> cost = hftd.inspect({"north": north}).column("cost")
        >>> cost.read_as, cost.missing, cost.missing_markers
        (['whole numbers'], 1, ['NA'])
    """
    stored, paths = configured(config)
    named = {"site": site, "episode": episode, "order": order}
    roles = {
        role: str(chosen)
        for role, column in named.items()
        if (chosen := column or stored.get(role))
    }
    stored_reading = {key: stored[key] for key in ReadingOptions.declared() if key in stored}
    how = ReadingOptions.checked(stored_reading | reading)
    sources = named_sources(paths if data is None else data)

    wanted = Wanted(list(roles.values()), whole=True)
    doubts: list[InputError] = []
    sheets = [
        (name, sheet)
        for name, source in sources.items()
        for sheet in read_sheets(source, wanted, how, doubts.append)
    ]
    filled = require_rows(sheet for _, sheet in sheets)
    roles = _likely_keys(filled) | roles
    columns = _columns(sheets, roles)
    in_all = {name: column for name, column in columns.items() if len(column.pieces) == len(filled)}
    options = suggestions.suggested(in_all, roles | how.changes())
    found = suggestions.warnings(sheets, columns, options, how)
    warnings = list(dict.fromkeys([*map(str, doubts), *found]))
    open_options = suggestions.open_options(options, warnings)
    account = Account([sheet.account for _, sheet in sheets])
    markers = account.missing_markers
    shown_paths = [str(source) if is_path(source) else "DATA" for source in sources.values()]
    return Inspection(
        files=[
            InspectedFile(
                name=file.name, read_as=file.description, rows=file.rows, skipped=file.skipped
            )
            for file in account.files
        ],
        columns=[column.result(markers.get(name, set())) for name, column in columns.items()],
        options=options,
        open_options=open_options,
        command=suggestions.command(shown_paths, options, open_options),
        warnings=warnings,
    )


def _likely_keys(sheets: Sequence[Sheet]) -> Json:
    """The columns of sites and of episodes that all files have, by their names."""
    first = survey.named_columns(sheets[0])
    shared = [name for name in first if all(sheet.has_column(name) for sheet in sheets)]
    candidates = {
        "site": [name for name in shared if comparable(name) in forgotten_site.USUAL_NAMES],
        "episode": suggestions.named_for("episode", shared),
    }
    return {role: names[0] for role, names in candidates.items() if names}


def _columns(sheets: Sequence[tuple[str, Sheet]], roles: Json) -> dict[str, Column]:
    """Return the columns, by their name in the first file with them or in `roles`."""
    first_names = {comparable(name): name for name in roles.values()}
    keys = [roles.get("site"), roles.get("episode")]
    columns: dict[str, Column] = {}
    for source, sheet in sheets:
        if not sheet.frame.height:
            continue
        sheet.site = roles.get("site")
        sheet.episode = roles.get("episode")
        sheet.number_columns = survey.named_columns(sheet)
        sites = _sites(source, sheet)
        for written in sheet.number_columns:
            name = first_names.setdefault(comparable(written), written)
            found = survey.surveyed(sheet, name, is_key=name in keys)
            columns.setdefault(name, Column(name)).pieces.append((sites, found))
    return columns


def _sites(source: str, sheet: Sheet) -> pl.Series:
    if sheet.site is None:
        return pl.repeat(source, sheet.frame.height, eager=True)
    sites = survey.surveyed(sheet, sheet.site, is_key=True).values.fill_null(NO_SITE)
    limits.check_sites(sites.n_unique())
    return sites
