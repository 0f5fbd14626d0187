"""Quotes in delimited text that Polars refuses, or that would join rows."""

import csv
import io
import re

import polars as pl


def in_standard_quotes(body: str, delimiter: str) -> str:
    """Polars refuses cells like `5" pipe` and ` "a, b"`, so Python's reader rewrites such text."""
    ends = re.escape(delimiter) + r"\n"
    standard = rf'(?:[^"]*+(?<![^{ends}])(?:"[^"]*+")++(?![^{ends}]))*+[^"]*+'
    if '"' not in body or re.fullmatch(standard, body):
        return body
    rewritten = io.StringIO()
    writer = csv.writer(rewritten, delimiter=delimiter, lineterminator="\n")
    lines = io.StringIO(body.removesuffix("\n") + "\nend\n")
    writer.writerows(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    # A quote that never closes swallows the line that was added.
    text = rewritten.getvalue()
    return text.removesuffix("end\n") if text.endswith("\nend\n") else body


def has_stray_quotes(body: str, delimiter: str, widths: range, cells: pl.DataFrame | None) -> bool:
    """Whether quotes, such as ditto marks, have joined cells or rows that stand by themselves.

    `cells` are those that Polars found, if any, and `widths` are those that a row may have.
    """
    if '"' not in body:
        return False
    if cells is not None and delimiter == "\t":
        with_tabs = [column.filter(column.str.contains("\t", literal=True)) for column in cells]
        if any(column.str.contains("\n", literal=True).any() for column in with_tabs):
            return True
        if not any(map(len, with_tabs)):
            return False
    elif cells is not None and cells.height >= count_lines(body):
        return False
    return _every_line_is_a_row(body, delimiter, widths)


def count_lines(body: str) -> int:
    return body.count("\n") + (not body.endswith("\n"))


def _every_line_is_a_row(body: str, delimiter: str, widths: range) -> bool:
    lines = pl.Series([body]).str.split("\n").explode()
    lines = lines.filter(lines.str.contains(r"\S"))
    if delimiter != "\t":
        lines = lines.str.replace_all(r'"[^"]*"', "")
    cells = lines.str.count_matches(delimiter, literal=True) + 1
    return widths.start > 1 and cells.n_unique() == 1 and cells[0] in widths
