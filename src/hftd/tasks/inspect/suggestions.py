"""The options of a fit that the columns suggest, and what that fit would say of the files."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from hftd.errors import InputError, listing
from hftd.logs.account import Account
from hftd.logs.columns import Kind
from hftd.logs.identifiers import NAMED_LIKE_AN_ID
from hftd.logs.options import EpisodeOptions
from hftd.logs.reading import TypedLog
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.roles import LogFormat, typed_file
from hftd.logs.sheets import Sheet, comparable
from hftd.logs.spellings import level_names
from hftd.logs.survey import Holds
from hftd.logs.vocabularies import Vocabularies
from hftd.options.fit import FitOptions
from hftd.settings.flag_text import joined
from hftd.tasks.inspect.columns import Column
from hftd.types import Json

# For each role, its usual names from the likeliest.
USUAL_NAMES = {
    "episode": "episode ep trajectory stay admission patient subject customer trip session case id",
    "order": "step t timestep timestamp time datetime date visit day week month",
    "reward": "reward r cost outcome",
    "terminal": "terminal terminated done",
    "truncated": "truncated",
    "amount": "amount revenue sales spend spent price",
}
MAY_HOLD: dict[str, set[Holds]] = {
    "order": {"numbers", "flags", "times", "durations"},
    "reward": {"numbers", "flags"},
    "terminal": {"flags"},
    "truncated": {"flags"},
}
NAMED_LIKE_A_CODE = r"(?i)(^|[\W_])(code|type|class|category|group|zip|icd\d*)$"
# A category with more levels needs a ridge, or is an ID.
MOST_LEVELS = 50
ROLES = ("site", "episode", "order", "reward", "terminal", "truncated")


def named_for(role: str, names: Collection[str]) -> list[str]:
    """The columns that are named like this role's, from the likeliest."""
    bare = {
        name: re.sub(r"[ _]?(id|no|nr|number)$(?<=...)", "", comparable(name)) for name in names
    }
    return [name for usual in USUAL_NAMES[role].split() for name in names if bare[name] == usual]


def suggested(columns: Mapping[str, Column], given: Json) -> Json:
    """`given` has what the user has said, and the columns of sites and episodes."""
    options = dict(given)
    for role, allowed in MAY_HOLD.items():
        free = [name for name in columns if name not in options.values()]
        candidates = named_for(role, free)
        if role == "order":
            candidates += [name for name in free if columns[name].holds == {"times"}]
        fitting = [
            name
            for name in candidates
            if columns[name].is_labelled or columns[name].holds <= {*allowed, "unreadable"}
        ]
        if fitting and role not in options:
            options[role] = fitting[0]
    if "order" not in given and (of_events := _as_events(columns, options)):
        return of_events
    others = [column for name, column in columns.items() if name not in options.values()]
    features = [column for column in others if _may_be_a_feature(column)]
    options["features"] = [column.name for column in features]
    options["categorical"] = [column.name for column in features if _has_codes(column)]
    return {key: value for key, value in options.items() if value != []} | given


def _as_events(columns: Mapping[str, Column], options: Json) -> Json | None:
    """Return the options for an event table, if rows have an episode, a date and an amount."""
    amounts = [name for name in named_for("amount", columns) if columns[name].holds == {"numbers"}]
    is_dated = "order" in options and columns[options["order"]].holds == {"times"}
    has_steps = not options.keys().isdisjoint(["reward", "terminal", "truncated"])
    if has_steps or not (amounts and is_dated and "episode" in options):
        return None
    others = {key: value for key, value in options.items() if key != "order"}
    return others | {"time": options["order"], "reward": amounts[0]}


def _may_be_a_feature(column: Column) -> bool:
    distinct = column.counts.select("label", "number").n_unique()
    if not column.holds or column.holds & {"times", "unreadable"} or distinct < 2:
        return False
    if "levels" in column.holds or _has_codes(column):
        return distinct <= MOST_LEVELS
    return not re.search(NAMED_LIKE_AN_ID, column.name)


def _has_codes(column: Column) -> bool:
    """Tell whether it is a category that would be read as numbers, in some file at least."""
    is_code = column.has_codes or bool(re.search(NAMED_LIKE_A_CODE, column.name))
    return bool(column.holds & {"numbers", "flags"}) and (is_code or "levels" in column.holds)


def open_options(options: Json, warnings: Sequence[str]) -> list[str]:
    """Return the options that any fit needs, and those on reading that a warning asks for."""
    needed = ["reward", "gamma", *([] if "terminal" in options else ["ends"])]
    if "time" in options:
        needed = ["until", "horizon", "gamma"]
    keys = {FitOptions.flag(key): key for key in ReadingOptions.declared()}
    # A warning may name several options, of which one is enough.
    named = (re.search("|".join(keys), warning) for warning in warnings)
    needed += [keys[flag[0]] for flag in named if flag]
    return [key for key in dict.fromkeys(needed) if key not in options]


def command(paths: Sequence[str], options: Json, open_keys: Sequence[str]) -> str:
    words = ["hftd", "fit", *paths]
    for key, value in options.items():
        for text in _as_typed(value):
            words += [FitOptions.flag(key), text]
    placeholders = (
        f"{FitOptions.flag(key)} {FitOptions.declared()[key].metavar or key.upper()}"
        for key in open_keys
    )
    return " ".join([shlex.join(words), *placeholders])


def _as_typed(value: Any) -> list[str]:
    """Return the text after each of an option's flags."""
    if not isinstance(value, dict):
        return [joined(value, ",") if isinstance(value, list) else value]
    return [
        f"{column}={','.join(joined(pair, ':') for pair in names.items())}"
        for column, names in value.items()
    ]


def warnings(
    sheets: Sequence[tuple[str, Sheet]],
    columns: Mapping[str, Column],
    options: Json,
    reading: ReadingOptions,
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
    if "time" in options:
        del roles["episode"]  # Its events need not stand together.
    episodes = EpisodeOptions.model_construct(**roles, ends="terminal", missing="impute")
    states: dict[str, Kind] = dict.fromkeys(categories, "labels")
    log_format = LogFormat(episodes, states, reading, shrinks_levels=True)
    account = Account()
    try:
        files = (typed_file(source, sheet, log_format) for source, sheet in filled)
        logs = TypedLog.of_whole(files, log_format).site_logs(account)
    except InputError as error:
        yield str(error).partition("\n")[0]
        logs = []
    account.files = [sheet.account for _, sheet in filled]
    yield from account.warning_texts
    rows = {log.name: log.rows for log in logs}
    for name in categories if logs else ():
        if name in logs[0].writing.kept_apart:
            continue
        written = {log.name: getattr(log.columns[name], "levels", []) for log in logs}
        everywhere = {level for levels in written.values() for level in levels}
        names = level_names({name: everywhere}, ())
        vocabularies = Vocabularies(name, written, rows, names.get(name, {}))
        try:
            vocabularies.require_alike()
        except InputError as error:
            yield str(error)
        else:
            yield from vocabularies.warnings()
