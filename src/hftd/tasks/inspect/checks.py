"""What a fit would say about the files taken together."""

from collections.abc import Iterator, Mapping, Sequence

from hftd.errors import InputError, listing
from hftd.logs.account import Account
from hftd.logs.columns import Kind
from hftd.logs.options import EpisodeOptions, ReadingOptions
from hftd.logs.reading import site_logs
from hftd.logs.roles import LogFormat, typed_file
from hftd.logs.sheets import Sheet
from hftd.logs.spellings import level_names
from hftd.logs.vocabularies import Vocabularies
from hftd.tasks.inspect.columns import Column
from hftd.types import Json

ROLES = ("site", "episode", "order", "terminal", "truncated")


def warnings(
    sheets: Sequence[tuple[str, Sheet]], columns: Mapping[str, Column], options: Json
) -> Iterator[str]:
    """`sheets` come with the names of their sources, and `options` are the suggested ones."""
    filled = [(source, sheet) for source, sheet in sheets if sheet.frame.height]
    for name, column in columns.items():
        yield from filter(None, [column.problem])
        if lacking := [sheet.name for _, sheet in filled if not sheet.has_column(name)]:
            yield f"There is no column '{name}' in {listing(lacking)}. A fit cannot use it."
    categories = [
        name
        for name in options.get("features", [])
        if "levels" in columns[name].holds or name in options.get("categorical", [])
    ]
    roles = {role: options[role] for role in ROLES if role in options}
    # Any reward will do, since only the roles and the levels are looked at.
    episodes = EpisodeOptions.model_construct(**roles, ends="terminal", missing="impute")
    states: dict[str, Kind] = dict.fromkeys(categories, "labels")
    log_format = LogFormat(episodes, states, ReadingOptions(), shrinks_levels=True)
    account = Account()
    try:
        files = (typed_file(source, sheet, log_format) for source, sheet in filled)
        logs = site_logs(files, log_format, account)
    except InputError as error:
        yield str(error).partition("\n")[0]
        logs = []
    account.files = [sheet.account for _, sheet in filled]
    yield from account.warnings
    rows = {log.name: log.rows for log in logs}
    for name in categories if logs else ():
        written = {log.name: getattr(log.columns[name], "levels", []) for log in logs}
        everywhere = {level for levels in written.values() for level in levels}
        names = level_names({name: everywhere}, logs[0].writing.kept_apart)
        yield from Vocabularies(name, written, rows, names.get(name, {})).warnings()
