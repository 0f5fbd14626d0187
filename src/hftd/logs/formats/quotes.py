"""Quotes as people and programs leave them in a text file, put as Polars expects them."""

import re

import polars as pl


def with_regular_quotes(body: str, delimiter: str, may_be_stray: bool = False) -> str:
    """Mends cells like `5" pipe` and ` "a, b" `.

    If quotes `may_be_stray`, one that does not close before a line's end or a tab is a character.
    """
    if '"' not in body:
        return body
    ends = re.escape(delimiter) + r"\n"
    character = r'[^"\n\t]' if may_be_stray else '[^"]'
    inside = rf'{character}*+(?:""{character}*+)*+'
    regular_cells = rf'(?:[^"]*+(?<![^{ends}])"{inside}"(?![^{ends}]))*+(?:[^"]*[{ends}])?'
    next_cell = rf' *+(?:"(?P<quoted>{inside})")?(?P<bare>[^{ends}]*+)'

    regular = re.match(regular_cells, body)
    if regular and body.find('"', regular.end()) < 0:
        return body  # A copy would take as much memory again.

    def requoted(match: re.Match[str]) -> str:
        first_quote = match["bare"].find('"')
        never_closes = first_quote == 0 and not may_be_stray
        if match["quoted"] is None and (first_quote < 0 or never_closes):
            return match[0]
        bare = match["bare"].replace('"', '""')
        return f'{match["regular"]}"{match["quoted"] or ""}{bare}"'

    return re.sub(f"(?P<regular>{regular_cells}){next_cell}", requoted, body)


def has_stray_quotes(body: str, delimiter: str, widths: range, cells: pl.DataFrame | None) -> bool:
    """Whether quotes, such as ditto marks, have joined cells or rows that stand by themselves.

    `cells` are those that Polars found, if any, and `widths` are those that a row may have.
    """
    if '"' not in body:
        return False
    if cells is not None and delimiter == "\t":
        with_tabs = [own.filter(own.str.contains("\t", literal=True)) for own in cells]
        if any(own.str.contains("\n", literal=True).any() for own in with_tabs):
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
