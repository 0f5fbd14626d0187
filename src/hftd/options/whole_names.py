"""Column names that hold a comma or a colon, at which a flag's text has been split."""

import re
from collections.abc import Callable, Sequence
from typing import TypeVar

from hftd.logs.sheets import MissingColumnError, comparable
from hftd.options.fit import FitOptions

Read = TypeVar("Read")
_MOST_PIECES = 8


def with_whole_names(
    options: FitOptions, read: Callable[[FitOptions], Read]
) -> tuple[FitOptions, Read]:
    """Reads, and reads again if a missing column turns out to be a piece of one that is there."""
    try:
        return options, read(options)
    except MissingColumnError as error:
        mended = _rejoined_options(options, error.header)
        if mended == options:
            raise
    return mended, read(mended)


def _rejoined_options(options: FitOptions, header: Sequence[str]) -> FitOptions:
    columns = {_squeezed(name): name.strip() for name in header}
    values = options.as_json()
    for key in ("features", "categorical"):
        values[key] = _rejoined(values[key], ",", columns)
    values["interactions"] = [_rejoined(own, ":", columns) for own in values["interactions"]]
    for tiles in values["tiles"]:
        tiles["columns"] = _rejoined(tiles["columns"], ":", columns)
    return options.checked(values)


def _rejoined(pieces: list[str], separator: str, columns: dict[str, str]) -> list[str]:
    """The longest run of pieces that is a column becomes one, unless each is a column too."""
    names = []
    start = 0
    while start < len(pieces):
        runs = (pieces[start : start + length] for length in range(_MOST_PIECES, 1, -1))
        wholes = (
            run
            for run in runs
            if _squeezed(separator.join(run)) in columns
            and not all(_squeezed(piece) in columns for piece in run)
        )
        run = next(wholes, None)
        names.append(columns[_squeezed(separator.join(run))] if run else pieces[start])
        start += len(run) if run else 1
    return names


def _squeezed(name: str) -> str:
    return re.sub(r" ?([,:]) ?", r"\1", comparable(name))
