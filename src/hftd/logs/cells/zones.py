"""Time zones that are written by name. Polars would skip a name, and so misorder a clock change."""

import re

import polars as pl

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
    hours = {name: own for region in (_EVERYWHERE, *_REGIONS) for name, own in region.items()}
    offsets = {name: round(own * 3600e6) for name, own in hours.items()}
    moments = local - names.replace_strict(offsets, default=0, return_dtype=pl.Int64)
    for zone in names.filter(names.str.contains("/")).unique():
        try:
            zoned = local.cast(pl.Datetime("us")).dt.replace_time_zone(
                zone, ambiguous="null", non_existent="null"
            )
        except pl.exceptions.PolarsError:
            zoned = local.clear(len(local)).cast(pl.Datetime("us"))
        moments = zoned.dt.epoch("us").zip_with(names.eq_missing(zone), moments)
    return moments
