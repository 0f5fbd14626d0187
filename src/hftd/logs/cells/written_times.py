"""A column of dates or times in text: the reading that fits it, and any rivals that do too."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from hftd.errors import InputError
from hftd.logs.account import quoted
from hftd.logs.cells import dates, zones
from hftd.logs.cells.dates import Positions, Rival
from hftd.logs.cells.text import faulty_cell
from hftd.logs.sheets import Sheet

_HALF_A_CENTURY = 50 * 365 * dates.DAY
# Days that are taken for years give at least so many, and twice as many as there really are.
_IMPLAUSIBLE_YEARS = 4
_DAY_OR_MONTH = (
    "the day or the month may come first. Give --date-format, such as '%d/%m/%Y' or '%m/%d/%Y'."
)
_YEAR_FIRST_OR_LAST = (
    "the year may come first or last. Give --date-format, such as '%y-%m-%d' or '%d-%m-%y'."
)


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
        given = self.sheet.reading.date_format or None
        local = self._distinct
        zone_names = local.clear(len(local))
        if given is None or "%Z" in given:
            zone_names = zones.names_in(local)
            local = zones.without_names(local)
        readings = self._complete(dates.readings(local, given and zones.format_without_name(given)))
        way, moments = next(iter(readings.items()))
        scale = dates.scale_of(way, given)
        others = self._other_dates(readings) | self._other_century(moments)

        has_zone = zone_names.is_not_null() | zones.has_offset(local)
        if self.sheet.reading.time_zone and scale == "dates":
            zone_names = zone_names.set(~has_zone, self.sheet.reading.time_zone)
            has_zone = has_zone | True
        elif has_zone.any() and not has_zone.all():
            others |= self._other_zones(moments, has_zone)
        rivals = {
            name: Rival(self._by_row(self._in_utc(values, zone_names)), scale, doubt)
            for name, (values, doubt) in others.items()
        }
        description = f"{way}, with time zones" if has_zone.any() else way
        values = self._by_row(self._in_utc(moments, zone_names))
        return Positions(values, scale, description, has_zone.any(), rivals)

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

    def _other_dates(self, readings: dict[str, pl.Series]) -> dict[str, tuple[pl.Series, str]]:
        (_, moments), *others = readings.items()
        rivals = {}
        for way, values in others:
            if values.equals(moments):
                continue
            unclear = f"in dates like '{self._distinct.filter(values != moments)[0]}'"
            if way != dates.SHORT_YEAR_FIRST:
                rivals[way] = values, f"{unclear}, {_DAY_OR_MONTH}"
            elif not self._has_the_year_last(moments, values):
                rivals[way] = values, f"{unclear}, {_YEAR_FIRST_OR_LAST}"
        return rivals

    def _has_the_year_last(self, year_last: pl.Series, year_first: pl.Series) -> bool:
        """Nearly any date like 30-11-23 fits both ways, so only the file as a whole can tell.

        It can never tell that the year comes first: rows that are sorted as text look like that.
        """
        years, other_years = (
            moments.cast(pl.Datetime("us")).dt.year().n_unique()
            for moments in (year_last, year_first)
        )
        if other_years < max(_IMPLAUSIBLE_YEARS, 2 * years):
            return False
        return self._is_in_sequence(year_last) and not self._is_in_sequence(year_first)

    def _is_in_sequence(self, moments: pl.Series) -> bool:
        """Tell whether time runs one way within all episodes, as the file has their rows."""
        names = filter(None, [self.sheet.site, self.sheet.episode])
        keys = {f"key {index}": self.sheet.column(name) for index, name in enumerate(names)}
        table = pl.DataFrame({"moment": self._by_row(moments), **keys})
        steps = pl.col("moment").diff().over(list(keys)) if keys else pl.col("moment").diff()
        return not table.select((steps < 0).any() & (steps > 0).any()).item()

    def _other_century(self, moments: pl.Series) -> dict[str, tuple[pl.Series, str]]:
        """Years of two digits lie from 1970 to 2069, which puts 69 far after 70."""
        given = self.sheet.reading.date_format
        if not ("%y" in given if given else self._distinct.str.contains(dates.SHORT_YEAR).any()):
            return {}
        ordered = moments.sort()
        after_the_gap = ordered.filter(ordered.diff() > _HALF_A_CENTURY)
        if after_the_gap.is_empty():
            return {}
        is_late = moments >= after_the_gap[0]
        earlier = moments.cast(pl.Datetime("us")).dt.offset_by("-100y").dt.epoch("us")
        doubt = (
            f"'{self._distinct.filter(is_late)[0]}' may be of this century or the last. Write the "
            "years in full. If the rows are in sequence, leave out --order."
        )
        return {"the last century": (earlier.zip_with(is_late, moments), doubt)}

    def _other_zones(
        self, moments: pl.Series, has_zone: pl.Series
    ) -> dict[str, tuple[pl.Series, str]]:
        doubt = (
            f"'{self._distinct.filter(~has_zone)[0]}' has no time zone, but other times have. "
            "Give --time-zone, such as UTC or Europe/Berlin."
        )
        shifts = {"far east": -zones.MOST_AHEAD, "far west": zones.MOST_BEHIND}
        return {
            name: (moments.zip_with(has_zone, moments + shift), doubt)
            for name, shift in shifts.items()
        }

    def _in_utc(self, local: pl.Series, zone_names: pl.Series) -> pl.Series:
        if not zone_names.count():
            return local
        if unknown := zones.unknown_names(zone_names):
            if zone_names.n_unique() == 1:
                return local  # Whatever its offset is, it does not change the order.
            raise self._faulty(
                zone_names.is_in(unknown),
                f"has a time zone, {quoted(unknown)}, whose offset cannot be told. "
                f"{zones.WRITE_OFFSETS}",
            )
        moments = zones.in_utc(local, zone_names)
        if moments.has_nulls():
            raise self._faulty(moments.is_null(), zones.NO_MOMENT)
        return moments

    def _by_row(self, values: pl.Series) -> pl.Series:
        return self.text.replace_strict(self._distinct, values, default=None, return_dtype=pl.Int64)

    def _faulty(self, distinct: pl.Series, fault: str) -> InputError:
        cells = self._distinct.filter(distinct).implode()
        return faulty_cell(self.sheet, self.name, self.text.is_in(cells), fault)
