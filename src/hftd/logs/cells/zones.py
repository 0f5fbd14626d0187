"""Time zones, by name or by offset, and the hours that a change of the clocks repeats."""

import re

import polars as pl

HOUR = 3600 * 10**6
# No zone is further ahead of UTC, or behind it.
MOST_AHEAD = 14 * HOUR
MOST_BEHIND = 12 * HOUR
WRITE_OFFSETS = "Write the times in UTC, or with offsets like +01:00."
NO_MOMENT = (
    "is not one moment: its time zone is unknown, or the clocks changed then. "
    f"{WRITE_OFFSETS} If the rows are in sequence, leave out --order."
)
_EVERYWHERE: dict[str, float] = {"UTC": 0, "GMT": 0}
# Hours east of Greenwich. CST or BST is another zone elsewhere, so a column must keep to a region.
_REGIONS: tuple[dict[str, float], ...] = (
    {"WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2, "EET": 2, "EEST": 3},
    {"NST": -3.5, "NDT": -2.5, "AST": -4, "ADT": -3, "EST": -5, "EDT": -4, "CST": -6, "CDT": -5}
    | {"MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10},
    {"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13},
)
_NAME = r"[A-Z][a-z]+(?:/[A-Za-z_-]+)+|[A-Z]{3,4}"
_AFTER_CLOCK = rf"(:\d\d(?:\.\d+)?(?: ?[AP]M)?) ?\[?({_NAME})\]?( |$)"
_NAME_AFTER_OFFSET = rf"([+-]\d\d:?\d\d) ?[\[(]?({_NAME})[\])]?$"
_OFFSET = r":\d\d(\.\d+)? ?([+-]\d\d|Z$)"
# One zone for each set of dates and hours at which clocks go back.
_CHANGING_CLOCKS = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Asia/Jerusalem", "Asia/Beirut"),
    *("America/New_York", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Africa/Cairo", "Asia/Tehran", "Australia/Sydney", "Pacific/Auckland"),
)


def names_in(text: pl.Series) -> pl.Series:
    """Each cell's zone, or null. One that also has an offset needs none."""
    names = text.str.extract(_AFTER_CLOCK, 2)
    return names.set(has_offset(text), None)


def has_offset(text: pl.Series) -> pl.Series:
    return text.str.contains(_OFFSET)


def without_names(text: pl.Series) -> pl.Series:
    return text.str.replace(_NAME_AFTER_OFFSET, "${1}").str.replace(_AFTER_CLOCK, "${1}${3}")


def format_without_name(date_format: str) -> str:
    return re.sub(r" ?\[?%Z\]?", "", date_format)


def unknown_names(names: pl.Series) -> list[str]:
    """The abbreviations whose offsets cannot be told."""
    short = {name for name in names.drop_nulls().unique() if "/" not in name}
    outside = [sorted(short - {*_EVERYWHERE, *region}) for region in _REGIONS]
    return min(outside, key=len)


def in_utc(local: pl.Series, names: pl.Series) -> pl.Series:
    """Microseconds. A time that a clock change makes ambiguous or skips becomes null."""
    hours = {name: zone for region in (_EVERYWHERE, *_REGIONS) for name, zone in region.items()}
    offsets = {name: round(offset * HOUR) for name, offset in hours.items()}
    moments = local - names.replace_strict(offsets, default=0, return_dtype=pl.Int64)
    for zone in names.filter(names.str.contains("/")).unique():
        moments = localised(local, zone).zip_with(names.eq_missing(zone), moments)
    return moments


def localised(local: pl.Series, zone: str) -> pl.Series:
    """Return what `in_utc` does, for times that are all of one zone."""
    try:
        zoned = local.cast(pl.Datetime("us")).dt.replace_time_zone(
            zone, ambiguous="null", non_existent="null"
        )
    except pl.exceptions.PolarsError:
        return local.clear(len(local))
    return zoned.dt.epoch("us")


def came_twice(hours: pl.Series) -> pl.Series:
    """Tell which local hours, counted from 1970, came twice somewhere as the clocks went back."""
    distinct = hours.unique()
    times = (distinct * HOUR).cast(pl.Datetime("us"))
    is_repeated = pl.repeat(False, len(distinct), eager=True)
    for zone in _CHANGING_CLOCKS:
        once = times.dt.replace_time_zone(zone, ambiguous="null", non_existent="null")
        ever = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
        is_repeated |= once.is_null() & ever.is_not_null()
    return hours.is_in(distinct.filter(is_repeated).implode())
