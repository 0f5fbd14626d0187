"""The files of a log, typed whole or in pieces."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from hftd.logs import forgotten_site
from hftd.logs.large_files import large_file
from hftd.logs.roles import LogFormat, TypedFile, typed_file
from hftd.logs.sheets import Sheet, Wanted, find_column
from hftd.logs.sources import Source, TableFile, files_of, is_path, read_whole
from hftd.logs.witnesses import ALL_PIECES, AlikeReading, Deciding, Share
from hftd.runtime.spill import Spill


@dataclass(frozen=True)
class LogFile:
    """One of a log's tables.

    Attributes:
        site: Its source's name, which is that of its site unless a column names those.
        is_one_of_several: Whether the log has other sources.
    """

    table: TableFile
    site: str
    is_one_of_several: bool

    def typed_pieces(
        self,
        log_format: LogFormat,
        spill: Spill,
        deciding: Deciding = (),
        share: Share = ALL_PIECES,
    ) -> Iterator[TypedFile]:
        """Yield this share of its pieces. Raises `Unsettled`. A small file is one piece."""
        settled = _settled_columns(log_format)
        optional = [*settled, *(forgotten_site.USUAL_NAMES if _seeks_site(log_format) else ())]
        # A policy's function may use any column, and any row.
        is_whole = bool(log_format.functions) and is_path(self.table.source)
        wanted = Wanted(log_format.columns, optional, is_whole)
        large = None if is_whole else large_file(self.table, wanted, log_format.reading, spill)
        if large:
            alike = AlikeReading(partial(self.typed, log_format=log_format), _first_rows)
            for typed, witnesses in alike.pieces(large, deciding, share):
                yield replace(typed, table=typed.table.slice(witnesses))
                del typed  # Its cells need not stay in memory while the next is read.
        elif share.reader == 0:
            sheet = read_whole(self.table, wanted, log_format.reading)
            if is_whole and sheet.frame.height:
                sheet.drop(sheet.frame.select(pl.all_horizontal(pl.all().is_null())).to_series())
            yield self.typed(sheet, log_format)

    def typed(self, sheet: Sheet, log_format: LogFormat) -> TypedFile:
        # A policy's function gets a data frame as the user gave it.
        frame = None if is_path(self.table.source) else self.table.source
        if self.is_one_of_several and frame is not None:
            sheet.account.name = f"The data frame '{self.site}'"
        if not sheet.frame.height:
            return TypedFile(sheet, pl.DataFrame())
        for column in _settled_columns(log_format):
            find_column(sheet.name, sheet.header, column)
        file = typed_file(self.site, sheet, log_format, frame)
        if not _seeks_site(log_format):
            return file
        used = log_format.columns
        pairs = forgotten_site.likely_sites(sheet, file.table, used, self.is_one_of_several)
        return replace(file, likely_sites=pairs)


def log_files(sources: Mapping[str, Source]) -> list[LogFile]:
    return [
        LogFile(table, name, len(sources) > 1)
        for name, source in sources.items()
        for table in files_of(source)
    ]


def typed_files(sources: Mapping[str, Source], log_format: LogFormat) -> Iterator[TypedFile]:
    """Yield each file whole."""
    for file in log_files(sources):
        yield from file.typed_pieces(log_format, Spill())


def _first_rows(file: TypedFile, rows: int) -> pl.DataFrame:
    return file.table.head(rows)


def _seeks_site(log_format: LogFormat) -> bool:
    return log_format.episodes.site is None and not log_format.one_site


def _settled_columns(log_format: LogFormat) -> list[str]:
    """A site of a study has only some of the columns that the options may name."""
    return [] if log_format.one_site else list(log_format.reading.settled_columns)
