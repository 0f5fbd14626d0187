"""Quotes as people and programs leave them in a text file, put as Polars expects them."""

import re

import polars as pl


def with_regular_quotes(body: str, delimiter: str, across_lines: bool = True) -> str:
    """Mends cells like `5" pipe` and ` "a, b" `.

    Unless cells may reach `across_lines`, a quote that does not close in its line is a character.
    """
    if '"' not in body:
        return body
    ends = re.escape(delimiter) + r"\n"
    character = '[^"]' if across_lines else r'[^"\n]'
    inside = rf'{character}*+(?:""{character}*+)*+'
    regular_cells = rf'(?:[^"]*+(?<![^{ends}])"{inside}"(?![^{ends}]))*+(?:[^"]*[{ends}])?'
    next_cell = rf' *+(?:"(?P<quoted>{inside})")?(?P<bare>[^{ends}]*+)'

    def requoted(match: re.Match[str]) -> str:
        first_quote = match["bare"].find('"')
        never_closes = first_quote == 0 and across_lines
        if match["quoted"] is None and (first_quote < 0 or never_closes):
            return match[0]
        bare = match["bare"].replace('"', '""')
        return f'{match["regular"]}"{match["quoted"] or ""}{bare}"'

    return re.sub(f"(?P<regular>{regular_cells}){next_cell}", requoted, body)


def every_line_is_a_row(body: str, delimiter: str, widths: range) -> bool:
    """Whether each line has a row's cells by itself, so that no cell can span lines."""
    lines = pl.Series([body]).str.split("\n").explode()
    lines = lines.filter(lines.str.contains(r"\S"))
    # A tab is as good as never part of a cell, and two ditto marks may enclose one.
    if delimiter != "\t":
        lines = lines.str.replace_all(r'"[^"]*"', "")
    cells = lines.str.count_matches(delimiter, literal=True) + 1
    return widths.start > 1 and cells.n_unique() == 1 and cells[0] in widths
