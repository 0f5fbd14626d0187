"""`Overview`: what must be known of all a log's rows before any episode can be read."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from hftd import limits
from hftd.errors import InputError
from hftd.logs import batches, events, forgotten_site
from hftd.logs.account import FileAccount
from hftd.logs.cells.dates import Positions
from hftd.logs.roles import TIMES, LogFormat, TypedFile
from hftd.logs.sources import no_rows

FEWEST_ROWS_TO_MERGE = 100_000


@dataclass
class Counts:
    """How many `rows` have each value of a role, at each site and in each file."""

    role: str
    tables: list[pl.DataFrame] = field(default_factory=list)

    @classmethod
    def of(cls, table: pl.DataFrame, role: str) -> "Counts":
        keys = list(dict.fromkeys(["site", role]))
        counts = table.group_by(keys).agg(rows=pl.len().cast(pl.Int64))
        file = pl.lit(table["file"][0], pl.UInt32)
        # A text cell would keep its whole piece in memory, unless it is written anew.
        written = [pl.concat_str(pl.col(key).cast(pl.String), pl.lit("")) for key in keys]
        return cls(role, [counts.with_columns(*written, file=file)])

    def include(self, other: "Counts") -> bool:
        """Add the other's, and tell whether all have been merged into one table."""
        self.tables += other.tables
        merged, *later = (table.height for table in self.tables)
        if is_due := sum(later) > max(merged, FEWEST_ROWS_TO_MERGE):
            self.tables = [self.table]
        return is_due

    @property
    def table(self) -> pl.DataFrame:
        if len(self.tables) == 1:
            return self.tables[0]
        every = pl.concat(self.tables)
        merged = every.group_by(pl.exclude("rows")).agg(pl.col("rows").sum())
        return merged.select(every.columns)


@dataclass
class Overview:
    """It grows with the levels and the files, but hardly with the rows. Files go by number.

    Attributes:
        accounts: How each file was read.
        orders: How its order column was.
        lacks: The error to raise about a file without rows, if no other has any.
        examples: Some rows that show each file's types.
        counts: Those of the sites, the clusters and the levels, by role.
        causes: The positions of those that occur.
        samples: What sites are cut by.
        event_times: Some of each file's.
        likely_sites: What may show a forgotten column of sites.
    """

    log_format: LogFormat
    accounts: dict[int, FileAccount] = field(default_factory=dict)
    orders: dict[int, Positions] = field(default_factory=dict)
    lacks: dict[int, InputError] = field(default_factory=dict)
    examples: dict[int, pl.DataFrame] = field(default_factory=dict)
    counts: dict[str, Counts] = field(default_factory=dict)
    causes: set[int] = field(default_factory=set)
    samples: list[pl.DataFrame] = field(default_factory=list)
    event_times: dict[int, pl.Series] = field(default_factory=dict)
    likely_sites: pl.DataFrame | None = None

    @classmethod
    def of(cls, number: int, piece: TypedFile, log_format: LogFormat) -> "Overview":
        """Return that of one piece of the file with this number."""
        options = log_format.episodes
        overview = cls(log_format, {number: piece.sheet.account})
        if piece.order:
            overview.orders[number] = piece.order.without_rows()
        if piece.table.is_empty():
            overview.lacks[number] = no_rows(piece.sheet)
            # An export by parts leaves empty ones, which have a header.
            if not (options.site and piece.sheet.header):
                piece.sheet.account.warn(None, "it has no rows. If that is right, leave it out.")
            return overview
        table = numbered(piece, number)
        times = table.select(pl.col(role).max() for role in TIMES if role in table.columns)
        overview.examples[number] = pl.concat([table.clear(), times], how="diagonal")
        levels = [
            role for role in log_format.label_roles.values() if table[role].dtype == pl.String
        ]
        counted = ["site", *["cluster"] * bool(options.cluster), *levels]
        overview.counts = {role: Counts.of(table, role) for role in counted}
        overview.causes = set(table["cause"].unique()) if "cause" in table.columns else set()
        overview.samples = [batches.sample_of(table, log_format)]
        if options.time:
            overview.event_times[number] = events.telling_times(table["time"])
        if piece.likely_sites is not None:
            overview.likely_sites = piece.likely_sites.with_columns(file=pl.lit(number))
        return overview

    def include(self, later: "Overview") -> None:
        """Add that of later pieces or files."""
        for number, account in later.accounts.items():
            if self.accounts.setdefault(number, account) is not account:
                self.accounts[number].include(account)
        self.orders |= later.orders
        self.lacks |= later.lacks
        for number, rows in later.examples.items():
            self.examples[number] = pl.concat([self.examples.get(number, rows), rows])
        grown = [
            role
            for role, counts in later.counts.items()
            if self.counts.setdefault(role, Counts(role)).include(counts)
        ]
        self.check_limits(grown)
        self.causes |= later.causes
        self.samples += later.samples
        for number, times in later.event_times.items():
            self.event_times[number] = pl.concat([self.event_times.get(number, times[:0]), times])
        if later.likely_sites is not None:
            pairs = [each for each in (self.likely_sites, later.likely_sites) if each is not None]
            self.likely_sites = forgotten_site.sampled(pl.concat(pairs))

    def check_limits(self, roles: Iterable[str]) -> None:
        """Refuse too many levels or sites, before they fill the memory."""
        columns = {role: column for column, role in self.log_format.label_roles.items()}
        for role in roles:
            values = self.counts[role].table[role].drop_nulls()
            if role == "site":
                limits.check_sites(values.n_unique())
            elif (column := columns.get(role)) and len(values) > limits.CATEGORY_LEVELS:
                remedy = f"Is '{column}' an ID? If so, leave it out; if not, merge its rare levels."
                limit = limits.CATEGORY_LEVELS
                limits.check(f"levels of '{column}'", values.n_unique(), limit, remedy)


def numbered(piece: TypedFile, number: int) -> pl.DataFrame:
    """Return its table with its file's number in the column `file`."""
    return piece.table.with_columns(file=pl.lit(number, pl.UInt32))
