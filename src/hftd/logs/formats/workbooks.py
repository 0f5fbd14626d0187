"""Excel and OpenDocument workbooks."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import fastexcel
import polars as pl

from hftd.errors import InputError, listing, suggestion
from hftd.logs.formats.workbook_layout import Layout, layouts
from hftd.logs.sheets import Sheet, Wanted, empty_rows, header_score

# As text, such a number could be one with a thousands mark.
_THREE_DECIMALS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


class _Header(NamedTuple):
    score: tuple[int, int]
    title: str
    row: int
    names: list[str]


def read_workbook(name: str, data: bytes, wanted: Wanted, title: str | None) -> Sheet:
    sheets = layouts(name, data, title)
    try:
        book = fastexcel.read_excel(data)
        if title is not None and title not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet '{title}'. {suggestion(title, book.sheet_names)}"
            )
        header = _likeliest_header(name, sheets, wanted)
        if header is None:
            return Sheet.of(name, "workbook", [], pl.DataFrame())
        return _Body(name, book, header, sheets[header.title]).sheet(wanted)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a spreadsheet: {reason}") from error


def _likeliest_header(name: str, sheets: Mapping[str, Layout], wanted: Wanted) -> _Header | None:
    headers = [
        _Header(header_score(names, wanted.names), title, row, names)
        for title, layout in sheets.items()
        for row, names in layout.possible_headers()
    ]
    best = max(headers, key=lambda header: header.score, default=None)
    hits = best.score[0] if best else 0
    rivals = list(dict.fromkeys(row.title for row in headers if row.score[0] == hits > 0))
    if len(rivals) > 1:
        raise InputError(
            f"In {name}, the sheets {listing(rivals)} all have these columns. Choose one "
            "with --sheet."
        )
    return best


class _Body(NamedTuple):
    """The rows below a header. The library gives each column of them one type."""

    name: str
    book: Any
    header: _Header
    layout: Layout

    def sheet(self, wanted: Wanted) -> Sheet:
        names = self.header.names
        columns = self._typed(wanted)
        self._restore_numbers(columns, wanted.positions(self.name, names))
        # A merged cell does not make a row of one that is empty otherwise.
        is_empty = empty_rows(pl.DataFrame(list(columns.values())))
        unmerged = self.layout.unmerged(columns, self.header.row + 1)
        frame = pl.DataFrame(
            {str(position): column for position, column in sorted((columns | unmerged).items())}
        )
        style = f"workbook, sheet '{self.header.title}'"
        sheet = Sheet.of(self.name, style, names, frame, self.header.row + 2)
        sheet.merged = set(unmerged)
        if self.header.row:
            sheet.account.style.append(f"header in row {self.header.row + 1}")
        if unmerged:
            sheet.account.style.append("merged cells")
        if len(names) > 1:
            sheet.drop(is_empty)
        sheet.declared_totals = [row + 1 for row in self.layout.totals]
        return sheet

    def _typed(self, wanted: Wanted) -> dict[int, pl.Series]:
        everything = range(len(self.header.names))
        try:
            return self._columns(everything)
        except fastexcel.UnsupportedColumnTypeCombinationError:
            used = wanted.positions(self.name, self.header.names)
            return self._columns(everything, "string") | self._typed_or_mixed(used)

    def _typed_or_mixed(self, positions: list[int]) -> dict[int, pl.Series]:
        """Each attempt parses the whole sheet, so a column without one type is found by halves."""
        try:
            return self._columns(positions)
        except fastexcel.UnsupportedColumnTypeCombinationError:
            if not (half := len(positions) // 2):
                return {positions[0]: self._mixed(positions[0])}
            return self._typed_or_mixed(positions[:half]) | self._typed_or_mixed(positions[half:])

    def _mixed(self, position: int) -> pl.Series:
        """Durations among other cells, such as a description, become text with their unit."""
        text = self._columns([position], "string")[position]
        durations = self._columns([position], "duration")[position]
        seconds = durations.dt.total_seconds(fractional=True).cast(pl.String)
        return (seconds + " seconds").fill_null(text).alias(text.name)

    def _restore_numbers(self, columns: dict[int, pl.Series], positions: list[int]) -> None:
        """Restore the digits of numbers among text, which the library cuts to nine decimals."""
        texts = [position for position in positions if columns[position].dtype == pl.String]
        mixed = [text for text in texts if columns[text].cast(pl.Float64, strict=False).count()]
        numbers = self._columns(mixed, "float")
        # Text that looks like a number is converted to one too, but never to a flag.
        for position, flags in self._columns(mixed, "boolean").items():
            text = columns[position]
            is_number = flags.is_not_null() & ~text.is_in(["true", "false"]).fill_null(True)
            exact = numbers[position].cast(pl.String).str.strip_suffix(".0")
            exact = exact.str.replace(_THREE_DECIMALS, "${1}e+0")
            columns[position] = exact.zip_with(is_number, text)

    def _columns(self, positions: Sequence[int], dtype: str | None = None) -> dict[int, pl.Series]:
        if not positions:
            return {}
        loaded = self.book.load_sheet(
            self.header.title,
            header_row=None,
            skip_rows=self.header.row + 1,
            schema_sample_rows=None,
            use_columns=lambda column: column.index in positions,
            dtypes=dtype,
        )
        return dict(zip(positions, loaded.to_polars(), strict=True))
