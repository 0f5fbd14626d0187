"""A column of dates or times in text: the one reading that fits it, or a message."""

import re
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from hftd.errors import InputError
from hftd.logs.account import quoted
from hftd.logs.cells import dates
from hftd.logs.cells.dates import Positions
from hftd.logs.cells.text import faulty_cell
from hftd.logs.sheets import Sheet

_HALF_A_CENTURY = 50 * 365 * dates.DAY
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


@dataclass(frozen=True)
class WrittenTimes:
    """`text` is the column, stripped and with nulls. Each distinct cell of it is read once."""

    sheet: Sheet
    name: str
    text: pl.Series

    @cached_property
    def _distinct(self) -> pl.Series:
        return self.text.drop_nulls().unique(maintain_order=True)

    def positions(self) -> Positions:
        given = self.sheet.reading.date_format
        local = self._distinct
        zone_names = local.clear(len(local))
        if given is None or "%Z" in given:
            zone_names = names_in(local)
            local = without_names(local)
        readings = self._complete(dates.readings(local, given and format_without_name(given)))
        way, certain = self._likeliest(readings)
        moments = self._in_utc(readings[way], zone_names) if zone_names.count() else readings[way]

        has_zone = zone_names.is_not_null() | has_offset(local)
        if has_zone.any() and not has_zone.all():
            self._warn("only some times have a zone. The others are taken for UTC. Give all one.")
        self._warn_of_century(moments)
        description = f"{way}, with time zones" if has_zone.any() else way
        scale = dates.scale_of(way, given)
        return Positions(self._by_row(moments), scale, description, has_zone.any(), certain)

    def _complete(self, readings: dict[str, pl.Series]) -> dict[str, pl.Series]:
        """Return the readings that every cell fits."""
        if complete := {
            way: reading for way, reading in readings.items() if not reading.has_nulls()
        }:
            return complete
        closest = min(readings.values(), key=lambda values: values.null_count())
        raise self._faulty(
            closest.is_null(),
            "is not a number, nor a date or time like the others. Correct it, or give "
            "--date-format.",
        )

    def _likeliest(self, readings: dict[str, pl.Series]) -> tuple[str, bool]:
        """Return the likeliest reading, and whether its values are certain or only their order."""
        way, *rivals = readings
        values = readings[way]
        rivals = [rival for rival in rivals if not readings[rival].equals(values)]
        reordering = [rival for rival in rivals if not readings[rival].rank().equals(values.rank())]
        if not reordering:
            return way, not rivals
        if reordering[0] != dates.SHORT_YEAR_FIRST:
            raise self._faulty(
                values != readings[reordering[0]],
                "is an ambiguous date, since the day or the month may come first. Give "
                "--date-format, such as '%d/%m/%Y' or '%m/%d/%Y'.",
            )
        return self._by_sequence(way, values, readings[dates.SHORT_YEAR_FIRST])

    def _by_sequence(
        self, way: str, year_last: pl.Series, year_first: pl.Series
    ) -> tuple[str, bool]:
        """Nearly any date like 23-11-30 fits both ways, so only the rows' sequence can tell."""
        first_fits = self._is_in_sequence(year_first)
        if self._is_in_sequence(year_last):
            return way, not first_fits
        # A file that is sorted as text would be in sequence too, so this stays in doubt.
        self._warn(
            f"in dates like '{self._distinct[0]}', the year is taken to come "
            f"{'first' if first_fits else 'last'}. Give --date-format, such as '%y-%m-%d' or "
            "'%d/%m/%y', to be sure."
        )
        return dates.SHORT_YEAR_FIRST if first_fits else way, True

    def _is_in_sequence(self, moments: pl.Series) -> bool:
        """Tell whether time never goes back within an episode, as the file has its rows."""
        names = filter(None, [self.sheet.site, self.sheet.episode])
        keys = {f"key {index}": self.sheet.column(name) for index, name in enumerate(names)}
        table = pl.DataFrame({"moment": self._by_row(moments), **keys})
        steps = pl.col("moment").diff().over(list(keys)) if keys else pl.col("moment").diff()
        return not table.select((steps < 0).any()).item()

    def _in_utc(self, local: pl.Series, zone_names: pl.Series) -> pl.Series:
        if unknown := unknown_names(zone_names):
            if zone_names.n_unique() == 1:
                return local  # Whatever its offset is, it does not change the order.
            raise self._faulty(
                zone_names.is_in(unknown),
                f"has a time zone, {quoted(unknown)}, whose offset cannot be told. Write the times "
                "in UTC, or with offsets like +01:00.",
            )
        moments = in_utc(local, zone_names)
        if moments.has_nulls():
            raise self._faulty(
                moments.is_null(),
                "is not one moment: its time zone is unknown, or the clocks changed then. Write "
                "the times in UTC, or with offsets like +01:00.",
            )
        return moments

    def _warn_of_century(self, moments: pl.Series) -> None:
        has_short_years = self._distinct.str.contains(dates.SHORT_YEAR).any()
        if has_short_years and (moments.sort().diff() > _HALF_A_CENTURY).any():
            self._warn(
                "years of two digits are taken to lie between 1970 and 2069, which puts these "
                "dates far apart. Write the years in full."
            )

    def _by_row(self, values: pl.Series) -> pl.Series:
        return self.text.replace_strict(self._distinct, values, default=None, return_dtype=pl.Int64)

    def _warn(self, text: str) -> None:
        self.sheet.account.warn(self.name, text)

    def _faulty(self, distinct: pl.Series, fault: str) -> InputError:
        cells = self._distinct.filter(distinct).implode()
        return faulty_cell(self.sheet, self.name, self.text.is_in(cells), fault)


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
    offsets = {name: round(offset * 3600e6) for name, offset in hours.items()}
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
