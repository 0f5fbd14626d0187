"""Excel and OpenDocument workbooks."""

import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import fastexcel
import polars as pl

from hftd import limits
from hftd.errors import InputError, listing, suggestion
from hftd.logs.sheets import HEADER_SEARCH_ROWS, Sheet, Wanted, empty_rows, header_score

TRIAL = Path(__file__).with_name("workbook_trial.py")
# As text, such a number could be one with a thousands mark.
_THREE_DECIMALS = r"^(-?[1-9]\d{0,2}\.\d{3})$"


class _Header(NamedTuple):
    score: tuple[int, int]
    title: str
    row: int
    names: list[str]


def read_workbook(name: str, data: bytes, wanted: Wanted, title: str | None) -> Sheet:
    _require_fitting(name, data, title)
    try:
        book = fastexcel.read_excel(data)
        if title is not None and title not in book.sheet_names:
            raise InputError(
                f"{name} has no sheet '{title}'. {suggestion(title, book.sheet_names)}"
            )
        header = _likeliest_header(name, book, [title] if title else book.sheet_names, wanted)
        if header is None:
            return Sheet.of(name, "workbook", [], pl.DataFrame())
        return _Body(name, book, header).sheet(wanted)
    except fastexcel.FastExcelError as error:
        reason = str(error).partition("\n")[0]
        raise InputError(f"{name} cannot be read as a spreadsheet: {reason}") from error


def _require_fitting(name: str, data: bytes, title: str | None) -> None:
    allowed = limits.WORKBOOK_BYTES + limits.WORKBOOK_RATIO * len(data)
    command = [sys.executable, "-P", str(TRIAL), str(allowed), *filter(None, [title])]
    trial = subprocess.run(command, input=data, capture_output=True, check=False)
    if trial.returncode:
        begun = trial.stdout.decode().splitlines()
        what = f"In {name}, the sheet '{begun[-1]}'" if begun else name
        raise InputError(
            f"{what} is too large: its cells would take more than the limit of "
            f"{allowed // 10**6:,} MB. Is there a stray cell far from the table? Ctrl+End finds "
            "it. Delete it, choose another --sheet, or save the table as CSV."
        )


def _likeliest_header(
    name: str, book: Any, titles: Sequence[str], wanted: Wanted
) -> _Header | None:
    headers = []
    for title in titles:
        top = book.load_sheet(
            title, header_row=None, skip_rows=0, n_rows=HEADER_SEARCH_ROWS, dtypes="string"
        )
        for row, cells in enumerate(top.to_polars().rows() if top.width else []):
            names = [cell or "" for cell in cells]
            headers.append(_Header(header_score(names, wanted.names), title, row, names))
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

    def sheet(self, wanted: Wanted) -> Sheet:
        names = self.header.names
        columns = self._typed(wanted)
        self._restore_numbers(columns, wanted.positions(self.name, names))
        frame = pl.DataFrame(
            {str(position): column for position, column in sorted(columns.items())}
        )
        style = f"workbook, sheet '{self.header.title}'"
        sheet = Sheet.of(self.name, style, names, frame, self.header.row + 2)
        if self.header.row:
            sheet.account.style.append(f"header in row {self.header.row + 1}")
        if len(names) > 1:
            sheet.drop(empty_rows(sheet.frame))
        return sheet

    def _typed(self, wanted: Wanted) -> dict[int, pl.Series]:
        everything = range(len(self.header.names))
        try:
            return self._columns(everything)
        except fastexcel.UnsupportedColumnTypeCombinationError:
            used = [place for place in everything if wanted.includes(self.header.names[place])]
            return self._columns(everything, "string") | self._columns(used)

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
