"""A program that loads a workbook's sheets within so much memory, and describes their layout.

The library holds a sheet as one block, from its first cell to its last, and aborts the process if
that cannot be had. So another process tries first. For each sheet it prints two lines of JSON: its
name before it is loaded, and then its layout. If the file is damaged, the last line says how.
"""

import io
import json
import sys
import zipfile
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

_OPEN_DOCUMENT = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
# The first row, the column, and the last row, of a cell that spans rows. All count from 0.
Span = tuple[int, int, int]


def limit_memory(most_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))


def describe(data: bytes, top_rows: int, titles: list[str]) -> None:
    archive = zipfile.ZipFile(io.BytesIO(data)) if zipfile.is_zipfile(io.BytesIO(data)) else None
    with_totals = _tables_with_totals(archive) if archive else []
    book = CalamineWorkbook.from_filelike(io.BytesIO(data), load_tables=bool(with_totals))
    for title in (title for title in book.sheet_names if not titles or title in titles):
        print(json.dumps(title), flush=True)
        layout = _layout(book, title, top_rows, archive)
        tables = map(book.get_table_by_name, with_totals)
        totals = [table.end[0] + 1 for table in tables if table.sheet == title and table.end]
        print(json.dumps(layout | {"totals": totals}), flush=True)


def _layout(
    book: CalamineWorkbook, title: str, top_rows: int, archive: zipfile.ZipFile | None
) -> dict[str, Any]:
    """Rows count from the sheet's first, and columns from the first that has a cell."""
    sheet = book.get_sheet_by_name(title)
    first_row, first_column = sheet.start or (0, 0)
    top = sheet.to_python(nrows=max(0, top_rows - first_row))
    ranges = sheet.merged_cell_ranges or []
    spans = [(start[0], start[1], end[0]) for start, end in ranges if end[0] > start[0]]
    if archive and "content.xml" in archive.namelist():
        spans = list(_open_document_spans(archive.read("content.xml"), title))
    return {
        "first_row": first_row,
        "top": [[_as_name(cell) for cell in row] for row in top],
        "spans": [(first, column - first_column, last) for first, column, last in spans],
    }


def _as_name(cell: object) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def _tables_with_totals(archive: zipfile.ZipFile) -> list[str]:
    """The library ends a table above its row of totals, but does not say whether it has one."""
    parts = (name for name in archive.namelist() if name.startswith("xl/tables/table"))
    tables = (ElementTree.fromstring(archive.read(name)) for name in parts if name.endswith(".xml"))
    return [table.attrib["displayName"] for table in tables if table.get("totalsRowCount") == "1"]


def _open_document_spans(content: bytes, title: str) -> Iterator[Span]:
    """The library knows merged cells in Excel's formats alone."""

    def count(element: ElementTree.Element, what: str) -> int:
        return int(element.get(f"{_OPEN_DOCUMENT}number-{what}", 1))

    if b"number-rows-spanned" not in content:
        return
    spans: list[Span] = []
    row = 0
    for _, element in ElementTree.iterparse(io.BytesIO(content)):
        if element.tag == f"{_OPEN_DOCUMENT}table-row":
            column = 0
            for cell in element:
                if (rows := count(cell, "rows-spanned")) > 1:
                    spans.append((row, column, row + rows - 1))
                column += count(cell, "columns-repeated")
            row += count(element, "rows-repeated")
            element.clear()
        elif element.tag == f"{_OPEN_DOCUMENT}table":
            if element.get(f"{_OPEN_DOCUMENT}name") == title:
                yield from spans
            spans = []
            row = 0


if __name__ == "__main__":
    limit_memory(int(sys.argv[1]))
    try:
        describe(sys.stdin.buffer.read(), int(sys.argv[2]), sys.argv[3:])
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        if "limit exceeded" in str(error):
            raise
        print(json.dumps({"damage": str(error)}))
