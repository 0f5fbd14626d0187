"""Typed rows, which can say where in the files a faulty one is."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from hftd.logs.account import Account
from hftd.types import Bools


@dataclass(frozen=True)
class TimeScale:
    """What a table's times count.

    Attributes:
        dated: Whether they were dates. They are then microseconds since 1970.
        per_unit: How much of them makes one unit of time.
        origin: Where time is counted from, if that is the same for all episodes.
    """

    dated: bool = False
    per_unit: float = 1.0
    origin: float | None = None

    def shown(self, time: float) -> str:
        """Return a time for a message."""
        if not self.dated:
            return f"{time:.12g}"
        moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(microseconds=float(time))
        return f"{moment:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


@dataclass(frozen=True)
class RowTable:
    """The rows of some files.

    Attributes:
        account: That of the files, to which the column `file` points.
        order_is_dated: Whether the column `order` holds dates, as microseconds since 1970.
    """

    table: pl.DataFrame
    account: Account
    scale: TimeScale = TimeScale()
    order_is_dated: bool = False

    def having(self, table: pl.DataFrame) -> "RowTable":
        """Return other rows of the same files."""
        return replace(self, table=table)

    def with_columns(
        self, *named: pl.Expr | pl.Series, **columns: pl.Expr | pl.Series
    ) -> "RowTable":
        return self.having(self.table.with_columns(*named, **columns))

    def overwritten(self, where: pl.Series, values: Mapping[str, object]) -> "RowTable":
        """Return the rows with these values where flagged, in those of the roles that they have."""
        changed = [
            pl.when(where).then(pl.lit(value)).otherwise(role).alias(role)
            for role, value in values.items()
            if role in self.table.columns
        ]
        return self.with_columns(*changed)

    def flag(self, role: str) -> Bools:
        if role not in self.table.columns:
            return np.zeros(self.table.height, bool)
        return self.table[role].fill_null(False).to_numpy()

    def changes(self, role: str) -> Bools:
        """Tell whether each row's value, which is never missing, is not that of the row before."""
        values = self.table[role]
        return np.append(True, (values[1:] != values[:-1]).to_numpy())[: len(values)]

    def file_and_row(self, flags: Bools) -> str:
        """Return where the first flagged row is."""
        row = self.table.row(int(np.argmax(flags)), named=True)
        return f"{self.account.files[row['file']].name}, row {row['row']}"

    def place(self, flags: Bools) -> str:
        row = self.table.row(int(np.argmax(flags)), named=True)
        episode = f", episode '{row['episode']}'" if "episode" in row else ""
        return f"{self.file_and_row(flags)}, site '{row['site']}'{episode}"
