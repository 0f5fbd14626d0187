"""The query with which `--auto` looks for interactions: the errors by cell of many small tables."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from hftd.design.terms import UNKNOWN, Term
from hftd.protocol.fields import Shape
from hftd.protocol.query import Content, Refusal
from hftd.site.rows import Rows
from hftd.site.search import Trial, by_code, filled_columns
from hftd.site.site import SumOverRows
from hftd.site.small_cells.guard import NOT_COUNTED
from hftd.site.small_cells.judging import hidden_in_table
from hftd.site.small_cells.row_families import pays
from hftd.site.small_cells.rules import cell_sizes
from hftd.site.small_cells.searched import margins
from hftd.types import Bools, Floats, Ints

# Cells of two tables may differ by one episode, so a study blurs each sum by so many errors.
BLUR = 2.0

# Three numbers for each cell of each table in turn.
PerCell = Annotated[Floats, Shape(3, None)]


@dataclass(frozen=True)
class CountTables(SumOverRows[PerCell]):
    """Asks for the `CellRule.counts` of the tables' cells, which a secure study needs first."""

    content = Content.COUNTS

    tables: list[Term]

    def part(self, rows: Rows) -> Floats:
        log = rows.log
        is_counted = rows.is_transition
        is_counted &= (rows.episodes_in("tuning") & pays(log, rows.setup))[log.episode]
        sizes = [
            cell_sizes(np.where(is_counted, codes, UNKNOWN), log.episode, table.size)
            for table, codes in _coded(rows, self.tables)
        ]
        return rows.rule.counts(np.concatenate(sizes), may_show_site=True)


@dataclass(frozen=True)
class Screen(SumOverRows[PerCell]):
    """Asks for the weighted Σ 1, Σ δ and Σ δ² of the tuning rows in each cell.

    A secure study gives the total of `CountTables` as the `counts`.
    """

    trial: Trial
    tables: list[Term]
    counts: PerCell | None = None

    def part(self, rows: Rows) -> Floats:
        tried = self.trial.on(rows)
        errors = tried.errors[tried.is_tuning]
        powers = (None, errors, errors**2)
        sums = np.hstack(
            [
                [by_code(codes[tried.is_tuning], table.size, values) for values in powers]
                for table, codes in _coded(rows, self.tables)
            ]
        )
        if rows.rules is None:
            return np.asarray(tried.weight * sums)
        return np.asarray(tried.weight * self._shown(rows) * (sums + self._blur(rows, errors)))

    def _shown(self, rows: Rows) -> Bools:
        counts = self.counts if rows.rule.masked else CountTables(self.tables).part(rows)
        if counts is None:
            raise Refusal(NOT_COUNTED)
        ends = np.cumsum([table.size for table in self.tables])
        hidden = [
            hidden_in_table(margins(table), own[None], own[0], rows.rule.is_small(own))
            for table, own in zip(self.tables, np.hsplit(counts, ends[:-1]), strict=True)
        ]
        return ~np.concatenate(hidden)

    def _blur(self, rows: Rows, errors: Floats) -> Floats:
        cells = sum(table.size for table in self.tables)
        if rows.rule.min_cell == 1 or not len(errors):
            return np.zeros((3, cells))
        typical = math.sqrt(np.mean(errors**2))
        sites = rows.setup.agreed_coarsening.sites if rows.rule.masked else 1
        draws = rows.secret_draws(f"screen {self.trial.theta.tobytes().hex()}")
        sizes = BLUR / math.sqrt(sites) * np.array([[0.0], [typical], [typical**2]])
        return np.asarray(sizes * draws.standard_normal((3, cells)))

    def fault_in(self, part: Floats) -> str | None:
        fits = part.shape[1] == sum(table.size for table in self.tables)
        return None if fits else "its sums are of other tables"


def _coded(rows: Rows, tables: list[Term]) -> Iterator[tuple[Term, Ints]]:
    """Yield each table with each row's cell. A column is cut once for all its tables."""
    columns = filled_columns(rows)
    groups = {group.column: group for table in tables for group in table.groups}
    by_column = {column: group.codes(columns[column]) for column, group in groups.items()}
    for table in tables:
        codes = [by_column[group.column] for group in table.groups]
        cells = np.ravel_multi_index(codes, table.shape, mode="clip")
        yield table, np.where(np.minimum.reduce(codes) == UNKNOWN, UNKNOWN, cells)
