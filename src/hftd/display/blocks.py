"""A summary is a list of blocks of plain text, which the terminal and the page both show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# Half the width of a 95% interval, in standard errors of the normal distribution.
LIMIT_95 = 1.96


@dataclass(frozen=True)
class Table:
    """A table, or without a header a list of labelled figures. `prose` columns are aligned left."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    prose: Sequence[int] = (0,)

    @property
    def cells(self) -> list[list[str]]:
        return [[shown(cell) for cell in row] for row in self.rows]


@dataclass(frozen=True)
class Points:
    """Sentences in a list."""

    title: str
    points: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Text to be copied as it is. Only pages have it, and a click opens it if it is `folded`."""

    title: str
    code: str
    folded: bool = False


Block = Table | Points | Code | str


def shown(value: Any) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int):
        return f"{value:,}"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"
    return str(value)


def figures(title: str, *rows: tuple[str, Any], caption: str = "") -> Table:
    """Rows without a value are left out."""
    return Table(title, (), [row for row in rows if row[1] is not None], caption, (0, 1))


def with_error(value: float | None, standard_error: float | None) -> str | None:
    if value is None:
        return None
    if standard_error is None:
        return shown(value)
    return f"{shown(value)} ± {two_digits(standard_error)}"


def two_digits(value: float) -> str:
    return shown(float(f"{value:.2g}"))


def rounded(value: float | None, standard_error: float | None) -> str:
    """Round to the second digit of the standard error, so that no digit is mere noise."""
    if value is None or not standard_error or not 1e-6 < standard_error < 1e9:
        return shown(value)
    decimals = max(0, 1 - math.floor(math.log10(standard_error)))
    return f"{value:z,.{decimals}f}"


def interval(
    value: float | None, standard_error: float | None, factor: float, like: float | None = None
) -> str | None:
    """Write an interval, rounded as for the standard error `like`, or else for its own."""
    if value is None or standard_error is None:
        return None
    ends = (value + sign * factor * standard_error for sign in (-1, 1))
    return " to ".join(rounded(end, like or standard_error) for end in ends)


def vector(values: Sequence[float] | None, most: int = 6) -> str | None:
    if values is None:
        return None
    return ", ".join(map(shown, values[:most])) + (", …" if len(values) > most else "")


def with_interval(value: float, standard_error: float | None, factor: float) -> str:
    ends = interval(value, standard_error, factor)
    return rounded(value, standard_error) + (f" (95% interval {ends})" if ends else "")
