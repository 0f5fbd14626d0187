"""The refusal of an order that may be misread: one that another reading of its cells would change.

Only the order within each episode bears on an answer, so nothing else is compared.
"""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from hftd.errors import InputError
from hftd.logs.cells import zones
from hftd.logs.cells.dates import CLOCK, DAY, Positions, Rival
from hftd.logs.reading_options import ReadingOptions
from hftd.logs.sequence import Steps
from hftd.types import Bools, Ints

# Even where the file agrees, so long a gap between two times of day is likelier a night.
_LONGEST_DAY = 18 * zones.HOUR
_CLOCKS_CHANGE_BEFORE = 4 * zones.HOUR


def rival_role(way: str) -> str:
    """Return the name, in a typed table, of the order as it is read in this other way."""
    return f"order as {way}"


@dataclass(frozen=True)
class OrderCheck:
    """`orders` says how each file's order `column` was read."""

    steps: Steps
    orders: Mapping[int, Positions]
    column: str
    reading: ReadingOptions

    def require_certain(self) -> None:
        self._within_files()
        self._across_files()
        if not self.reading.day_starts:
            self._past_midnight()
        if self.reading.date_format is None:
            self._past_midnight_as_numbers()
        self._changed_clocks()

    @cached_property
    def _table(self) -> pl.DataFrame:
        return self.steps.rows.table

    @cached_property
    def _gaps(self) -> Ints:
        """From the row before to each row."""
        return self._table["order"].diff().fill_null(0).to_numpy()

    def _within_files(self) -> None:
        for way in dict.fromkeys(way for order in self.orders.values() for way in order.rivals):
            is_no_later = (self._table[rival_role(way)].diff() <= 0).fill_null(False).to_numpy()
            if (moved := is_no_later & self.steps.in_one_file & (self._gaps > 0)).any():
                file = self._table["file"][int(np.argmax(moved))]
                raise self._refusal(moved, self.orders[file].rivals[way].doubt)

    def _across_files(self) -> None:
        """Require an episode that goes on in another file to count time alike in both."""
        later = np.flatnonzero(self.steps.across_files)
        files = self._table["file"].to_numpy()
        crossings = pl.DataFrame({"from": files[later - 1], "to": files[later], "at": later})
        for (before, after), steps in crossings.group_by("from", "to", maintain_order=True):
            one = self.orders[before]
            other = self.orders[after]
            names = [self.steps.rows.account.files[file].name for file in (before, after)]
            both = f"Episodes have rows in {names[0]} and in {names[1]}, and '{self.column}'"
            read_as = (
                f"is read as {one.description} in the one and as {other.description} in the other"
            )
            at = steps["at"].to_numpy()
            if one.scale != other.scale:
                raise InputError(f"{both} {read_as}. Write it alike, or give --date-format.")
            if one.zoned != other.zoned and (self._gaps[at] <= zones.MOST_AHEAD).any():
                raise InputError(
                    f"{both} has a time zone in one of them only. Give --time-zone for the other."
                )
            pairs = itertools.product(self._readings(one, at - 1), self._readings(other, at))
            for earlier, next_one in itertools.islice(pairs, 1, None):
                if earlier.scale == next_one.scale and (next_one.values <= earlier.values).any():
                    raise InputError(f"{both} is unclear: {earlier.doubt or next_one.doubt}")

    def _readings(self, order: Positions, rows: Ints) -> Iterator[Rival]:
        """Yield some rows of one file as they were read, and then in each other way."""
        yield Rival(self._table["order"].gather(rows), order.scale, "")
        for way, rival in order.rivals.items():
            yield rival._replace(values=self._table[rival_role(way)].gather(rows))

    def _past_midnight(self) -> None:
        if not (clocks := [file for file, order in self.orders.items() if order.scale == CLOCK]):
            return
        steps = self.steps
        is_odd = steps.goes_on & (self._gaps > np.where(steps.forward, _LONGEST_DAY, DAY // 2))
        is_odd |= steps.against_their_file
        if steps.are_rotations:
            is_odd |= steps.back
        if steps.forward.any():
            is_early = (self._table["order"] < _CLOCKS_CHANGE_BEFORE).to_numpy()
            is_odd |= steps.back & is_early & (self._gaps < zones.HOUR)
        if (is_odd := is_odd & self._table["file"].is_in(clocks).to_numpy()).any():
            raise self._refusal(
                is_odd,
                "it has times without dates, and this row's episode may pass midnight or a change "
                "of the clocks. If the rows are in sequence, leave out --order. Otherwise give "
                "--day-starts: 12:00 for nights, or 00:00 if no episode passes midnight.",
            )

    def _past_midnight_as_numbers(self) -> None:
        """Times like 2330 and 30 may be written without their colon."""
        are_numbers = all(order.scale == "numbers" for order in self.orders.values())
        if not (are_numbers and self.steps.back.any()):
            return
        times = self._table["order"]
        if times.dtype == pl.Int128 or not (
            times.is_between(0, 2400).all() and (times % 100 < 60).all()
        ):
            return
        if (is_odd := self.steps.back & (self._gaps > 1200)).any():
            raise self._refusal(
                is_odd,
                "its numbers may be times of day that pass midnight. If so, give --date-format "
                "%H%M and --day-starts 12:00. If they are plain numbers, give --date-format ''.",
            )

    def _changed_clocks(self) -> None:
        """Two rows in an hour that came twice are in order only if their file bears that out."""
        local = [
            file
            for file, order in self.orders.items()
            if order.scale == "dates" and not order.zoned
        ]
        steps = self.steps
        if not local or not (close := steps.goes_on & (self._gaps < zones.HOUR)).any():
            return
        is_tied = close & (self._gaps == 0)
        if steps.run_one_way and not is_tied.any():
            return
        later = np.flatnonzero(close & self._table["file"].is_in(local).to_numpy())
        hour, hour_before = (
            self._table["order"].gather(at) // zones.HOUR for at in (later, later - 1)
        )
        is_repeated = (hour == hour_before) & zones.came_twice(hour)
        is_odd = np.zeros(len(close), bool)
        is_odd[later[is_repeated.to_numpy()]] = True
        against = steps.back if 2 * steps.back.sum() <= steps.in_one_file.sum() else steps.forward
        is_odd &= is_tied | np.isin(steps.episode, steps.episode[against])
        if is_odd.any():
            raise self._refusal(
                is_odd,
                "the clocks went back in this hour in some countries, so its times may have come "
                "twice. If the rows are in sequence, leave out --order. If the clocks never "
                "changed, give --time-zone UTC.",
            )

    def _refusal(self, rows: Bools, doubt: str) -> InputError:
        place = self.steps.rows.file_and_row(rows)
        return InputError(f"{place}, column '{self.column}': the order is unclear, since {doubt}")
