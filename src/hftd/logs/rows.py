"""Typed rows, which can say where in the files a faulty one is."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hftd.logs.account import Account
from hftd.types import Bools


@dataclass(frozen=True)
class RowTable:
    """`account` is that of the files, to which the column `file` points."""

    table: pl.DataFrame
    account: Account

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
