"""A summary is a list of blocks of plain text, which the terminal and the page both show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Table:
    """Without a header, it is a list of labelled figures. `prose` columns are aligned left."""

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
    """Sentences in a list. Only pages have them."""

    title: str
    points: Sequence[str]


@dataclass(frozen=True)
class Code:
    """Text to be copied as it is. Only pages have it."""

    title: str
    code: str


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
    two_digits = float(f"{standard_error:.2g}")
    return f"{shown(value)} ± {shown(two_digits)}"


def interval(value: float | None, standard_error: float | None, factor: float) -> str | None:
    """Its ends have enough digits to differ."""
    if value is None or standard_error is None:
        return None
    half_width = factor * standard_error
    ends = [value - half_width, value + half_width]
    if 1e-9 * abs(value) < half_width < 1e-3 * abs(value):
        decimals = max(0, 1 - math.floor(math.log10(half_width)))
        return " to ".join(f"{end:,.{decimals}f}" for end in ends)
    return " to ".join(map(shown, ends))


def vector(values: Sequence[float] | None, most: int = 6) -> str | None:
    if values is None:
        return None
    return ", ".join(map(shown, values[:most])) + (", …" if len(values) > most else "")
